"""A started embedder, giving vectors in the form that stores hold."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from hanzo_recall.embedding import parts
from hanzo_recall.embedding.protocol import Embedder, EmbeddingError
from hanzo_recall.model.record import Vectors


class Encoder:
    def __init__(self, embedder: Embedder, model: str) -> None:
        self.name = embedder.name
        self.model = model
        self._embedder = embedder
        self._dims = 0

    async def encode(self, texts: Sequence[str], *, query: bool) -> list[Vectors]:
        """A memory gets a vector for each of its parts, and a query the mean of those."""
        if not texts:
            return []
        split = [parts.split(text) for text in texts]
        rows = _unit(await self._rows([part for each in split for part in each], query))
        groups = [rows[start:end] for start, end in pairwise([0, *accumulate(map(len, split))])]
        if query:
            groups = [_unit(group.mean(axis=0, keepdims=True)) if len(group) > 1 else group for group in groups]
        return [Vectors(self.model, self._dims, np.rint(group * 127).astype(np.int8).tobytes()) for group in groups]

    async def _rows(self, texts: Sequence[str], query: bool) -> NDArray[np.float32]:
        rows = np.asarray(await self._embedder.embed(texts, query=query), dtype=np.float32)
        if rows.ndim != 2 or len(rows) != len(texts) or not rows.size or not np.isfinite(rows).all():
            raise EmbeddingError(f"{self.name} did not give one vector of numbers for each text. Check the model.")
        self._dims = self._dims or rows.shape[1]
        if rows.shape[1] != self._dims:
            raise EmbeddingError(f"{self.name} now gives vectors of another size, so it is being started again.")
        return rows


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    unit: NDArray[np.float32] = rows / np.maximum(np.sqrt((rows * rows).sum(axis=1, keepdims=True)), 1e-12)
    return unit
