"""Exact vector search in this process, for servers without vector sets and for filters that few records pass."""

import asyncio
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hanzo_recall.backends.measuring import measure
from hanzo_recall.backends.redis import wire
from hanzo_recall.backends.redis.shard import Shard
from hanzo_recall.model.record import Hit, Vectors

_FETCH_BYTES = 1_000_000


class VectorCache:
    """One shard's vectors of one model, a row for each part. Each is fetched when a filter first passes it."""

    def __init__(self, shard: Shard, dims: int) -> None:
        self._shard, self._dims = shard, dims
        self._lock = asyncio.Lock()
        self._seq = 0
        self._clear()

    def _clear(self) -> None:
        self._docs: NDArray[Any] = np.empty(0, np.intp)
        self._rows: NDArray[Any] = np.empty((0, self._dims), np.int8)
        self._size, self._most_parts = 0, 1

    async def nearest(self, query: Vectors, request: dict[str, Any], limit: int) -> list[tuple[float, Hit]]:
        """The closest hits, each after its cosine."""
        async with self._lock:
            (seq, changed), bitmap = await self._shard.ask("passing", after=self._size > 0 and self._seq, **request)
            self._forget(changed)
            self._seq = seq
            # The last entry is for the rows that were forgotten, whose doc is -1.
            passes = np.unpackbits(np.frombuffer(bitmap + b"\0", np.uint8)).view(bool)
            missing = passes.copy()
            missing[self._docs[: self._size]] = False
            await self._fetch(np.flatnonzero(missing), request)
            cosines = self._closest(query, np.flatnonzero(passes[self._docs[: self._size]]), limit)
        reply = await self._shard.ask("at_docs", docs=list(map(str, cosines)), **request)
        return [(cosines[doc], hit) for doc, hit in zip(reply.value[2], wire.hits(reply), strict=True)]

    def _closest(self, query: Vectors, rows: NDArray[Any], limit: int) -> dict[int, float]:
        if not len(rows):
            return {}
        # Copying a row out costs more than measuring it, so only a narrow selection is copied.
        narrow = 4 * len(rows) < self._size
        measured = self._rows[rows] if narrow else self._rows[: self._size]
        distances = measure(query, measured, "cosine")
        distances = distances if narrow else distances[rows]
        enough = min(limit * self._most_parts, len(rows))
        best = np.argpartition(distances, enough - 1)[:enough]
        best = best[np.argsort(distances[best])]
        cosines: dict[int, float] = {}
        for doc, distance in zip(self._docs[rows[best]].tolist(), distances[best].tolist(), strict=True):
            if len(cosines) == limit:
                break
            cosines.setdefault(doc, 1 - distance)
        return cosines

    async def _fetch(self, docs: NDArray[Any], request: dict[str, Any]) -> None:
        step = max(_FETCH_BYTES // (self._dims + 100), 1)
        for first in range(0, len(docs), step):
            some = docs[first : first + step]
            sizes, data = await self._shard.ask("vectors", docs=list(map(str, some.tolist())), space=request["space"])
            parts = np.array(sizes) // self._dims
            start, end = self._size, self._size + int(parts.sum())
            if end > len(self._docs):
                room = end + max(len(docs) - first, end // 4)
                self._docs, self._rows = np.resize(self._docs, room), np.resize(self._rows, (room, self._dims))
            self._docs[start:end] = np.repeat(some, parts)
            self._rows[start:end] = np.frombuffer(data, np.int8).reshape(-1, self._dims)
            self._size, self._most_parts = end, max(self._most_parts, int(parts.max()))

    def _forget(self, changed: list[int] | None) -> None:
        """None stands for more changes than are worth listing."""
        docs = self._docs[: self._size]
        if changed:
            docs[np.isin(docs, changed)] = -1
        if changed is None or (changed and 2 * np.count_nonzero(docs < 0) > self._size):
            self._clear()
