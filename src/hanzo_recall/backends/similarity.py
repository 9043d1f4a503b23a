"""Comparing a query's vector with stored ones in this process. It needs the `memory` extra.

A record has a vector for each part of its text, and is as close as its closest part.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import simsimd
from numpy.typing import NDArray

from hanzo_recall.model.record import Vectors

Array = NDArray[Any]


def compare(query: Vectors, rows: Array, metric: Literal["cosine", "dot"] = "cosine") -> Array:
    """The cosine distance, or the dot product, for each row of signed bytes."""
    if not len(rows):
        return np.empty(0, np.float32)
    # Not with `out=`: SimSIMD 6.5 then drops a reference to None at each call, which in time aborts Python 3.11.
    vector = np.frombuffer(query.data, np.int8)[None]
    return np.asarray(simsimd.cdist(vector, rows, metric=metric, dtype="int8", out_dtype="float32")).ravel()


def rescore(query: Vectors, candidates: Sequence[tuple[int, bytes]], limit: int) -> list[int]:
    """The `limit` closest of some docs, each given with its `Vectors.data`, closest first."""
    docs, rows = stacked(candidates, query.dims)
    return ranked(docs, compare(query, rows), limit)


def ranked(docs: Array, distances: Array, limit: int) -> list[int]:
    """The first `limit` distinct docs, by the distances of their rows."""
    return list(dict.fromkeys(docs[np.argsort(distances)].tolist()))[:limit]


def stacked(records: Sequence[tuple[int, bytes]], width: int) -> tuple[Array, Array]:
    """Cut each doc's bytes into rows. Returns the doc of each row, and the rows."""
    docs = np.repeat(np.array([doc for doc, _ in records], np.int32), [len(data) // width for _, data in records] or 0)
    return docs, np.frombuffer(b"".join([data for _, data in records]), np.int8).reshape(-1, width)


class VectorTable:
    """Rows in memory, each of one doc, for a backend that searches by comparing them all.

    `allowed` has a flag for each doc, which the caller sets before a search. Its last flag must be false: that is
    the flag of the doc -1, which discarded rows get.
    """

    def __init__(self, room: Array) -> None:
        """`room` gives the shape, type and order of the rows. The table outgrows it as needed."""
        self._docs, self._rows, self.size = np.empty(len(room), np.int32), room, 0
        self.allowed: Array = np.zeros(1, bool)

    @property
    def docs(self) -> Array:
        return self._docs[: self.size]

    def add(self, records: Sequence[tuple[int, bytes]]) -> None:
        self.add_rows(*stacked(records, self._rows.shape[1] * self._rows.itemsize))

    def add_rows(self, docs: Array, rows: Array) -> None:
        start, end = self.size, self.size + len(docs)
        self._docs, self._rows = grown(self._docs, end), grown(self._rows, end)
        self._docs[start:end], self._rows[start:end], self.size = docs, rows.view(self._rows.dtype), end

    def discard(self, docs: Sequence[int]) -> None:
        if docs:
            self.docs[np.isin(self.docs, docs)] = -1

    def candidates(self, passing: int) -> tuple[Array, Array]:
        """The docs and rows to compare when `passing` docs are allowed."""
        # Copying a row costs more than comparing it, so rows are picked out only when few are allowed.
        picked = np.flatnonzero(self.allowed.take(self.docs)) if 8 * passing < self.size else slice(self.size)
        return self._docs[picked], self._rows[picked]

    def closest(self, docs: Array, distances: Array, limit: int) -> list[int]:
        """The `limit` allowed docs with the least distances."""
        rows = self.closest_rows(docs, distances, limit)
        return ranked(docs[rows], distances[rows], limit)

    def closest_rows(self, docs: Array, distances: Array, limit: int) -> Array:
        """The positions of the least distances, in any order, and enough of them to cover `limit` allowed docs."""
        # Guess a cut-off distance from a sample, and raise it until enough docs lie below it.
        step = 1 + limit // 64
        sample, rank = distances[::step], limit * 5 // 4 // step
        while rank < len(sample):
            rows = np.flatnonzero(distances <= np.partition(sample, rank)[rank])
            rows = rows[self.allowed[docs[rows]]]
            if len(set(docs[rows].tolist())) >= limit:
                return rows
            rank = 2 * rank + 1
        return np.flatnonzero(self.allowed[docs])


def grown(array: Array, length: int) -> Array:
    """The array if it has this length, or else a longer copy that ends in zeros."""
    if len(array) >= length:
        return array
    longer = np.zeros_like(array, shape=(length + length // 4 + 64, *array.shape[1:]))
    longer[: len(array)] = array
    return longer
