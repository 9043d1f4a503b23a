"""Where in a long memory the match lies."""

from hanzo_recall.embedding import parts
from hanzo_recall.model.terms import terms_of
from hanzo_recall.recall.pool import Pool

# A reply never cuts a shorter one by much.
_LONG = 450
_LIKELY = 4


def focus_of(content: str, pool: Pool, at: int) -> int:
    """The offset of the passage that best matches, in the content of the candidate `at`."""
    if len(content) < _LONG:
        return 0
    starts = parts.starts(content)
    passages = [content[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    needles = {f" {term} ": bit for term, bit in pool.bits.items() if bit & pool.held[at]}

    def share(text: str) -> float:
        terms = f" {terms_of(text)} "
        return pool.shares[sum(bit for needle, bit in needles.items() if needle in terms)]

    def guess(place: int) -> float:
        text = passages[place].lower()
        return pool.shares[sum([bit for root, bit in roots if root in text])]

    values = [0.0] * len(passages)
    if needles and len(passages) > 1:
        # Making terms is slow, so the passages that look likely are tried first, and the rest only if those fail.
        roots = [(needle[1 : max(len(needle) - 2, 4)].rstrip(), bit) for needle, bit in needles.items()]
        for tried, place in enumerate(sorted(range(len(passages)), key=guess, reverse=True)):
            if tried >= _LIKELY and any(values):
                break
            values[place] = share(passages[place])
    if pool.sense and (vectors := pool.hits[at].vectors) and pool.closeness[at] >= pool.floor:
        values[min(pool.sense.closest_part(vectors), len(values) - 1)] += pool.closeness[at]
    best = values.index(max(values))
    # Within the passage, the rarest word of the query.
    word = max(dict.fromkeys(passages[best].split()), key=share, default="")
    return starts[best] + (passages[best].find(word) if share(word) else 0)
