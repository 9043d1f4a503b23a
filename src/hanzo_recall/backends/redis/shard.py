"""One shard: a few keys under one hash tag, which only scripts touch."""

from functools import cache
from hashlib import sha1
from importlib.resources import files
from secrets import token_hex
from typing import Any

from pydantic_core import from_json, to_json

from hanzo_recall.backends.redis.server import Refused, Server
from hanzo_recall.backends.redis.wire import Reply
from hanzo_recall.errors import Fenced, Unavailable

_KEYS = ("meta", "notes", "lookup", "hits", "details", "vectors", "postings", "tokens", "times", "feed")

# Each script: its flags, then its files in lua/. A full server runs only scripts with the flag allow-oom.
_OPENING = ("allow-oom", "shard", "opening")
_READING = ("allow-oom", "shard", "postings", "filtering", "scoring", "reading", "nearest")
_ADDING = ("", "shard", "postings", "writing")
_CHANGING = ("allow-oom", "shard", "postings", "writing")


@cache
def _script(flags: str, *parts: str) -> tuple[str, str]:
    sources = (files(__package__).joinpath("lua", f"{part}.lua").read_text("utf-8") for part in parts)
    source = "\n".join((f"#!lua flags={flags}", *sources, "return main()"))
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()


def stem(prefix: str, tag: int) -> str:
    return f"{prefix}:{{{prefix}:{tag}}}:"


class Shard:
    def __init__(self, server: Server, prefix: str, tag: int, generation: str) -> None:
        self._server, self.stem = server, stem(prefix, tag)
        self._keys = [(self.stem + name).encode() for name in _KEYS]
        self.generation = generation
        """A random id of the store, so that a new store made after a flush is not mistaken for this one."""
        self.seen = 0
        """The latest seq that the shard is known to have reached."""

    async def open(self, operation: str, **request: Any) -> Any:
        return (await self._run(_OPENING, self._keys, operation, request)).value

    async def ask(self, operation: str, *arguments: bytes, **request: Any) -> Reply:
        return await self._run(_READING, self._keys, operation, request, *arguments)

    async def change(self, operation: str, *arguments: bytes, **request: Any) -> Any:
        keys = [*self._keys, f"{self.stem}receipt:{token_hex(12)}".encode()]
        script = _ADDING if operation == "write" else _CHANGING
        return (await self._run(script, keys, operation, request, *arguments)).value

    async def _run(
        self, script: tuple[str, ...], keys: list[bytes], operation: str, request: dict[str, Any], *arguments: bytes
    ) -> Reply:
        source, sha = _script(*script)
        rest = (len(keys), *keys, self.generation, self.seen, operation, to_json(request), *arguments)
        try:
            try:
                seq, value, *data = await self._server.send("EVALSHA", sha, *rest)
            except Refused as error:
                if error.code != "NOSCRIPT":
                    raise
                seq, value, *data = await self._server.send("EVAL", source, *rest)
        except Unavailable as error:
            if node := self._server.node_of(self.stem):
                raise Unavailable(f"{error} The call was for node {node.name}.") from error
            raise
        except Refused as error:
            address = self._server.address
            if error.code == "FENCED":
                raise Fenced(f"The Redis store at {address} has handed over to another backend.") from None
            if error.code == "LOST":
                raise Unavailable(
                    f"Redis at {address} has lost data, by a flush, eviction or a restart without an append-only"
                    " file. Restore it from a backup, or restart hanzo-recall to go on with what is left."
                ) from None
            raise
        self.seen = max(self.seen, int(seq))
        return Reply(from_json(value, cache_strings=False), *data)
