"""How sure it is that a memory is relevant, whatever else was found."""

from collections.abc import Callable
from math import sqrt

from hanzo_recall.recall.closeness import FLOOR
from hanzo_recall.recall.pool import Pool

# A memory can cover a question, but no more than a topic of a long prompt.
_TOPIC_WORDS = 3
_SAME_MEANING = 0.75


class Confidence:
    """The share of the query's rarity that the memory itself holds, or its closeness in meaning if that says more."""

    def __init__(self, pool: Pool, rarity: Callable[[str], float]) -> None:
        self._pool = pool
        self._phrasings = []
        topic = _TOPIC_WORDS * rarity("")
        for terms in filter(None, pool.query.phrasings):
            rarities = {term: rarity(term) for term in terms}
            whole = sum(rarities.values())
            needed = min(whole, sqrt(whole * topic))
            self._phrasings.append(
                [(bit, rarities[term] / needed) for term, bit in pool.bits.items() if term in rarities]
            )

    def __call__(self, at: int) -> float:
        pool, held = self._pool, self._pool.held[at]
        words = max((sum([share for bit, share in terms if bit & held]) for terms in self._phrasings), default=0)
        words *= pool.density[at]
        return min(max(words, (pool.closeness[at] - FLOOR) / (_SAME_MEANING - FLOOR)), 1.0)
