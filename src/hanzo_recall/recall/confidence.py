"""Confidence that a memory is relevant, on a scale that does not depend on the other results."""

from collections.abc import Callable, Iterable

from hanzo_recall.recall.candidates import Candidates
from hanzo_recall.recall.similar import content_terms

# A long prompt can share fewer terms than this with a memory by chance.
_TOPIC_WORDS = 4
_SAME_MEANING = 0.85


class Confidence:
    """The greatest of: the share of the query in the memory, the share of the memory in the query, and similarity."""

    def __init__(self, candidates: Candidates, idf: Callable[[str], float]) -> None:
        self._candidates = candidates
        self._rarest = idf("")
        self._phrasings = [{term: idf(term) for term in terms} for terms in candidates.query.phrasings if terms]

    def __call__(self, at: int) -> float:
        candidates = self._candidates
        matched = [term for term, bit in candidates.bits.items() if bit & candidates.matched[at]]
        # Half of the words are often there by chance, so the curve is steeper than a share.
        words: float = max(self._shares(matched, at), default=0.0) ** 1.5 * min(candidates.length_norm[at] * 1.5, 1)
        return min(
            max(words, (candidates.similarity[at] - candidates.threshold) / (_SAME_MEANING - candidates.threshold)), 1.0
        )

    def _shares(self, matched: list[str], at: int) -> Iterable[float]:
        for idfs in self._phrasings:
            shared, whole = sum([idfs.get(term, 0) for term in matched]), sum(idfs.values())
            yield shared / whole
            if whole > _TOPIC_WORDS * self._rarest:
                yield shared / (self._rarest * max(len(content_terms(self._candidates.hits[at].terms)), _TOPIC_WORDS))
