"""The shards of a store: creating them, finding them again, and keeping them in step."""

import asyncio
import json
from collections.abc import Awaitable, Iterable, Sequence
from itertools import count
from secrets import token_hex
from typing import Any, NamedTuple, TypeVar

from hanzo_recall.backends.redis.server import Refused, Server
from hanzo_recall.backends.redis.shard import Shard, stem
from hanzo_recall.errors import BackendError, Unavailable
from hanzo_recall.plugins.protocol import FENCE, FORMAT, FORMAT_1_FENCE, check_format

T = TypeVar("T")

FENCES = FORMAT_1_FENCE, FENCE

_ATTEMPTS = 5


class Layout(NamedTuple):
    """The first shard also holds the state, and the list of shards."""

    shards: Sequence[Shard]
    vector_sets: bool

    async def intact(self) -> bool:
        return all(await together(shard.open("intact") for shard in self.shards))

    async def notes(self, prefix: str) -> tuple[dict[str, str], dict[str, str]]:
        """The state and the first shard's metadata. From now on, a shard below its recorded seq is an error."""
        notes, meta = (await self.shards[0].ask("notes", prefix=prefix)).value
        for number, shard in enumerate(self.shards, 1):
            shard.seen = max(shard.seen, int(meta.get(f"floor {number}", 0)))
        return notes or {}, meta

    async def spread_fence(self) -> None:
        """Copy the first shard's fences to the others. This also finishes the work of a process that died halfway."""
        if others := self.shards[1:]:
            _, meta = await self.notes("\0")
            for key in FENCES:
                suffix = key.removeprefix("fence")
                if version := int(meta.get(f"fence_version{suffix}", 0)):
                    text = meta.get(f"fenced{suffix}", False)
                    await together(shard.change("fence", key=key, version=version, text=text) for shard in others)


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Await all at once. A failure is raised only when all have ended, so that nothing lands after it."""
    pending = list(calls)
    if len(pending) == 1:
        return [await pending[0]]
    results: list[Any] = await asyncio.gather(*pending, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


async def open_layout(server: Server, prefix: str, accept_data_loss: bool) -> Layout:
    """Open the store, or create it. A damaged one is dropped and created again if it was only ever a mirror."""
    tags = _tags(server, prefix)
    vector_sets = await _has_vector_sets(server, (stem(prefix, tag) for tag in tags))
    plan = {"format": FORMAT, "tags": tags, "vector_sets": vector_sets}
    for _ in range(_ATTEMPTS):
        head = await Shard(server, prefix, 0, token_hex(8)).open("open", create=True, layout=json.dumps(plan))
        found: dict[str, Any] = json.loads(head["layout"]) if head["layout"] else plan
        check_format(found["format"], f"The Redis store at {server.address}")
        shards = [Shard(server, prefix, tag, head["generation"] or "") for tag in found["tags"]]
        layout = Layout(shards, found["vector_sets"])
        create = bool(head["layout"] and not head["ready"])
        states = await together(shard.open("open", create=create, layout=head["layout"]) for shard in shards)
        was_primary = any(state["was_primary"] for state in states)
        if intact := await layout.intact():
            if was_primary and accept_data_loss:
                await shards[0].open("forget_floors")
            await layout.notes("\0")
            if await layout.intact():
                await shards[0].open("ready")
                await layout.spread_fence()
                return layout
        if (await shards[0].open("open", create=False))["generation"] != head["generation"]:
            continue  # Another process has created it again.
        if was_primary:
            advice = 'set "accept_data_loss": true to go on' if intact else "delete those keys to start empty"
            raise BackendError(
                f"Redis at {server.address} has lost part of the store under {prefix}:*."
                f" Restore the server from a backup, or {advice}."
            )
        for shard, state in reversed(list(zip(shards, states, strict=True))):
            await shard.open("drop", generation=state["generation"])
    raise Unavailable(f"Redis at {server.address} keeps losing keys under {prefix}:*. Give it more memory.")


def _tags(server: Server, prefix: str) -> list[int]:
    """One hash tag for each node."""
    wanted = len(server.nodes())
    tags: dict[str | None, int] = {}
    for tag in count():
        node = server.node_of(stem(prefix, tag))
        tags.setdefault(node.name if node else None, tag)
        if len(tags) == wanted:
            break
    return list(tags.values())


async def _has_vector_sets(server: Server, stems: Iterable[str]) -> bool:
    """Try a command, since Valkey's and hosted servers' version numbers do not tell."""
    try:
        for each in stems:
            await server.send("EVAL", "return redis.call('VCARD', KEYS[1])", 1, each + "probe")
    except Refused:
        return False
    return True
