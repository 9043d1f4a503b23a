"""Bearer tokens. The store keeps their hashes, so every instance of a server sees the same ones."""

import json
import re
import secrets
from collections.abc import Sequence
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, NamedTuple

from hanzo_recall.access.grants import Grants
from hanzo_recall.access.guard import GuardedStore, Usage
from hanzo_recall.errors import BackendError, InvalidInput, NotFound
from hanzo_recall.model import labels, limits, times
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.state import get_entry
from hanzo_recall.service import MemoryService

_TOKENS = "shared/token/"
_SALT = "shared/salt"
_FORMAT = 1
_NAME_CHARS = 64
# The first part is a digest of the name, and finds its state entry. The second is the secret.
_SHAPE = re.compile(r"hr_([0-9a-f]{16})[0-9a-f]{48}")
_PERSONAL = ("private", "project", "session")


class Token(NamedTuple):
    name: str
    grants: Grants
    created_at: str
    hash: str
    salt: str

    def view(self, service: MemoryService, usage: Usage | None = None) -> MemoryService:
        """The service as this token may use it."""
        guard = partial(GuardedStore, grants=self.grants, name=self.name, usage=usage)
        return service.acting_as(self.grants.caller(self.name, self.salt), guard)

    def described(self) -> dict[str, Any]:
        """What may be shown of it."""
        return {"name": self.name, **self.grants._asdict(), "created_at": self.created_at}


async def create(
    store: Store,
    name: str,
    *,
    read: Sequence[str] = (),
    write: Sequence[str] = (),
    admin: bool = False,
    conversations: bool = False,
    private: str | None = None,
) -> tuple[Token, str]:
    """A new token, and its text, which nothing stores.

    The private scope has a random ending, so a name that is used again does not inherit the old one's memories.
    """
    if not (name.isprintable() and name == name.strip() and 0 < len(name) <= _NAME_CHARS):
        raise InvalidInput(f"A token's name is 1 to {_NAME_CHARS} printable characters, such as build-bot.")
    private = f"private/{name}-{secrets.token_hex(4)}" if private is None else private
    if private.rpartition("/")[2] == "*":
        raise InvalidInput(f"The private scope {private!r} stands for many scopes. Name one.")
    _check_scopes([private, *read, *write])
    await store.swap_state(_SALT, None, secrets.token_hex(16))
    salt = (await store.state(_SALT))[_SALT]
    text = f"hr_{labels.digest(name)}{secrets.token_hex(24)}"
    grants = Grants(private, tuple(dict.fromkeys(read)), tuple(dict.fromkeys(write)), admin, conversations)
    token = Token(name, grants, times.to_text(times.now()), _hash(text), salt)
    entry = {"format": _FORMAT, **token._asdict(), "grants": grants._asdict()}
    if not await store.swap_state(_TOKENS + labels.digest(name), None, json.dumps(entry)):
        raise InvalidInput(f"There is already a token named {name}. Revoke it first, or choose another name.")
    return token, text


async def every(store: Store) -> list[Token]:
    return sorted(map(_parse, (await store.state(_TOKENS)).values()))


async def revoke(store: Store, name: str) -> Token:
    """End a token. Its memories stay."""
    key = _TOKENS + labels.digest(name) if name.isprintable() else _TOKENS
    while entry := await get_entry(store, key):
        token = _parse(entry)
        if await store.swap_state(key, entry, None):
            return token
    raise NotFound(f"There is no token named {name[:_NAME_CHARS]}. `hanzo-recall token list` shows them.")


async def verify(store: Store, text: str) -> Token | None:
    """The token with this text. The store is asked each time, so revoking takes effect at once."""
    shape = _SHAPE.fullmatch(text)
    entry = shape and await get_entry(store, _TOKENS + shape[1])
    token = _parse(entry) if entry else None
    return token if token and secrets.compare_digest(token.hash, _hash(text)) else None


def _hash(text: str) -> str:
    # The secret is 192 random bits, so a slow hash would add nothing.
    return sha256(text.encode()).hexdigest()


@lru_cache(maxsize=1024)
def _parse(entry: str) -> Token:
    fields = json.loads(entry)
    if fields.pop("format") > _FORMAT:
        raise BackendError("A token in this store was made by a newer hanzo-recall. Upgrade to use it.")
    private, read, write, admin, conversations = map(fields.pop("grants").get, Grants._fields)
    return Token(grants=Grants(private, tuple(read), tuple(write), admin, bool(conversations)), **fields)


def _check_scopes(scopes: Sequence[str]) -> None:
    if len(scopes) > limits.SCOPES:
        raise InvalidInput(f"A token takes up to {limits.SCOPES:,} scopes. Grant a group, such as team/*.")
    for scope in scopes:
        if not (scope.isprintable() and scope.strip() and len(scope) <= limits.NAME_CHARS):
            raise InvalidInput(f"A scope is 1 to {limits.NAME_CHARS} printable characters, such as team/docs.")
        if scope in _PERSONAL:
            raise InvalidInput(f"To a token, {scope!r} stands for its private scope. Give a full name, like team/docs.")
