"""Confidence that a memory is relevant, on a scale that does not depend on the other results."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from math import isclose

from hanzo_recall.model import times
from hanzo_recall.recall.candidates import Candidates
from hanzo_recall.recall.corrections import content_terms

CLEAR = 0.5
"""From this confidence, a memory is clearly relevant."""
WEAK = 0.25
"""Below this confidence, a match is likely to be chance."""

# A long prompt can share fewer terms than this with a memory by chance.
_TOPIC_WORDS = 4
_SAME_MEANING = 0.85
# "School term start" spells "sts", so a match by initials is weak unless another word or the meaning bears it out.
_BY_INITIALS = 0.2


class Confidence:
    """The greatest of: the share of the query in the memory, the share of the memory in the query, and similarity.

    A memory from the time that the query asks about gains too.
    """

    def __init__(self, candidates: Candidates, idf: Callable[[str], float]) -> None:
        self._candidates, self._rarest = candidates, idf("")
        weights = candidates.query.weights
        self._phrasings = [
            {term: idf(term) * weights[term] for term in terms} for terms in candidates.query.phrasings if terms
        ]
        self._known: dict[int, float] = {}

    def __call__(self, at: int) -> float:
        if at not in self._known:
            self._known[at] = self._of(at)
        return self._known[at]

    def _of(self, at: int) -> float:
        candidates, query = self._candidates, self._candidates.query
        share = max(self._shares(candidates.term_weights(at), at), default=0.0)
        # Half of the words are often there by chance, so the curve is steeper than a share.
        words: float = share**1.5 * min(candidates.length_norm[at] * 1.5, 1)
        if candidates.matches_only_by_initials(at):
            words = min(words, _BY_INITIALS)
        meaning = (candidates.similarity[at] - candidates.threshold) / (_SAME_MEANING - candidates.threshold)
        value = min(max(words, meaning), 1.0)
        if query.latest or (query.days and times.local_day(candidates.hits[at].created_at) in query.days):
            return value + (1 - value) * CLEAR / max(len(query.weights) - 1, 1)
        # A query of stop words alone is about nothing, unless a memory quotes it.
        if not self._phrasings and any(f" {terms} " in candidates.texts[at] for terms in query.verbatim):
            return max(value, WEAK)
        # A long text holds many words by chance, but seldom a whole query in one sentence.
        if value < WEAK and isclose(share, 1) and candidates.has_all_terms_together(at):
            return WEAK
        # The note of a fix quotes only a little of a long error.
        if value < WEAK and query.is_pasted and self._quotes_message(at):
            return WEAK
        return value

    def _quotes_message(self, at: int) -> bool:
        """Whether the memory has three of the message's terms in a row, or two pairs of them."""
        pairs = {pair for terms in self._candidates.query.phrasings for pair in pairwise(terms)}
        return len(pairs.intersection(pairwise(content_terms(self._candidates.hits[at].terms)))) > 1

    def _shares(self, held: dict[str, float], at: int) -> Iterable[float]:
        for idfs in self._phrasings:
            shared, whole = sum([idfs.get(term, 0) * weight for term, weight in held.items()]), sum(idfs.values())
            yield shared / whole
            if whole > _TOPIC_WORDS * self._rarest:
                own = len(content_terms(self._candidates.hits[at].terms))
                yield shared / (self._rarest * max(own, _TOPIC_WORDS))
