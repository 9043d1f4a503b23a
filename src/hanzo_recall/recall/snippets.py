"""Choosing the snippet of a long memory that a reply shows."""

from functools import reduce
from operator import or_

from hanzo_recall.embedding import parts
from hanzo_recall.model.terms import terms_of
from hanzo_recall.recall.candidates import Candidates

# Shorter memories are shown whole, or nearly.
_LONG = 450
_LIKELY = 4


def snippet_start(content: str, candidates: Candidates, at: int) -> int:
    """The offset of the passage that best matches, in the content of the candidate `at`."""
    if len(content) < _LONG:
        return 0
    passages = parts.split(content)
    needles = {needle: bits for needle, bits, _ in candidates.needles if needle in candidates.texts[at]}

    def share(text: str) -> float:
        terms = f" {terms_of(text)} "
        return candidates.shares[reduce(or_, [bit for needle, bit in needles.items() if needle in terms], 0)]

    def guess(place: int) -> float:
        text = passages[place].lower()
        return candidates.shares[reduce(or_, [bit for root, bit in roots if root in text], 0)]

    values = [0.0] * len(passages)
    if needles and len(passages) > 1:
        # Tokenizing is slow. Order the passages by a substring test, and stop early once one has matched.
        roots = [(needle[1 : max(len(needle) - 2, 4)].rstrip(), bit) for needle, bit in needles.items()]
        for tried, place in enumerate(sorted(range(len(passages)), key=guess, reverse=True)):
            if tried >= _LIKELY and any(values):
                break
            values[place] = share(passages[place])
    if (
        candidates.embedding
        and (vectors := candidates.hits[at].vectors)
        and candidates.similarity[at] >= candidates.threshold
    ):
        values[min(candidates.embedding.closest_part(vectors), len(values) - 1)] += candidates.similarity[at]
    best = values.index(max(values))
    # Start at the rarest query word in that passage.
    word = max(dict.fromkeys(passages[best].split()), key=share, default="")
    return sum(map(len, passages[:best])) + (passages[best].find(word) if share(word) else 0)
