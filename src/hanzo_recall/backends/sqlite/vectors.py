"""Vector search, in memory and with no SQLite extension.

A small store is searched exactly. Of a large one, a process holds only the sign of each dimension (see `codes`).
The signs pick a shortlist, which is then rescored with its whole vectors.
"""

from collections.abc import Sequence

import numpy as np
from pyroaring import BitMap

from hanzo_recall.backends.similarity import Array, VectorTable, compare, grown, rescore
from hanzo_recall.backends.sqlite import codes
from hanzo_recall.backends.sqlite.database import Database, numbers
from hanzo_recall.model.record import Vectors

EXACT_BYTES = 6_000_000
# How many records pass each stage of a large search: a multiple of the limit, and a minimum.
_BY_SIGNS = 20, 1_000
_BY_QUERY = 2, 100
# In some models even unrelated texts share most signs. If fewer than this share differ, the shortlists are longer.
_CROWDED, _WIDEN = 0.33, 8
# Past this many changes, loading the blocks again is quicker than applying the changes.
_FAR_BEHIND = 20_000
# So many rows at a time stay in the processor's cache.
_CHUNK = 32_768


class VectorIndex:
    """One model's vectors, a row for each part. It follows the changes of every process."""

    def __init__(self, database: Database, model: str, dims: int) -> None:
        self.space = model, dims
        self._db, self._dims = database, dims
        self._seq, self._reload_at = -_FAR_BEHIND, 0
        self._table, self._allowed = VectorTable(np.empty((0, dims), np.int8)), BitMap()

    def nearest(self, query: Vectors, allowed: BitMap, limit: int, seq: int) -> list[int]:
        """Call it in a transaction whose last change is `seq`."""
        if not 0 <= seq - self._seq < _FAR_BEHIND or self._table.size > self._reload_at:
            self._load(seq)
        elif seq != self._seq:
            self._apply_changes(seq)
        self._allow(allowed)
        docs, rows = self._table.candidates(len(allowed))
        if self._exact or not len(docs):
            return self._table.closest(docs, compare(query, rows), limit)
        return rescore(query, self._vectors_of(self._shortlist(query, docs, rows, limit)), limit)

    def _shortlist(self, query: Vectors, docs: Array, signs: Array, limit: int) -> list[int]:
        """First by Hamming distance to the query's signs, then by the dot product with the whole query."""
        hamming = _hamming(np.frombuffer(codes.signs(query.data, self._dims)[0], np.uint64), signs)
        widen = _WIDEN if hamming[:1_000].mean() < _CROWDED * self._dims else 1
        by_signs, by_query = (widen * max(times * limit, least) for times, least in (_BY_SIGNS, _BY_QUERY))
        rows = self._table.closest_rows(docs, hamming, by_signs)
        bits = np.unpackbits(np.ascontiguousarray(signs[rows]).view(np.uint8), axis=1, count=self._dims)
        return self._table.closest(docs[rows], -compare(query, bits.view(np.int8), "dot"), by_query)

    def _allow(self, allowed: BitMap) -> None:
        """Flip only the flags that differ from the last search's, which are usually few."""
        self._table.allowed = grown(self._table.allowed, self._seq + 2)
        if changed := allowed ^ self._allowed:
            self._table.allowed[np.frombuffer(changed.to_array(), np.uint32)] ^= True
            self._allowed = allowed.copy()

    def _load(self, seq: int) -> None:
        self._seq, self._allowed = -_FAR_BEHIND, BitMap()  # If loading fails, the next search loads again.
        of_space = "FROM recall_codes WHERE model = ? AND dims = ?"
        [(size,)] = self._db.rows(f"SELECT total(length(docs)) {of_space}", *self.space)
        count = int(size) // codes.DOC.size
        self._exact, room = count * self._dims < EXACT_BYTES, count + count // 8
        if self._exact:
            self._table = VectorTable(np.empty((room, self._dims), np.int8))
        else:
            self._table = VectorTable(np.empty((room, codes.width_of(self._dims) // 8), np.uint64, order="F"))
        for packed, signs in self._db.connection.execute(f"SELECT docs, codes {of_space}", self.space):
            docs = np.frombuffer(packed, "<u4")
            if self._exact:
                self._table.add(self._vectors_of(docs.tolist()))
            else:
                self._table.add_rows(docs, np.frombuffer(signs, np.int8).reshape(len(docs), -1))
        self._seq = codes.flushed(self._db)
        self._apply_changes(seq)
        # At that size the table may have outgrown exact search, or be mostly discarded rows.
        self._reload_at = self._table.size + (EXACT_BYTES // self._dims // 2 if self._exact else room + 2_000)

    def _apply_changes(self, seq: int) -> None:
        sql = "SELECT doc, iif(model = ? AND dims = ?, vectors, NULL) FROM recall_records WHERE seq > ?"
        changes = self._db.rows(sql, *self.space, self._seq)
        self._table.discard([doc for doc, _ in changes if doc <= self._seq])
        added = [(doc, vectors) for doc, vectors in changes if vectors]
        if not self._exact:
            added = [(doc, b"".join(codes.signs(vectors, self._dims))) for doc, vectors in added]
        self._table.add(added)
        self._seq = seq

    def _vectors_of(self, docs: Sequence[int]) -> list[tuple[int, bytes]]:
        sql = "SELECT doc, vectors FROM recall_records WHERE doc IN carray(?) AND model = ? AND dims = ?"
        return self._db.rows(sql, numbers(docs), *self.space)


def _hamming(code: Array, signs: Array) -> Array:
    """Column by column, numpy is twice as fast at Hamming distances as SimSIMD is row by row."""
    counts = np.zeros(len(signs), np.uint16)
    for start in range(0, len(signs), _CHUNK):
        total = counts[start : start + _CHUNK]
        for word, column in zip(code, signs[start : start + _CHUNK].T, strict=True):
            total += np.bitwise_count(column ^ word)
    return counts
