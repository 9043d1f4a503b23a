"""Semantic similarity between a query and memories, from their embeddings."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import log1p
from typing import TYPE_CHECKING, NamedTuple

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model.record import Vectors

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[np.float32]

# The share of the candidates' mean vector that centering subtracts.
_CENTERING = 0.6
# How much a neighbour counts in a passage, beside the memory itself.
_NEIGHBOUR = 0.5

# Unrelated texts have a cosine near 0 in one model and near 0.8 in another. These texts measure that baseline.
_QUESTIONS = ("How do I renew a passport?", "Why is the build slow?", "Who won the chess final?")
_STATEMENTS = ("The soup needs more salt.", "Her violin was made in 1920.", "Glaciers carve deep valleys.")
_baselines: dict[str, float] = {}

# The share of a frequent word's direction that is taken out of a query.
_PLAYED_DOWN = 0.5
# By model and words. A store has few frequent words, so this spares nearly every second call of the model.
_word_vectors: dict[tuple[str, str], Vectors] = {}
_MOST_WORD_VECTORS = 1_000


class QueryEmbedding(NamedTuple):
    vectors: list[Vectors]
    """One for each phrasing. They decide what matches."""
    ranking_vectors: list[Vectors]
    """The same, or the result of `playing_down`. They decide the order."""
    baseline: float
    """The cosine of unrelated texts in this model."""

    @property
    def model(self) -> str:
        return self.vectors[0].model

    def of_memory(self, vectors: bytes | None) -> "QueryEmbedding | None":
        """The first part of a memory from the same model, as a query."""
        first = [self.vectors[0]._replace(data=vectors[: self.vectors[0].dims])] if vectors else None
        return QueryEmbedding(first, first, self.baseline) if first else None

    def similarity(self, texts: Sequence[bytes | None]) -> list[float]:
        """For each text's vectors, how close its best part is: 0 if unrelated or unknown, and 1 if the same."""
        return self._of_best_parts(texts, self._similarity)

    def centered(self, texts: Sequence[bytes | None]) -> list[float]:
        """Like `similarity`, but what all the texts have in common, such as a person's name, counts for less."""
        return self._of_best_parts(texts, self._centered)

    def in_passages(self, texts: Sequence[bytes | None], neighbours: Iterable[Sequence[int]]) -> list[float]:
        """Like `centered`, for each text blended with others. Each list has a place for each text, or -1 for none."""
        import numpy as np

        dims = self.vectors[0].dims
        known = np.array([*map(bool, texts), False])
        parts = _rows(b"".join(map(self._best_part, filter(None, texts))), dims)
        mean = _mean(parts)
        rows = np.zeros((len(known), dims), np.float32)
        rows[known] = parts - mean
        blends = rows[:-1] + _NEIGHBOUR * sum(rows[list(places)] for places in neighbours)
        cosines = _unit(blends) @ _unit(_stacked(self.ranking_vectors) - mean).T
        values: list[float] = (cosines.max(axis=1).clip(0) * known[:-1]).tolist()
        return values

    def closest_part(self, vectors: bytes) -> int:
        return int(self._similarity(_rows(vectors, self.vectors[0].dims)).argmax())

    def _best_part(self, vectors: bytes) -> bytes:
        dims = self.vectors[0].dims
        start = self.closest_part(vectors) * dims if len(vectors) > dims else 0
        return vectors[start : start + dims]

    def _of_best_parts(self, texts: Sequence[bytes | None], measure: Callable[["Array"], "Array"]) -> list[float]:
        import numpy as np

        known, dims = list(filter(None, texts)), self.vectors[0].dims
        if not known:
            return [0.0] * len(texts)
        values = measure(_rows(b"".join(known), dims))
        if len(values) > len(known):
            values = np.maximum.reduceat(
                values, list(accumulate([len(each) // dims for each in known[:-1]], initial=0))
            )
        best = iter(values.tolist())
        return [next(best) if each else 0.0 for each in texts]

    def _similarity(self, parts: "Array") -> "Array":
        return self._rescaled(parts @ _stacked(self.vectors).T)

    def _centered(self, parts: "Array") -> "Array":
        common = _CENTERING * _mean(parts)
        return self._rescaled(parts @ _stacked(self.ranking_vectors).T - (parts @ common)[:, None] + common @ common)

    def _rescaled(self, cosines: "Array") -> "Array":
        import numpy as np

        best = cosines[:, 0] if cosines.shape[1] == 1 else cosines.max(axis=1)
        # `clip` takes several times as long on so few values.
        values: Array = np.minimum(np.maximum((best - self.baseline) / (1 - self.baseline), 0), 1)
        return values


def match_threshold(count: int) -> float:
    """The least similarity that is a match. It rises with the number of memories, as chance matches do."""
    return min(0.22 + 0.014 * log1p(count), 0.35)


async def embed_query(meaning: Meaning, phrasings: Sequence[str]) -> QueryEmbedding | None:
    """None while meaning is off."""
    vectors = await meaning.of_queries(phrasings)
    return await _with_baseline(meaning, vectors) if vectors else None


async def embed_memory(meaning: Meaning, vectors: Vectors | None) -> QueryEmbedding | None:
    """A stored memory as a query, from the vectors of its record."""
    embedding = await _with_baseline(meaning, [vectors]) if vectors else None
    return embedding.of_memory(vectors.data) if vectors and embedding else None


async def _with_baseline(meaning: Meaning, vectors: list[Vectors]) -> QueryEmbedding | None:
    model = vectors[0].model
    if model not in _baselines:
        questions, statements = await meaning.of_queries(_QUESTIONS), await meaning.of_memories(_STATEMENTS)
        if not (questions and statements and questions[0].model == statements[0].model == model):
            return None
        cosine = float((_stacked(statements) @ _stacked(questions).T).mean())
        _baselines[model] = min(max(cosine, 0), 0.9)
    return QueryEmbedding(vectors, vectors, _baselines[model])


async def playing_down(embedding: QueryEmbedding, meaning: Meaning, words: str) -> QueryEmbedding:
    """The embedding with less of the direction of these words in its ranking vectors."""
    if not (vector := _word_vectors.get((embedding.model, words))):
        embedded = await meaning.of_queries([words])
        if not embedded or embedded[0].model != embedding.model:
            return embedding
        if len(_word_vectors) >= _MOST_WORD_VECTORS:
            _word_vectors.clear()
        vector = _word_vectors[embedding.model, words] = embedded[0]
    queries, direction = _stacked(embedding.vectors), _unit(_stacked([vector]))
    queries -= _PLAYED_DOWN * (queries @ direction.T) * direction
    rows = (_unit(queries) * 127).round().astype("int8")
    return embedding._replace(ranking_vectors=[vector._replace(data=row.tobytes()) for row in rows])


def _mean(rows: "Array") -> "Array":
    # Shrunk towards zero, because subtracting the true mean of a few vectors would remove most of each.
    mean: Array = rows.sum(axis=0) / (len(rows) + 20)
    return mean


def _unit(rows: "Array") -> "Array":
    import numpy as np

    unit: Array = rows / (np.einsum("ij,ij->i", rows, rows)[:, None] ** 0.5 + 1e-9)
    return unit


def _stacked(vectors: Sequence[Vectors]) -> "Array":
    return _rows(b"".join(each.data for each in vectors), vectors[0].dims)


def _rows(data: bytes, dims: int) -> "Array":
    import numpy as np

    rows = np.frombuffer(data, np.int8).reshape(-1, dims).astype(np.float32)
    rows *= 1 / 127
    return rows
