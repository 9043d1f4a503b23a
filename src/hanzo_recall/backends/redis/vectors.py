"""Exact vector search in this process, for servers without vector sets and for filters that few records pass."""

import asyncio
from typing import Any

import numpy as np

from hanzo_recall.backends.redis import wire
from hanzo_recall.backends.redis.shard import Shard
from hanzo_recall.backends.similarity import VectorTable, compare
from hanzo_recall.model.record import Hit, Vectors

_FETCH_BYTES = 1_000_000


class VectorCache:
    """One shard's vectors of one model. A record's are fetched when it first passes a filter."""

    def __init__(self, shard: Shard, dims: int) -> None:
        self._shard, self._lock, self._seq = shard, asyncio.Lock(), 0
        self._table = VectorTable(np.empty((0, dims), np.int8))

    async def nearest(self, query: Vectors, request: dict[str, Any], limit: int) -> list[Hit]:
        async with self._lock:
            table = self._table
            (seq, changed), bitmap = await self._shard.ask("passing", after=table.size > 0 and self._seq, **request)
            table.discard(changed)
            allowed = np.unpackbits(np.frombuffer(bitmap + b"\0", np.uint8)).view(bool)
            passing = int(np.count_nonzero(allowed))
            # None stands for more changes than are worth listing.
            if not table.size or changed is None or (changed and 2 * np.count_nonzero(table.docs < 0) > table.size):
                table = self._table = VectorTable(np.empty((passing + passing // 8, query.dims), np.int8))
            self._seq, table.allowed = seq, allowed
            await self._fetch_missing(request["space"], query.dims)
            docs, rows = table.candidates(passing)
            closest = table.closest(docs, compare(query, rows), limit)
        return wire.hits(await self._shard.ask("at_docs", docs=list(map(str, closest)), **request))

    async def _fetch_missing(self, space: str, dims: int) -> None:
        missing = self._table.allowed.copy()
        missing[self._table.docs] = False
        docs, step = np.flatnonzero(missing).tolist(), max(_FETCH_BYTES // (dims + 100), 1)
        for first in range(0, len(docs), step):
            some = docs[first : first + step]
            sizes, data = await self._shard.ask("vectors", docs=list(map(str, some)), space=space)
            rows = np.frombuffer(data, np.int8).reshape(-1, dims)
            self._table.add_rows(np.repeat(some, np.array(sizes) // dims), rows)
