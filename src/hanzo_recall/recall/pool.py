"""The candidates for one query, and what each holds of it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from math import sqrt

from hanzo_recall.model.record import Hit
from hanzo_recall.model.terms import PAST
from hanzo_recall.recall.closeness import Sense
from hanzo_recall.recall.query import Query

REACH = (-2, -1, 1, 2)
"""The places in a thread, from a match, whose memories become candidates."""

# BM25's k1. It is low because a note that says a word twice is hardly more about it.
_SATURATION = 0.3
# Up to this many terms, a longer memory is no less likely to be the answer.
_NOTE_LENGTH = 60


class Shares(dict[int, float]):
    """For a set of terms, given as bits, their share of the query's rarity."""

    def __missing__(self, bits: int) -> float:
        lowest = bits & -bits
        share = self[bits] = self[lowest] + self[bits ^ lowest]
        return share


class Pool:
    """Parallel lists, with one entry for each candidate."""

    def __init__(self, query: Query, sense: Sense | None, rarities: Mapping[str, float], floor: float) -> None:
        """`rarities` has the terms of the query that some memory holds. `floor` is the least closeness that counts."""
        self.query, self.sense, self.floor = query, sense, floor
        self.bits = {term: 1 << at for at, term in enumerate(rarities)}
        whole = sum(rarities.values())
        self.shares = Shares({0: 0.0} | {self.bits[term]: value / whole for term, value in rarities.items()})
        self.hits: list[Hit] = []
        self.texts: list[str] = []
        """Its terms, with a space at each end too, so that `in` can find a whole term."""
        self.held: list[int] = []
        """The query's terms that it holds, as bits."""
        self.lengths: list[int] = []
        self.density: list[float] = []
        """What a word is worth in it: 1 in a note, and less in a long text, which holds many words by chance."""
        self.coverage: list[float] = []
        """Its BM25 score, where 1 is a note that holds each term once."""
        self.closeness: list[float] = []

    def add(self, hits: Iterable[Hit]) -> None:
        needles = [(f" {term} ", bit) for term, bit in self.bits.items()]
        hits = list(hits)
        for hit in hits:
            text = f" {hit.terms} "
            length = text.count(" ") - text.count(PAST)
            damping = _SATURATION * (length / _NOTE_LENGTH if length > _NOTE_LENGTH else 1)
            held, coverage = 0, 0.0
            for needle, bit in needles:
                if needle in text:
                    held |= bit
                    times = text.count(needle)
                    coverage += self.shares[bit] * times / (times + damping)
            self.texts.append(text)
            self.held.append(held)
            self.lengths.append(length)
            self.density.append((1 + _SATURATION) / (1 + damping))
            self.coverage.append(coverage * (1 + _SATURATION))
        self.hits += hits
        self.closeness += self.sense.closeness([hit.vectors for hit in hits]) if self.sense else [0.0] * len(hits)

    def strengths(self) -> list[float]:
        """How well each matches on its own."""
        return [words + meaning for words, meaning in zip(self.coverage, self.closeness, strict=True)]

    @cached_property
    def contrast(self) -> list[float]:
        """Its closeness in what sets it apart from the other candidates. Read it once the pool is whole."""
        return self.sense.contrast([hit.vectors for hit in self.hits]) if self.sense else self.closeness

    def scale(self) -> float:
        """A factor for shares. Even the best memory holds little of a wordy query, and should still stand out."""
        return 1 / sqrt(max(self.coverage, default=0) or 1)
