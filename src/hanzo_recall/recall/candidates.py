"""The candidates for one query, with the features that ranking reads."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from math import sqrt

from hanzo_recall.model.record import Hit
from hanzo_recall.model.terms import PAST
from hanzo_recall.recall.query import ParsedQuery
from hanzo_recall.recall.semantic import QueryEmbedding

NEIGHBOURS = (-2, -1, 1, 2)
"""The offsets from a match, in its thread, of the memories that also become candidates."""

# BM25's k1. It is low because a note that says a word twice is hardly more about it.
_SATURATION = 0.3
# Length normalisation starts above this many terms.
_NOTE_LENGTH = 60


class IdfShares(dict[int, float]):
    """Maps a bit mask of query terms to their share of the query's total idf. Filled on demand."""

    def __missing__(self, bits: int) -> float:
        lowest = bits & -bits
        share = self[bits] = self[lowest] + self[bits ^ lowest]
        return share


class Candidates:
    """Parallel lists, with one entry for each candidate."""

    def __init__(
        self, query: ParsedQuery, embedding: QueryEmbedding | None, idfs: Mapping[str, float], threshold: float
    ) -> None:
        """`idfs` has the query terms that occur in some memory. `threshold` is the least similarity that matches."""
        self.query, self.embedding, self.threshold = query, embedding, threshold
        self.bits = {term: 1 << at for at, term in enumerate(idfs)}
        whole = sum(idfs.values())
        self.shares = IdfShares({0: 0.0} | {self.bits[term]: value / whole for term, value in idfs.items()})
        self.hits: list[Hit] = []
        self.texts: list[str] = []
        """Its terms, with a space at each end too, so that `in` can find a whole term."""
        self.matched: list[int] = []
        """A bit mask of the query terms that it contains."""
        self.lengths: list[int] = []
        self.length_norm: list[float] = []
        """The weight of one occurrence of a term: 1 in a short text, and less in a long one."""
        self.bm25: list[float] = []
        """Its BM25 score, where 1 is a note that holds each term once."""
        self.similarity: list[float] = []

    def add(self, hits: Iterable[Hit]) -> None:
        needles = [(f" {term} ", bit) for term, bit in self.bits.items()]
        hits = list(hits)
        for hit in hits:
            text = f" {hit.terms} "
            length = text.count(" ") - text.count(PAST)
            damping = _SATURATION * (length / _NOTE_LENGTH if length > _NOTE_LENGTH else 1)
            matched, bm25 = 0, 0.0
            for needle, bit in needles:
                if needle in text:
                    matched |= bit
                    times = text.count(needle)
                    bm25 += self.shares[bit] * times / (times + damping)
            self.texts.append(text)
            self.matched.append(matched)
            self.lengths.append(length)
            self.length_norm.append((1 + _SATURATION) / (1 + damping))
            self.bm25.append(bm25 * (1 + _SATURATION))
        self.hits += hits
        self.similarity += (
            self.embedding.similarity([hit.vectors for hit in hits]) if self.embedding else [0.0] * len(hits)
        )

    def strengths(self) -> list[float]:
        """How well each matches on its own."""
        return [words + meaning for words, meaning in zip(self.bm25, self.similarity, strict=True)]

    @cached_property
    def centered(self) -> list[float]:
        """Its similarity after mean-centering over all candidates. Read it only after the last `add`."""
        return self.embedding.centered([hit.vectors for hit in self.hits]) if self.embedding else self.similarity

    def scale(self) -> float:
        """A factor that raises keyword scores when even the best candidate covers little of a long query."""
        return 1 / sqrt(max(self.bm25, default=0) or 1)
