"""One attempt to start the configured embedder, and how long a caller waits for it."""

import asyncio
import logging
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from hanzo_recall.config import PluginConfig
from hanzo_recall.config.settings import expand, resolve
from hanzo_recall.embedding import parts
from hanzo_recall.embedding.protocol import EMBEDDERS, Embedder
from hanzo_recall.errors import MissingDependency, RecallError
from hanzo_recall.model.labels import digest
from hanzo_recall.plugins import catalog, installing

if TYPE_CHECKING:
    from hanzo_recall.embedding.encoder import Encoder

log = logging.getLogger(__name__)

EXTRA = "memory"

# How long after the start a call still waits: for a model on disk, for the hub's answer, and for its data.
LOAD_SECONDS = 8.0
CONNECT_SECONDS = 4.0
ARRIVAL_SECONDS = 30.0


def installed(plugin: str) -> bool:
    """Whether the packages are there. It imports none."""
    installing.refresh()
    local = ("onnxruntime", "tokenizers", "huggingface_hub") if plugin == "onnx" else ()
    return all(map(find_spec, (*local, "simsimd", "numpy")))


class Loading:
    """It starts at once. `awaits_download` is for callers that have no background to leave a download to."""

    def __init__(self, config: PluginConfig, *, awaits_download: bool) -> None:
        self.encoder: Encoder | None = None
        self.state = "loading"
        self.reason = "The model is still loading."
        self.failed_at: float | None = None
        self._config = config
        self._embedder: Embedder | None = None
        self._awaits_download = awaits_download
        self._began = time.monotonic()
        self._patience = LOAD_SECONDS
        self._task = asyncio.create_task(self._start())

    async def wait(self, *, to_the_end: bool = False) -> None:
        while not self._task.done() and (to_the_end or time.monotonic() < self._began + self._patience):
            await asyncio.wait([self._task], timeout=0.05)

    def fail(self, error: Exception) -> None:
        if self.failed_at is None:
            self.encoder, self.state, self.failed_at = None, "failed", time.monotonic()
            unexpected = f"The embedder failed ({error!r:.300}). Check the `embedding` settings and the model's files."
            self.reason = str(error) if isinstance(error, RecallError) else unexpected
            log.info("Search by meaning is off: %s", self.reason)

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        if self._embedder:
            try:
                await self._embedder.close()
            except Exception:
                log.exception("The embedder failed to close")

    async def _start(self) -> None:
        try:
            self._embedder = await asyncio.to_thread(self._build)
            from hanzo_recall.embedding.encoder import Encoder

            identity = await self._embedder.start(self._downloading)
            model = digest(self._config.embedding.plugin, identity, str(parts.VERSION))
            self.encoder, self.state = Encoder(self._embedder, model), "on"
        except Exception as error:  # noqa: BLE001 (An embedder is anyone's code.)
            self.fail(error)

    def _build(self) -> Embedder:
        config, plugin = self._config, self._config.embedding.plugin
        if not installed(plugin):
            raise MissingDependency(f"It needs the `{EXTRA}` extra. {installing.hint(EXTRA)}")
        import_module("hanzo_recall.embedding.encoder")  # Here, off the event loop.
        place = config.place("embedding")
        arguments = expand(config.embedding.arguments(), place)
        if plugin == "onnx" and (model := arguments.get("model")):
            folder = resolve(model, config.origin.fields.get("embedding.model"), f"{place}.model")
            if model.startswith((".", "~")) or Path(folder).is_dir():
                arguments["model"] = folder
        embedder: Embedder = catalog.build(catalog.load(plugin, EMBEDDERS, EXTRA), arguments, place)
        return embedder

    def _downloading(self, arriving: bool) -> None:
        self.state, self.reason = "downloading", "The model is being downloaded."
        if not self._awaits_download:
            self._patience = 0
        elif self._patience != ARRIVAL_SECONDS:
            self._patience = ARRIVAL_SECONDS if arriving else CONNECT_SECONDS
