"""The data that crosses the seam between the service and a backend."""

from collections.abc import Iterable, Sequence
from math import hypot, log
from operator import mul
from typing import NamedTuple


class Vectors(NamedTuple):
    """One unit vector for each part of a text, as signed bytes (127 stands for 1.0), end to end."""

    model: str
    dims: int
    data: bytes


class Record(NamedTuple):
    """A memory as a backend holds it. A backend returns every field exactly as it was given."""

    id: str
    revision: int
    """1 when new, and one more at each write."""
    key: str
    """A digest that repeats of one text share."""
    slot: int
    """Below 2**63. Neighbours in a thread have consecutive slots. Not always unique."""
    created_at: int
    """Microseconds since the epoch; it may be negative."""
    live_until: int
    """Microseconds since the epoch, from 0 to 2**62."""
    terms: str
    """Joined by single spaces, with repeats. A term is at most 80 characters, of any script."""
    labels: str
    """Joined by single spaces. See `labels`."""
    body: str
    """JSON text that a backend need not read."""
    vectors: Vectors | None = None


class Hit(NamedTuple):
    """The part of a record that ranking needs."""

    id: str
    slot: int
    created_at: int
    terms: str
    vectors: bytes | None = None
    """`Vectors.data`, if the call named a model and the record has vectors from it."""


class Filter(NamedTuple):
    """A record passes if it meets every condition. The default passes all."""

    labels: tuple[tuple[str, ...], ...] = ()
    """It has at least one label from each group. An empty group passes nothing."""
    without: tuple[str, ...] = ()
    """It has none of these labels."""
    live_at: int | None = None
    """`live_until > live_at`."""
    since: int | None = None
    """`created_at >= since`."""
    until: int | None = None
    """`created_at <= until`."""

    def having(self, *any_of: str) -> "Filter":
        return Filter((*self.labels, any_of), *self[1:])

    def lacking(self, *none_of: str) -> "Filter":
        return Filter(self.labels, (*self.without, *none_of), *self[2:])

    def accepts(self, labels: Iterable[str]) -> bool:
        """Whether these labels meet the two conditions on labels."""
        held = set(labels)
        return held.isdisjoint(self.without) and not any(map(held.isdisjoint, self.labels))

    def passes(self, record: Record) -> bool:
        return (
            self.accepts(record.labels.split())
            and (self.live_at is None or record.live_until > self.live_at)
            and (self.since is None or record.created_at >= self.since)
            and (self.until is None or record.created_at <= self.until)
        )


class Matches(NamedTuple):
    """Keyword candidates. Both counts cover only the records that pass the filter."""

    total: int
    counts: Sequence[int]
    """For each term asked, how many of the `total` records hold it."""
    hits: list[Hit]


class Changes(NamedTuple):
    """One page of a change feed. An id is in `records` or in `erased`, never both."""

    records: list[Record]
    erased: list[str]
    cursor: str


def idf(count: int, total: int) -> float:
    """The weight of a term that `count` of `total` records hold: BM25's inverse document frequency."""
    return log(1 + (total - count + 0.5) / (count + 0.5))


rarity = idf
"""Another public name of `idf`, which backends may import."""


def closeness(query: Vectors, hit: Hit) -> float:
    """The cosine between the query and the closest of a hit's vectors, in plain Python."""
    asked, data = memoryview(query.data).cast("b"), memoryview(hit.vectors or b"").cast("b")
    parts = [data[at : at + query.dims] for at in range(0, len(data), query.dims)]
    return max(sum(map(mul, asked, part)) / (hypot(*asked) * hypot(*part) or 1) for part in parts)


def hit_of(record: Record, model: str | None = None) -> Hit:
    vectors = record.vectors.data if record.vectors and record.vectors.model == model else None
    return Hit(record.id, record.slot, record.created_at, record.terms, vectors)
