"""An index of the log in this process: which rows are current, and the fields that filters test.

A row's *place* is its position in these arrays, and its doc in bitmaps. Places follow the order of the log, and differ
between processes.
"""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyroaring import BitMap

from hanzo_recall.backends.bitmaps import select
from hanzo_recall.backends.lancedb.rows import ROW_ID, Kind, tuples
from hanzo_recall.model.record import Filter

Places = NDArray[np.integer[Any]]

_NUMBERS = ["seq", "kind", "born", "revision", "slot", "created_at", "live_until"]
_TEXTS = ["id", "note", "labels", "model", "dims"]
COLUMNS = [*_NUMBERS, *_TEXTS, "key"]


def places_of(docs: BitMap) -> Places:
    return np.frombuffer(docs.to_array(), np.uint32).astype(np.intp)


def bitmap_of(places: Places) -> BitMap:
    return BitMap(array("I", places.astype(np.uint32).tobytes()))


class RowIndex:
    def __init__(self) -> None:
        self.next_seq = 0
        self.ids: list[str] = []
        self.state: dict[str, str] = {}
        self.marks: dict[str, int] = {}
        self._last_erasure = self.last_void = -1
        self.models: dict[tuple[str, int], int] = {}
        """For each model and size of vector, the number that stands for it in the column `model`. None is 0."""
        self.records = BitMap()
        """The places of the current records."""
        self._newest: dict[str | tuple[int, str], int] = {}
        self._labels: defaultdict[str, BitMap] = defaultdict(BitMap)
        self._sorted_labels: list[str] = []
        self._columns = {name: np.zeros(0, np.int64) for name in (*_NUMBERS, "key", "model")}
        self._columns |= {"current": np.zeros(0, bool), "kind": np.zeros(0, np.int8)}

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column][: len(self)]

    @property
    def outdated(self) -> int:
        """How many of the rows have been replaced by later ones."""
        return len(self) - len(self._newest)

    @property
    def indexed(self) -> int:
        """Lance's indexes cover every row with a seq below this."""
        return self.marks.get("indexed", 0)

    @property
    def holds_erased_text(self) -> bool:
        """Whether files may still hold the text of an erased record."""
        return self._last_erasure >= self.indexed

    def extend(self, rows: pa.Table) -> None:
        """Add the next rows of the log, in order, leaving out the void ones."""
        self.next_seq = rows[ROW_ID][-1].as_py() + 1
        sent, rows = len(rows), rows.filter(pc.equal(rows["seq"], rows[ROW_ID].cast(pa.int64())))
        if len(rows) < sent:
            self.last_void = self.next_seq
        start, end, known_labels = len(self), len(self) + len(rows), len(self._labels)
        if end > len(self._columns["seq"]):
            self._columns = {name: np.resize(values, end + end // 4) for name, values in self._columns.items()}
        for name in _NUMBERS:
            self._columns[name][start:end] = rows[name].fill_null(0).to_numpy()
        self._columns["key"][start:end] = list(map(hash, rows["key"].to_pylist()))
        current, models = self._columns["current"], self._columns["model"]
        current[start:end], models[start:end] = True, 0
        for place, (kind, name, note, labels, model, dims) in enumerate(tuples(rows, ["kind", *_TEXTS]), start):
            self.ids.append(name)
            identity = name if kind <= Kind.ERASED else (kind, name)
            if labels is not None:
                self.records.add(place)
                for label in labels.split():
                    self._labels[label].add(place)
                if model is not None:
                    models[place] = self.models.setdefault((model, dims), len(self.models) + 1)
            elif kind == Kind.ERASED:
                self._last_erasure = int(self["seq"][place])
            elif kind == Kind.MARK:
                self.marks[name] = int(note)
            elif note is None:
                self.state.pop(name, None)
            else:
                self.state[name] = note
            if identity in self._newest:
                current[self._newest[identity]] = False
                self.records.discard(self._newest[identity])
            self._newest[identity] = place
        if added := len(self._labels) - known_labels:
            self._sorted_labels += (label for label, _ in zip(reversed(self._labels), range(added), strict=False))
            self._sorted_labels.sort()

    def place_of(self, memory_id: str) -> int | None:
        place = self._newest.get(memory_id)
        return place if place is not None and place in self.records else None

    def place_from(self, seq: int) -> int:
        """The first place whose seq is at least this."""
        return int(self["seq"].searchsorted(seq))

    def values(self, column: str, places: Places) -> list[Any]:
        if column == "id":
            return [self.ids[place] for place in places.tolist()]
        found: list[int] = self[column][places].tolist()
        return [*map([None, *self.models].__getitem__, found)] if column == "model" else found

    def holding(self, column: str, values: Sequence[int]) -> BitMap:
        held = pc.is_in(self[column], pa.array(values, pa.int64()))
        return bitmap_of(np.flatnonzero(held.to_numpy(zero_copy_only=False)))

    def select(self, where: Filter) -> BitMap:
        """The current records that pass."""
        failing = [
            bitmap_of(np.flatnonzero(fails(self[column], moment)))
            for column, fails, moment in (
                ("live_until", np.less_equal, where.live_at),
                ("created_at", np.less, where.since),
                ("created_at", np.greater, where.until),
            )
            if moment is not None
        ]
        return select(where, lambda label: self._labels.get(label) or BitMap(), [self.records], failing)

    def oldest_first(self, docs: BitMap) -> Places:
        """In the order of their records' first writes. A rewrite gives a record a new place."""
        places = places_of(docs)
        return places[np.argsort(self["born"][places], kind="stable")]

    def labels_from(self, prefix: str) -> Iterator[tuple[str, BitMap]]:
        names = self._sorted_labels
        later = map(names.__getitem__, range(bisect_left(names, prefix), len(names)))
        return ((label, self._labels[label]) for label in takewhile(lambda name: name.startswith(prefix), later))
