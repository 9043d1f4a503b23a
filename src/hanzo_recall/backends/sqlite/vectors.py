"""Vector search, in memory and with no SQLite extension.

A small store is searched exactly. Of a large one, a process holds only the signs (see `codes`): those
pick a shortlist, and the vectors of that shortlist decide.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap

from hanzo_recall.backends.measuring import measure
from hanzo_recall.backends.sqlite import codes
from hanzo_recall.backends.sqlite.database import Database, numbers
from hanzo_recall.model.record import Vectors

EXACT_BYTES = 6_000_000
# How many records pass each stage of a large search: a multiple of the limit, and a floor.
_BY_SIGNS = 20, 1_000
_BY_QUERY = 2, 100
# In some models even unrelated texts share most signs. Signs then tell less, so more records pass.
_CROWDED, _WIDEN = 0.33, 8
# Past this many changes, loading the blocks again is quicker than following.
_FAR_BEHIND = 20_000
# So many rows at a time stay in the processor's cache.
_STRETCH = 32_768

Array = NDArray[Any]


class VectorIndex:
    """One model's vectors, a row for each part. It follows the changes of every process."""

    def __init__(self, database: Database, model: str, dims: int) -> None:
        self.space = model, dims
        self._db = database
        self._dims = dims
        self._seq = -_FAR_BEHIND
        self._size = self._worth_loading_at = 0
        self._allowed = BitMap()
        self._passes: Array = np.zeros(0, bool)

    def nearest(self, query: Vectors, allowed: BitMap, limit: int, seq: int) -> list[int]:
        """Call it in a transaction whose last change is `seq`."""
        self._refresh(seq)
        self._allow(allowed)
        docs, rows = self._docs[: self._size], self._rows[: self._size]
        # Copying a row out costs more than measuring it, so only a narrow selection is copied.
        if 8 * len(allowed) < self._size:
            places = np.flatnonzero(self._passes.take(docs))
            docs, rows = docs[places], rows[places]
        if len(docs) and not self._exact:
            sql = "SELECT doc, vectors FROM recall_records WHERE doc IN carray(?) AND model = ? AND dims = ?"
            shortlist = numbers(self._shortlist(query, docs, rows, limit))
            docs, rows = _stacked(self._db.rows(sql, shortlist, *self.space), self._dims)
        return self._best_docs(docs, measure(query, rows, "cosine"), limit)

    def _shortlist(self, query: Vectors, docs: Array, signs: Array, limit: int) -> list[int]:
        """First by the signs of both, then by the whole query against the signs."""
        differing = _differing(np.frombuffer(codes.signs(query.data, self._dims)[0], np.uint64), signs)
        widen = _WIDEN if differing[:1_000].mean() < _CROWDED * self._dims else 1
        by_signs, by_query = (widen * max(times * limit, floor) for times, floor in (_BY_SIGNS, _BY_QUERY))
        places = self._best(docs, differing, by_signs)
        bits = np.unpackbits(np.ascontiguousarray(signs[places]).view(np.uint8), axis=1, count=self._dims)
        return self._best_docs(docs[places], -measure(query, bits.view(np.int8), "dot"), by_query)

    def _best_docs(self, docs: Array, distances: Array, count: int) -> list[int]:
        places = self._best(docs, distances, count)
        return list(dict.fromkeys(docs[places[np.argsort(distances[places])]].tolist()))[:count]

    def _best(self, docs: Array, distances: Array, count: int) -> Array:
        """The places of the least distances, enough to cover `count` allowed docs. A doc may have many rows."""
        # A sample is enough to guess the distance below which that many lie.
        step = 1 + count // 64
        sample, rank = distances[::step], count * 5 // 4 // step
        while rank < len(sample):
            places = np.flatnonzero(distances <= np.partition(sample, rank)[rank])
            places = places[self._passes[docs[places]]]
            if len(set(docs[places].tolist())) >= count:
                return places
            rank = 2 * rank + 1
        return np.flatnonzero(self._passes[docs])

    def _allow(self, allowed: BitMap) -> None:
        """Keep a flag for each doc. From one search to the next, few change."""
        if len(self._passes) <= self._seq:
            self._passes = _grown(self._passes, self._seq + 1)
        if changed := allowed ^ self._allowed:
            self._passes[np.frombuffer(changed.to_array(), np.uint32)] ^= True
            self._allowed = allowed.copy()

    def _refresh(self, seq: int) -> None:
        if not 0 <= seq - self._seq < _FAR_BEHIND or self._size > self._worth_loading_at:
            self._load()
            self._follow(seq)
            # By then it may have outgrown exact search, or be mostly rows that were replaced.
            more = EXACT_BYTES // self._dims // 2 if self._exact else self._size + 2_000
            self._worth_loading_at = self._size + more
        elif seq != self._seq:
            self._follow(seq)

    def _load(self) -> None:
        self._seq = -_FAR_BEHIND
        of_space = "WHERE model = ? AND dims = ?"
        [(size,)] = self._db.rows(f"SELECT total(length(docs)) FROM recall_codes {of_space}", *self.space)
        count = int(size) // codes.DOC.size
        self._exact = count * self._dims < EXACT_BYTES
        self._size, room = 0, count + count // 8
        self._docs: Array = np.empty(room, np.uint32)
        self._rows: Array
        if self._exact:
            self._rows = np.empty((room, self._dims), np.int8)
        else:
            self._rows = np.empty((room, codes.width_of(self._dims) // 8), np.uint64, order="F")
        blocks = self._db.connection.execute(f"SELECT docs, codes FROM recall_codes {of_space}", self.space)
        for packed, signs in blocks:
            docs = np.frombuffer(packed, "<u4")
            if self._exact:
                sql = f"SELECT doc, vectors FROM recall_records {of_space} AND doc IN carray(?)"
                self._add(*_stacked(self._db.rows(sql, *self.space, numbers(docs.tolist())), self._dims))
            else:
                self._add(docs, np.frombuffer(signs, np.int8).reshape(len(docs), -1))
        self._seq = codes.folded(self._db)

    def _follow(self, seq: int) -> None:
        sql = "SELECT doc, iif(model = ? AND dims = ?, vectors, NULL) FROM recall_records WHERE seq > ?"
        changes = self._db.rows(sql, *self.space, self._seq)
        if replaced := [doc for doc, _ in changes if doc <= self._seq]:
            # No record has the doc 0, so no filter passes these rows again.
            docs = self._docs[: self._size]
            docs[np.isin(docs, replaced)] = 0
        added = [(doc, vectors) for doc, vectors in changes if vectors]
        if not self._exact:
            added = [(doc, b"".join(codes.signs(vectors, self._dims))) for doc, vectors in added]
        self._add(*_stacked(added, self._rows.shape[1] * self._rows.itemsize))
        self._seq = seq

    def _add(self, docs: Array, rows: Array) -> None:
        start, end = self._size, self._size + len(docs)
        if end > len(self._docs):
            self._docs, self._rows = _grown(self._docs, end), _grown(self._rows, end)
        self._docs[start:end], self._rows[start:end], self._size = docs, rows.view(self._rows.dtype), end


def _grown(array: Array, least: int) -> Array:
    grown = np.zeros_like(array, shape=(least + least // 4 + 64, *array.shape[1:]))
    grown[: len(array)] = array
    return grown


def _stacked(records: Sequence[tuple[int, bytes]], width: int) -> tuple[Array, Array]:
    """The doc of each row, and the rows."""
    docs = np.repeat(np.array([doc for doc, _ in records], np.uint32), [len(data) // width for _, data in records] or 0)
    return docs, np.frombuffer(b"".join([data for _, data in records]), np.int8).reshape(-1, width)


def _differing(code: Array, signs: Array) -> Array:
    """Hamming distances. Column by column, numpy is twice as fast at these as SimSIMD is row by row."""
    counts = np.zeros(len(signs), np.uint16)
    for start in range(0, len(signs), _STRETCH):
        total = counts[start : start + _STRETCH]
        for word, column in zip(code, signs[start : start + _STRETCH].T, strict=True):
            total += np.bitwise_count(column ^ word)
    return counts
