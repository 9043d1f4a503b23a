"""The candidates for one query, with the features that ranking reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, repeat
from math import sqrt

from hanzo_recall.model.packing import DOCUMENT, THREADED
from hanzo_recall.model.record import Hit
from hanzo_recall.model.terms import PAST
from hanzo_recall.recall.query import ParsedQuery
from hanzo_recall.recall.semantic import QueryEmbedding
from hanzo_recall.recall.variants import Variant

NEIGHBOURS = (-2, -1, 1, 2)
"""The offsets from a match, in its thread, of the memories that also become candidates."""

# BM25's k1. It is low because a note that says a word twice is hardly more about it.
_SATURATION = 0.3
# Length normalisation starts above this many terms.
_NOTE_LENGTH = 60
# These count characters of terms: where a term's `opening` weight has halved, and about one long sentence.
_OPENING_CHARS, _WINDOW_CHARS = 12, 200
_WINDOW_WEIGHT = 0.8
_MOST_OCCURRENCES = 50


class IdfShares(dict[int, float]):
    """Maps a bit mask of query terms to their share of the query's total idf. Filled on demand."""

    def __missing__(self, bits: int) -> float:
        lowest = bits & -bits
        share = self[bits] = self[lowest] + self[bits ^ lowest]
        return share


class Candidates:
    """Parallel lists, with one entry for each candidate."""

    def __init__(
        self,
        query: ParsedQuery,
        embedding: QueryEmbedding | None,
        idfs: Mapping[str, float],
        variants: Sequence[Variant],
        *,
        found_share: float,
        threshold: float,
    ) -> None:
        """`idfs` has the query terms that some memory holds, as they are or as one of the `variants`.

        Those have `found_share` of the whole query's idf. `threshold` is the least similarity that matches.
        """
        self.query, self.embedding, self.threshold, self.found_share = query, embedding, threshold, found_share
        self.bits = {term: 1 << at for at, term in enumerate(idfs)}
        whole = sum(idfs.values())
        self.shares = IdfShares({0: 0.0} | {self.bits[term]: value / whole for term, value in idfs.items()})
        self.needles = [(f" {term} ", bit, 1.0) for term, bit in self.bits.items()]
        """What to look for in `texts`, the query terms that it stands for, and its weight. The weightiest are first."""
        self.needles += [(f" {text} ", sum(map(self.bits.__getitem__, terms)), w) for text, terms, w, _ in variants]
        self._initials = {f" {each.text} " for each in variants if each.by_initials}
        self.hits: list[Hit] = []
        self.texts: list[str] = []
        """Its terms, with a space at each end too, so that `in` can find a whole term."""
        self.matched: list[int] = []
        """A bit mask of the query terms that it contains."""
        self.lengths: list[int] = []
        self.length_norm: list[float] = []
        """The weight of one occurrence of a term: 1 in a short text, and less in a long one."""
        self.bm25: list[float] = []
        """Its BM25 score, where 1 is a note that holds each term once. A long text may count by its best sentence."""
        self.opening: list[float] = []
        """Its share of the query, each term counting less the later it first occurs."""
        self.similarity: list[float] = []

    def add(self, hits: Iterable[Hit]) -> None:
        hits = list(hits)
        texts = [f" {hit.terms} " for hit in hits]
        lengths = [text.count(" ") - text.count(PAST) if PAST in text else text.count(" ") for text in texts]
        dampings = [_SATURATION * n / _NOTE_LENGTH if n > _NOTE_LENGTH else _SATURATION for n in lengths]
        matched, bm25, opening = [0] * len(hits), [0.0] * len(hits), [0.0] * len(hits)
        for needle, bits, weight in self.needles:
            for at, place in enumerate(map(str.find, texts, repeat(needle))):
                if place >= 0 and (new := bits & ~matched[at]):
                    times, share = texts[at].count(needle, place), weight * self.shares[new]
                    matched[at] |= new
                    bm25[at] += share * times * (1 + _SATURATION) / (times + dampings[at])
                    opening[at] += share * _OPENING_CHARS / (_OPENING_CHARS + place)
        for at in [at for at, length in enumerate(lengths) if length > _NOTE_LENGTH and matched[at].bit_count() > 1]:
            bm25[at] = max(bm25[at], _WINDOW_WEIGHT * self._best_window(texts[at]))
        self.texts += texts
        self.matched += matched
        self.lengths += lengths
        self.length_norm += [(1 + _SATURATION) / (1 + damping) for damping in dampings]
        self.bm25 += bm25
        self.opening += opening
        self.hits += hits
        self.similarity += (
            self.embedding.similarity([hit.vectors for hit in hits]) if self.embedding else [0.0] * len(hits)
        )

    def strengths(self) -> list[float]:
        """How well each matches on its own."""
        return [words + meaning for words, meaning in zip(self.bm25, self.similarity, strict=True)]

    def term_weights(self, at: int) -> dict[str, float]:
        """The query terms that one candidate holds: 1 for the term itself, and less for a variant."""
        if len(self.needles) == len(self.bits):
            return {term: 1.0 for term, bit in self.bits.items() if bit & self.matched[at]}
        held = [(bits, weight) for needle, bits, weight in self.needles if needle in self.texts[at]]
        return {
            term: next(weight for bits, weight in held if bits & bit)
            for term, bit in self.bits.items()
            if bit & self.matched[at]
        }

    def has_all_terms_together(self, at: int) -> bool:
        """Whether one short stretch of a candidate holds all of several query terms."""
        whole = 2 ** len(self.bits) - 1
        return self.matched[at] == whole and self._best_window(self.texts[at]) == self.shares[whole]

    def matches_only_by_initials(self, at: int) -> bool:
        held = (needle for needle, _, _ in self.needles if needle in self.texts[at])
        return bool(self._initials) and self._initials.issuperset(held)

    def _best_window(self, text: str) -> float:
        """The greatest share of the query that one short stretch of a text holds, if that is over one term."""
        found = sorted((at, bits) for needle, bits, _ in self.needles for at in _occurrences(needle, text))
        best = 0.0
        for first, (start, held) in enumerate(found):
            for at, bits in islice(found, first + 1, None):
                if at > start + _WINDOW_CHARS:
                    break
                held |= bits
            if held & (held - 1):
                best = max(best, self.shares[held])
        return best

    # Read the rest only after the last `add`.

    @cached_property
    def centered(self) -> list[float]:
        """Its similarity after mean-centering over all candidates."""
        return self.embedding.centered([hit.vectors for hit in self.hits]) if self.embedding else self.similarity

    @cached_property
    def in_chat(self) -> list[bool]:
        """Whether it is a message among others, and not a note by itself or a part of a document."""
        return [bool(hit.slot & THREADED) and DOCUMENT not in hit.terms for hit in self.hits]

    @cached_property
    def scale(self) -> float:
        """A factor that raises keyword scores when even the best candidate covers little of a long query.

        With an embedding, words that no memory holds lower it: the query is then likely to be a paraphrase.
        """
        found: float = self.found_share**1.5 if self.embedding else 1
        return found / sqrt(max(self.bm25, default=0) or 1)


def _occurrences(needle: str, text: str) -> Iterator[int]:
    at = -1
    for _ in range(_MOST_OCCURRENCES):
        if (at := text.find(needle, at + 1)) < 0:
            return
        yield at
