"""What a model's own files say about how to run it."""

import hashlib
import json
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

from hanzo_recall.embedding.protocol import EmbeddingError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")

_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
_WINDOWS = {
    "sentence_bert_config.json": "max_seq_length",
    "tokenizer_config.json": "model_max_length",
    "config.json": "max_position_embeddings",
}
CONFIG_FILES = (TOKENIZER, _POOLING, _PROMPTS, *_WINDOWS)

_MODES = {"cls": "cls", "cls_token": "cls", "lasttoken": "last", "max": "max", "max_tokens": "max"}


def file_for(model: str, file: str | None) -> str | None:
    """The default model is its quantized file, even if another program has put the larger one in the shared cache."""
    return file or (WEIGHTS[0] if model == DEFAULT_MODEL else None)


def find_weights(names: Container[str], file: str | None) -> str | None:
    """The ONNX file to run, if these files make a whole model."""
    found = (name for name in ((file,) if file else WEIGHTS) if name in names)
    return next(found, None) if TOKENIZER in names else None


def missing_files(model: str, file: str | None) -> EmbeddingError:
    return EmbeddingError(
        f"{model} must hold {TOKENIZER} and {file or ' or '.join(WEIGHTS)}."
        " Set embedding.model to an ONNX export, or embedding.file to the name of its weights."
    )


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __contains__(self, name: object) -> bool:
        return (self.path / str(name)).is_file()

    def pooling(self) -> str:
        modes = self._json(_POOLING)
        chosen = [key.removeprefix("pooling_mode_") for key, on in modes.items() if on is True]
        return next((_MODES[each] for each in (str(modes.get("pooling_mode")), *chosen) if each in _MODES), "mean")

    def prefix(self, *names: str) -> str:
        prompts = self._json(_PROMPTS).get("prompts") or {}
        return next((str(prompts[name]) for name in names if prompts.get(name)), "")

    def window(self) -> int:
        """The most tokens that the model takes at once, capped at 512 since no part of a text is longer."""
        return min(512, *(int(self._json(name).get(key) or 512) for name, key in _WINDOWS.items()))

    def checksums(self, weights: str) -> list[str]:
        """The checksums of the tokenizer, the ONNX file and its external data files."""
        main = self.path / weights
        beside = sorted(each for each in main.parent.iterdir() if each.name.startswith(main.name))
        return [_checksum(each) for each in (self.path / TOKENIZER, *beside)]

    def _json(self, name: str) -> dict[str, Any]:
        return dict(json.loads((self.path / name).read_bytes())) if name in self else {}


def _checksum(file: Path) -> str:
    # The Hugging Face cache links a large file to a blob that is named by its SHA-256.
    if file.is_symlink() and re.fullmatch(r"[0-9a-f]{64}", blob := file.readlink().name):
        return blob
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
