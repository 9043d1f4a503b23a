"""Vector search, in memory and with no SQLite extension.

A small store is searched exactly. Of a large one, a process holds only the signs (see `codes`): those
pick a shortlist, and the vectors of that shortlist decide.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import simsimd
from numpy.typing import NDArray
from pyroaring import BitMap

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

Array = NDArray[Any]
Metric = Literal["cosine", "dot", "hamming"]


class VectorIndex:
    """One model's vectors, a row for each part. It follows the changes of every process."""

    def __init__(self, database: Database, model: str, dims: int) -> None:
        self.space = model, dims
        self._db = database
        self._dims = dims
        self._seq = -_FAR_BEHIND
        self._filtered: tuple[BitMap, Array] | None = None

    def nearest(self, query: Vectors, allowed: BitMap, limit: int, seq: int) -> list[int]:
        """Call it in a transaction whose last change is `seq`."""
        self._refresh(seq)
        rows = self._passing(allowed)
        if not len(rows):
            return []
        asked = np.frombuffer(query.data, np.int8)
        if self._exact:
            docs = self._docs[rows]
            return _docs_of(docs, self._measure(asked, rows, "cosine"), limit)
        [code] = codes.signs(query.data, self._dims)
        differing = self._measure(np.frombuffer(code, np.int8), rows, "hamming")
        widen = _WIDEN if differing[:1_000].mean() < _CROWDED * self._dims else 1
        rows = rows[_best(self._docs, differing, widen * _stage(_BY_SIGNS, limit), rows)]
        bits = np.unpackbits(self._rows[rows].view(np.uint8), axis=1, count=self._dims).view(np.int8)
        shortlist = _docs_of(self._docs[rows], -_distances(asked, bits, "dot"), widen * _stage(_BY_QUERY, limit))
        sql = "SELECT doc, vectors FROM recall_records WHERE doc IN carray(?) AND model = ? AND dims = ?"
        docs, vectors = _stacked(self._db.rows(sql, numbers(shortlist), *self.space), self._dims)
        return _docs_of(docs, _distances(asked, vectors, "cosine"), limit) if len(docs) else []

    def _measure(self, asked: Array, rows: Array, metric: Metric) -> Array:
        """Copying a row out costs more than measuring it, so only a narrow selection is copied."""
        if 4 * len(rows) < self._size:
            return _distances(asked, self._rows[rows], metric)
        distances = _distances(asked, self._rows[: self._size], metric)
        return distances if len(rows) == self._size else distances[rows]

    def _passing(self, allowed: BitMap) -> Array:
        """The rows of the allowed docs."""
        if self._filtered is None or self._filtered[0] != allowed:
            passes = np.zeros(self._seq + 1, bool)
            passes[np.frombuffer(allowed.to_array(), np.uint32)] = True
            self._filtered = allowed.copy(), np.flatnonzero(passes.take(self._docs[: self._size]))
        return self._filtered[1]

    def _refresh(self, seq: int) -> None:
        if not 0 <= seq - self._seq < _FAR_BEHIND:
            self._load()
        if seq != self._seq:
            self._follow(seq)
        if self._size > self._worth_loading_at:
            self._load()
            self._follow(seq)

    def _load(self) -> None:
        self._seq = -_FAR_BEHIND
        of_space = "WHERE model = ? AND dims = ?"
        [(size,)] = self._db.rows(f"SELECT total(length(docs)) FROM recall_codes {of_space}", *self.space)
        count = int(size) // codes.DOC.size
        self._exact = count * self._dims < EXACT_BYTES
        # By then it may have outgrown exact search, or be mostly rows that were replaced.
        self._worth_loading_at = 2 * count + 2_000 if not self._exact else count + EXACT_BYTES // self._dims // 2
        self._size, self._filtered = 0, None
        self._docs: Array = np.empty(count + count // 8, np.uint32)
        self._rows: Array = np.empty((len(self._docs), self._dims if self._exact else codes.width_of(self._dims)), "i1")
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
        self._add(*_stacked(added, self._rows.shape[1]))
        self._seq, self._filtered = seq, None

    def _add(self, docs: Array, rows: Array) -> None:
        start, end = self._size, self._size + len(docs)
        if end > len(self._docs):
            self._docs, self._rows = _grown(self._docs[:start], end), _grown(self._rows[:start], end)
        self._docs[start:end], self._rows[start:end], self._size = docs, rows, end


def _stage(size: tuple[int, int], limit: int) -> int:
    return max(size[0] * limit, size[1])


def _grown(array: Array, least: int) -> Array:
    grown = np.empty((least + least // 4 + 64, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def _stacked(records: Sequence[tuple[int, bytes]], width: int) -> tuple[Array, Array]:
    """The doc of each row, and the rows."""
    docs = np.repeat(np.array([doc for doc, _ in records], np.uint32), [len(data) // width for _, data in records] or 0)
    return docs, np.frombuffer(b"".join([data for _, data in records]), np.int8).reshape(-1, width)


def _distances(asked: Array, rows: Array, metric: Metric) -> Array:
    distances = np.empty((1, len(rows)), np.float32)
    simsimd.cdist(asked[None], rows, metric=metric, dtype="bin8" if metric == "hamming" else "int8", out=distances)
    return distances.ravel()


def _best(docs: Array, distances: Array, count: int, rows: Array | None = None) -> Array:
    """The places of the least distances, in order, enough to cover `count` docs. One doc may have many rows."""
    wanted = count
    while wanted < len(distances):
        places = np.argpartition(distances, wanted)[:wanted]
        if len(set(docs[places if rows is None else rows[places]].tolist())) >= count:
            return places[np.argsort(distances[places])]
        wanted *= 2
    return np.argsort(distances)


def _docs_of(docs: Array, distances: Array, count: int) -> list[int]:
    ordered: Iterable[int] = docs[_best(docs, distances, count)].tolist()
    return list(dict.fromkeys(ordered))[:count]
