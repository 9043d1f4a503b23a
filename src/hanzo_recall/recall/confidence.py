"""How sure it is that a memory is relevant, whatever else was found."""

from collections.abc import Callable, Iterable

from hanzo_recall.recall.pool import Pool
from hanzo_recall.recall.similar import substance

# Fewer words than this turn up in a long prompt by chance.
_TOPIC_WORDS = 4
_SAME_MEANING = 0.85


class Confidence:
    """The best of three: how much of a phrasing the memory holds, how much of it the query holds, and its closeness."""

    def __init__(self, pool: Pool, rarity: Callable[[str], float]) -> None:
        self._pool = pool
        self._rarest = rarity("")
        self._phrasings = [{term: rarity(term) for term in terms} for terms in pool.query.phrasings if terms]

    def __call__(self, at: int) -> float:
        pool = self._pool
        held = [term for term, bit in pool.bits.items() if bit & pool.held[at]]
        # Half of the words are often there by chance, so the curve is steeper than a share.
        words: float = max(self._shares(held, at), default=0.0) ** 1.5 * min(pool.density[at] * 1.5, 1)
        return min(max(words, (pool.closeness[at] - pool.floor) / (_SAME_MEANING - pool.floor)), 1.0)

    def _shares(self, held: list[str], at: int) -> Iterable[float]:
        for rarities in self._phrasings:
            shared, whole = sum([rarities.get(term, 0) for term in held]), sum(rarities.values())
            yield shared / whole
            if whole > _TOPIC_WORDS * self._rarest:
                yield shared / (self._rarest * max(len(substance(self._pool.hits[at].terms)), _TOPIC_WORDS))
