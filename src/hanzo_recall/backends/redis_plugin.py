"""Redis, Valkey or a cluster of either, with no modules needed. Lua scripts filter and search on the server."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from math import ceil
from time import time_ns
from typing import TYPE_CHECKING, Any
from zlib import crc32

from hanzo_recall.backends import can_compare_vectors, closest_hits
from hanzo_recall.backends.bitmaps import shortest
from hanzo_recall.backends.redis import persistence, wire
from hanzo_recall.backends.redis.layout import FENCES, Layout, open_layout, together
from hanzo_recall.backends.redis.server import Server
from hanzo_recall.backends.redis.shard import Shard
from hanzo_recall.errors import ConfigError, Fenced, Unavailable
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors, idf
from hanzo_recall.plugins.catalog import DEFAULTS
from hanzo_recall.plugins.protocol import FENCE, RECORDS, VECTOR_INDEX, VECTORS, RecordBackend

if TYPE_CHECKING:
    from hanzo_recall.backends.redis.vectors import VectorCache

# The server does nothing else while a script runs, so long jobs go in batches.
_BATCH = 500
_BATCH_BYTES = 250_000
_SCALE = 2**20
"""The scripts add whole numbers: each idf times this, rounded up."""
_EXACT = 100_000
"""A vector set up to this size is read whole, since its graph can miss a tenth of the closest among similar texts."""


class RedisBackendPlugin(RecordBackend):
    name = "redis"

    def __init__(
        self,
        url: str = DEFAULTS["redis"]["url"],
        prefix: str = "hanzo-recall",
        accept_data_loss: bool = False,
        timeout: float = 5,
    ) -> None:
        if not re.fullmatch(r"[\w.:/@-]{1,100}", prefix):
            raise ConfigError("The Redis prefix must be 1 to 100 letters, digits or any of _ . : / @ -. Change it.")
        if type(timeout) not in (int, float) or not 0 < timeout <= 300:
            raise ConfigError("The Redis timeout must be a number of seconds, above 0 and at most 300. Change it.")
        self._server = Server(url, timeout)
        self._prefix, self._accept_data_loss = prefix, accept_data_loss
        self._opened: Layout | None = None
        self._caches: dict[Shard, tuple[str, VectorCache]] = {}
        self._added = 0

    @property
    def capabilities(self) -> list[str]:
        if not can_compare_vectors():
            return [RECORDS]
        return [RECORDS, VECTORS, *([VECTOR_INDEX] if self._opened and self._opened.vector_sets else [])]

    @property
    def location(self) -> str:
        return f"{self._server.address} ({self._prefix}:*)"

    async def initialize(self) -> None:
        await self.shutdown()
        await self._server.connect()
        self._opened = await open_layout(self._server, self._prefix, self._accept_data_loss)

    async def shutdown(self) -> None:
        self._opened, self._caches = None, {}
        await self._server.close()

    async def check_durable(self) -> None:
        if not self._accept_data_loss:
            await together(persistence.require_durable(self._server, shard.stem) for shard in self._layout.shards)
        await together(shard.change("mark_primary") for shard in self._layout.shards)

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        layout = self._layout
        # Each shard numbers its own records, so between shards a timestamp tells which record is newer.
        first = max(self._added, time_ns())
        self._added = first + len(records)

        async def write_to(shard: Shard, positions: list[int]) -> list[str]:
            refused = []
            for batch, arguments in _batches(records, positions, layout.vector_sets):
                added = len(layout.shards) > 1 and [str(first + at) for at in batch]
                for at in await self._change(shard, "write", *arguments, copy=copy or False, added=added):
                    refused.append(records[batch[at]].id)
            return refused

        spread = self._spread([record.id for record in records])
        return set().union(*await together(write_to(*each) for each in spread.items()))

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        async def erase_from(shard: Shard, positions: list[int]) -> None:
            known = []
            for start in range(0, len(positions), _BATCH):
                batch = [ids[at] for at in positions[start : start + _BATCH]]
                known += await self._change(shard, "erase", ids=batch, copy=copy or False)
            if known:
                await persistence.clear_erased(self._server, shard.stem)

        await together(erase_from(*each) for each in self._spread(ids).items())

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        found: dict[str, Record] = {}
        for start in range(0, max(len(ids), len(keys)), _BATCH):
            some_ids, some_keys = list(ids[start : start + _BATCH]), list(keys[start : start + _BATCH])
            for reply in await self._ask_all("read", ids=some_ids, keys=some_keys):
                found.update((record.id, record) for record in wire.records(reply))
        return list(found.values())

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        moment, memory_id = min(before or (2**63, ""), (2**63 if where.until is None else where.until + 1, ""))
        start = wire.time_text("c", moment) + memory_id
        replies = await self._ask_all("scan", where=wire.condition(where), limit=limit, before=start)
        found = (record for reply in replies for record in wire.records(reply))
        return nlargest(limit, found, key=lambda record: (record.created_at, record.id))

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        asked = shortest(prefix for prefix in prefixes if " " not in prefix)
        counts: Counter[str] = Counter()
        for reply in await self._ask_all("tally", prefixes=asked, where=wire.condition(where)):
            counts.update(reply.value)
        return dict(counts)

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        request = {"terms": list(terms), "where": wire.condition(where), "model": wire.model_digest(model)}
        if len(self._layout.shards) == 1:
            [reply] = await self._ask_all("match", limit=limit, scale=_SCALE, **request)
            total, counts, _ = reply.value[2]
            return Matches(total, counts, wire.hits(reply))
        # A term's idf depends on every shard, so they count first and choose after.
        counted = [reply.value[2] for reply in await self._ask_all("match", limit=0, **request)]
        total = sum(each[0] for each in counted)
        counts = [sum(column) for column in zip(*(each[1] for each in counted), strict=True)]
        weights = {term: ceil(idf(count, total) * _SCALE) for term, count in zip(terms, counts, strict=True)}
        ranked = [
            (sum(map(weights.__getitem__, weights.keys() & hit.terms.split())), added, hit.id, hit)
            for reply in await self._ask_all("match", limit=limit, weights=list(weights.values()), **request)
            for hit, added in zip(wire.hits(reply), reply.value[2][2], strict=True)
        ]
        return Matches(total, counts, [each[-1] for each in sorted(ranked, reverse=True)[:limit]])

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> set[str]:
        async def terms_of(shard: Shard) -> list[str]:
            while (reply := await shard.ask("vocabulary", prefixes=shortest(prefixes))).value is None:
                cursor = "0"
                while (cursor := await shard.change("list_terms", cursor=cursor)) != "0":
                    pass
            return str(reply.value).split()

        return set().union(*await together(map(terms_of, self._layout.shards)))

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        request = {
            "slots": list(map(str, set(slots))),
            "where": wire.condition(where),
            "model": wire.model_digest(model),
        }
        return [hit for reply in await self._ask_all("at_slots", **request) for hit in wire.hits(reply)]

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        if not can_compare_vectors():
            return []
        from hanzo_recall.backends.redis.vectors import VectorCache

        request = {
            "where": wire.condition(where),
            "space": wire.space_of(query),
            "model": wire.model_digest(query.model),
        }

        async def search(shard: Shard) -> list[Hit]:
            if self._layout.vector_sets:
                reply = await shard.ask("nearest", wire.floats(query.data), limit=limit, exact=_EXACT, **request)
                if reply.value:
                    return wire.hits(reply)
            space = wire.space_of(query)
            if shard not in self._caches or self._caches[shard][0] != space:
                self._caches[shard] = space, VectorCache(shard, query.dims)
            return await self._caches[shard][1].nearest(query, request, limit)

        found = await together(map(search, self._layout.shards))
        return closest_hits(query, [hit for hits in found for hit in hits], limit)

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        shards = self._layout.shards
        generation, *places = (cursor or "").split(" ")
        if generation != shards[0].generation:
            places = ["0"] * len(shards)
        replies = await together(
            shard.ask("changes", after=after, limit=ceil(limit / len(shards)))
            for shard, after in zip(shards, places, strict=True)
        )
        return Changes(
            [record for reply in replies for record in wire.records(reply)],
            [erased for reply in replies for erased in reply.value[3][0]],
            " ".join([shards[0].generation, *(str(reply.value[3][1]) for reply in replies)]),
        )

    async def state(self, prefix: str = "") -> dict[str, str]:
        return (await self._layout.notes(prefix))[0]

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        shards = self._layout.shards
        values = {"old": old is not None and old, "new": new is not None and new}
        seen = [shard.seen for shard in shards]
        swapped: bool = await shards[0].change("swap", key=key, fence=key in FENCES, seen=seen, **values)
        if key in FENCES:
            await self._layout.spread_fence()
        return swapped

    @property
    def _layout(self) -> Layout:
        if self._opened is None:
            raise Unavailable(f"Redis at {self._server.address} is not connected. Start the backend first.")
        return self._opened

    def _spread(self, ids: Sequence[str]) -> dict[Shard, list[int]]:
        """For each shard, the positions of the ids that belong to it."""
        shards = self._layout.shards
        spread = defaultdict(list)
        for at, memory_id in enumerate(ids):
            spread[shards[crc32(memory_id.encode()) % len(shards)]].append(at)
        return spread

    async def _ask_all(self, operation: str, **request: Any) -> list[wire.Reply]:
        return await together(shard.ask(operation, **request) for shard in self._layout.shards)

    async def _change(self, shard: Shard, operation: str, *arguments: bytes, **request: Any) -> Any:
        try:
            return await shard.change(operation, *arguments, fence=FENCE, **request)
        except Fenced:
            # This shard's copy of the fence is out of date if the process that changed the fence died halfway.
            await self._layout.spread_fence()
            return await shard.change(operation, *arguments, fence=FENCE, **request)


def _batches(
    records: Sequence[Record], positions: list[int], vector_sets: bool
) -> Iterator[tuple[list[int], list[bytes]]]:
    batch: list[int] = []
    arguments: list[bytes] = []
    size = 0
    for at in positions:
        more = wire.arguments(records[at], vector_sets)
        batch.append(at)
        arguments += more
        size += sum(map(len, more))
        if len(batch) == _BATCH or size >= _BATCH_BYTES or at == positions[-1]:
            yield batch, arguments
            batch, arguments, size = [], [], 0
