"""Turning texts into the unit-length, 8-bit vectors that stores hold."""

import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from hanzo_recall.embedding import parts
from hanzo_recall.embedding.protocol import Embedder, EmbeddingError, Rejected, explain
from hanzo_recall.model.labels import digest
from hanzo_recall.model.record import Vectors
from hanzo_recall.plugins.protocol import Store

RECHECK_SECONDS = 30.0

_PROBE = "On Tuesday the old ferry left early, so we fixed the parser and ate 12 plums."
_PROBE_ENTRIES = "shared/embedding-probe/"
_SAME_MODEL_COSINE = 0.98

Rows = NDArray[np.float32]


class Encoder:
    """Wraps a started embedder. Any failure of it is raised as an `EmbeddingError`."""

    def __init__(self, embedder: Embedder, model: str) -> None:
        self.name = embedder.name
        self.model = model
        self._embedder = embedder
        self._probe: bytes | None = None
        self._probed_at = 0.0

    async def identify(self, store: Store) -> None:
        """Give this model an id of its own if another had its name. The vector of a fixed probe text tells."""
        self._probe = probe = await self._embed_probe()
        while True:
            known = await store.state(_PROBE_ENTRIES + self.model)
            if same := sorted(key for key, entry in known.items() if _same_model(b64decode(entry), probe)):
                self.model = same[0].removeprefix(_PROBE_ENTRIES)
                return
            suffix = digest(probe.hex()) if known else ""
            await store.swap_state(_PROBE_ENTRIES + self.model + suffix, None, b64encode(probe).decode())

    async def encode(self, texts: Sequence[str], *, query: bool) -> list[Vectors]:
        """A memory gets a vector for each of its parts, and a query the mean of those."""
        if not texts:
            return []
        split = [parts.split(text) for text in texts]
        try:
            rows = await self._rows([part for each in split for part in each], query)
        except Rejected:
            await self._check_model()  # If it rejects the probe too, the embedder is at fault and not the text.
            raise
        dims = rows.shape[1]
        if self._probe and (dims != len(self._probe) or time.monotonic() > self._probed_at + RECHECK_SECONDS):
            await self._check_model()
        groups = [rows[start:end] for start, end in pairwise([0, *accumulate(map(len, split))])]
        if query:
            groups = [_normalized(group.mean(axis=0, keepdims=True)) if len(group) > 1 else group for group in groups]
        return [Vectors(self.model, dims, _quantized(group)) for group in groups]

    async def _check_model(self) -> None:
        if self._probe and not _same_model(self._probe, await self._embed_probe()):
            raise EmbeddingError(f"{self.name} is now another model. Memories will be embedded again with it.")

    async def _embed_probe(self) -> bytes:
        try:
            probe = _quantized(await self._rows([_PROBE], query=False))
        except Rejected as error:
            raise EmbeddingError(str(error)) from error
        self._probed_at = time.monotonic()
        return probe

    async def _rows(self, texts: Sequence[str], query: bool) -> Rows:
        try:
            rows = np.asarray(await self._embedder.embed(texts, query=query), dtype=np.float32)
        except EmbeddingError:
            raise
        except Exception as error:  # An embedder is anyone's code.
            raise EmbeddingError(explain(error)) from error
        if rows.ndim != 2 or len(rows) != len(texts) or not np.isfinite(rows).all() or not rows.any(axis=1).all():
            raise Rejected(f"{self.name} did not give one vector of numbers for each text. Check the model.")
        return _normalized(rows)


def _normalized(rows: Rows) -> Rows:
    unit: Rows = rows / np.maximum(np.sqrt((rows * rows).sum(axis=1, keepdims=True)), 1e-12)
    return unit


def _quantized(rows: Rows) -> bytes:
    return np.rint(rows * 127).astype(np.int8).tobytes()


def _same_model(one: bytes, other: bytes) -> bool:
    if len(one) != len(other):
        return False
    a, b = _normalized(np.frombuffer(one + other, np.int8).reshape(2, -1).astype(np.float32))
    return bool(a @ b > _SAME_MODEL_COSINE)
