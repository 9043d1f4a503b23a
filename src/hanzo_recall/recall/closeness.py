"""How close in meaning memories are to a query."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model.record import Vectors

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

FLOOR = 0.25
"""A memory that is less close than this does not match by meaning."""

# Unrelated texts have a cosine near 0 in one model and near 0.8 in another. These find out where.
_QUESTIONS = ("How do I renew a passport?", "Why is the build slow?", "Who won the chess final?")
_STATEMENTS = ("The soup needs more salt.", "Her violin was made in 1920.", "Glaciers carve deep valleys.")
_unrelated: dict[str, float] = {}


class Sense(NamedTuple):
    """The meaning of a query."""

    vectors: list[Vectors]
    """One for each phrasing."""
    unrelated: float

    @property
    def model(self) -> str:
        return self.vectors[0].model

    def closeness(self, texts: Sequence[bytes | None]) -> list[float]:
        """For each text's vectors, how close its best part is: 0 if unrelated or unknown, and 1 if the same."""
        import numpy as np

        known = list(filter(None, texts))
        if not known:
            return [0.0] * len(texts)
        starts = list(accumulate((len(each) // self.vectors[0].dims for each in known[:-1]), initial=0))
        best = iter(np.maximum.reduceat(self._parts(b"".join(known)), starts).tolist())
        return [next(best) if each else 0.0 for each in texts]

    def closest_part(self, vectors: bytes) -> int:
        return int(self._parts(vectors).argmax())

    def _parts(self, vectors: bytes) -> "NDArray[np.float32]":
        cosines = _cosines(vectors, self.vectors).max(axis=1)
        closeness: NDArray[np.float32] = ((cosines - self.unrelated) / (1 - self.unrelated)).clip(0, 1)
        return closeness


async def sense_of(meaning: Meaning, phrasings: Sequence[str]) -> Sense | None:
    """None while meaning is off."""
    if not (vectors := await meaning.of_queries(phrasings)):
        return None
    model = vectors[0].model
    if model not in _unrelated:
        questions, statements = await meaning.of_queries(_QUESTIONS), await meaning.of_memories(_STATEMENTS)
        if not (questions and statements and questions[0].model == statements[0].model == model):
            return None
        cosine = float(_cosines(b"".join(each.data for each in statements), questions).mean())
        _unrelated[model] = min(max(cosine, 0), 0.9)
    return Sense(vectors, _unrelated[model])


def _cosines(parts: bytes, queries: Sequence[Vectors]) -> "NDArray[np.float32]":
    import numpy as np

    def matrix(data: bytes) -> "NDArray[np.float32]":
        return np.frombuffer(data, np.int8).reshape(-1, queries[0].dims).astype(np.float32)

    return matrix(parts) @ (matrix(b"".join(each.data for each in queries)).T / np.float32(127**2))
