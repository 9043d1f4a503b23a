"""The scopes that a token may use."""

from functools import lru_cache
from typing import NamedTuple

from hanzo_recall.model import labels
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.scopes import Scopes

# Every request needs its token's scopes several times.
_scopes = lru_cache(maxsize=1024)(Scopes)


class Grants(NamedTuple):
    private: str
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    admin: bool = False
    """May change backends. It opens no scope."""
    conversations: bool = False
    """In its scopes, it also sees the conversations that hooks captured or the user imported."""

    @property
    def writable(self) -> Scopes:
        return _scopes((self.private, f"{self.private}/global", f"{self.private}/session", *self.write))

    @property
    def readable(self) -> Scopes:
        return _scopes((*self.writable.patterns, *self.read), () if self.conversations else (labels.CAPTURED,))

    def caller(self, name: str, salt: str) -> Caller:
        """A stateless server knows no repository and no session, so the token has its own scope for each word.

        That includes `global`, unless it was granted: agents are told to save there what holds everywhere.
        """
        everywhere = [f"{self.private}/global", *(["global"] if "global" in self.readable else [])]
        aliases = {
            "private": [self.private],
            "project": [self.private],
            "session": [f"{self.private}/session"],
            "global": ["global"] if "global" in self.writable else everywhere,
        }
        return Caller(self.private, self.readable.patterns, aliases, name, admin=self.admin, salt=salt)
