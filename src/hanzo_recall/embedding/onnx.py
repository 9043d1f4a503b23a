"""The default embedder: a local model on ONNX Runtime."""

import os

# ONNX Runtime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from hanzo_recall.embedding import hub
from hanzo_recall.embedding.model_folder import (
    DEFAULT_MODEL,
    TOKENIZER,
    ModelFolder,
    file_for,
    find_weights,
    missing_files,
)
from hanzo_recall.embedding.protocol import Downloading, Embedder, EmbeddingError
from hanzo_recall.model.labels import digest

_POOLINGS: dict[str, Callable[[Any], Any]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "max": lambda tokens: tokens.max(axis=0),
    "cls": lambda tokens: tokens[0],
    "last": lambda tokens: tokens[-1],
}
_INPUTS: dict[str, Callable[[Any], Any]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.arange(ids.size, dtype=np.int64)[None],
}
# Shorter work runs on the event loop, since handing it to a thread would add about a millisecond.
_INLINE_SECONDS = 0.015


class OnnxEmbedder(Embedder):
    """`model` is a Hugging Face name, or the absolute path of a folder."""

    knows_its_weights = True

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        file: str | None = None,
        pooling: str | None = None,
        window: int | None = None,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        threads: int = 1,
    ) -> None:
        self.name = model
        self._file, self._pooling, self._window, self._threads = file_for(model, file), pooling, window, threads
        self._prefixes = query_prefix, document_prefix
        self._seconds_per_char = 1.0

    async def start(self, downloading: Downloading) -> str:
        if Path(self.name).is_absolute():
            folder = ModelFolder(Path(self.name))
        else:
            folder = hub.cached(self.name, self._file) or await hub.download(self.name, self._file, downloading)
        return await asyncio.to_thread(self._load, folder)

    async def embed(self, texts: Sequence[str], *, query: bool) -> list[Any]:
        prefix = self._query_prefix if query else self._document_prefix
        size = sum(len(text) + 20 for text in texts)

        def work() -> list[Any]:
            began = time.thread_time()
            # One at a time: a quantized model's output depends on the whole batch, and a CPU gains nothing from one.
            rows = [self._vector(prefix, text) for text in texts]
            self._seconds_per_char = (time.thread_time() - began) / size
            return rows

        return work() if size * self._seconds_per_char < _INLINE_SECONDS else await asyncio.to_thread(work)

    def _load(self, folder: ModelFolder) -> str:
        if not (weights := find_weights(folder, self._file)):
            raise missing_files(self.name, self._file)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        # Texts differ in length, so a memory allocation plan is never reused.
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        # Both release the GIL, so they load side by side.
        with ThreadPoolExecutor(1) as pool:
            tokenizer = pool.submit(lambda: Tokenizer.from_file(folder.path / TOKENIZER).compile())
            self._session = onnxruntime.InferenceSession(folder.path / weights, options, ["CPUExecutionProvider"])
        self._tokenizer = tokenizer.result()
        self._inputs = [each.name for each in self._session.get_inputs()]
        if unknown := [name for name in self._inputs if name not in _INPUTS]:
            raise EmbeddingError(f"{self.name} takes the input {unknown[0]}. Use an export for feature extraction.")
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs and not self._pooling else outputs[0]

        query, document = self._prefixes
        self._query_prefix = folder.prefix("query") if query is None else query
        self._document_prefix = folder.prefix("document", "passage") if document is None else document
        pooling = self._pooling or folder.pooling()
        self._pool = _POOLINGS[pooling]
        self._tokens = self._window or folder.window()
        return digest(*folder.checksums(weights), self._output, pooling, str(self._tokens), self._document_prefix)

    def _vector(self, prefix: str, text: str) -> Any:
        # Text such as [SEP] in a memory is tokenized as ordinary text.
        encoding = self._tokenizer.encode(prefix + text, encode_special_tokens=True, padding=None, truncation=None)
        if len(encoding) > self._tokens and len(text) > 1:
            middle = text.find(" ", len(text) // 2, len(text) * 3 // 4) + 1 or len(text) // 2
            return (self._vector(prefix, text[:middle]) + self._vector(prefix, text[middle:])) / 2
        ids = np.array([encoding.ids or [0]], dtype=np.int64)
        [[output]] = self._session.run([self._output], {name: _INPUTS[name](ids) for name in self._inputs})
        return self._pool(output) if output.ndim == 2 else output
