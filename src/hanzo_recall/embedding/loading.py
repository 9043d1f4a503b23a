"""Starting the configured embedder, again after a failure, and how long a caller waits for that."""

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
from hanzo_recall.embedding.protocol import EMBEDDERS, Embedder, explain
from hanzo_recall.errors import MissingDependency
from hanzo_recall.model.labels import digest
from hanzo_recall.plugins import catalog, installing
from hanzo_recall.routing.router import Router
from hanzo_recall.routing.tasks import cancel, spawn

if TYPE_CHECKING:
    from hanzo_recall.embedding.encoder import Encoder

log = logging.getLogger(__name__)

EXTRA = "memory"

ANSWER_SECONDS = 5.0
"""How long a call waits for an embedder to start, or for the vector of a short text."""
IMPORT_SECONDS = 15.0
AGAIN_SECONDS = 0.3
"""The whole wait after a failure, so that an outage slows down one call and not each."""
RETRY_SECONDS = (1.0, 2.0, 5.0, 15.0, 30.0)
_SEARCH_SECONDS = 0.5


class Loader:
    """Keeps an attempt that fits `router.config.embedding`."""

    def __init__(self, router: Router) -> None:
        self.serving = False
        """A server's calls do not wait for a download."""
        self._router = router
        self._attempt: Attempt | None = None
        self._next_search = 0.0

    async def current(self, *, idle: bool = False) -> "Attempt | None":
        """None if meaning is simply not in use. An `idle` server stops trying after a few failures."""
        last, settings = self._attempt, self._router.config.embedding
        same = last is not None and (last.settings is settings or last.settings == settings)
        if last and same and not last.is_due(idle=idle):
            return last
        wanted = settings.enabled and (same or bool(settings.embedder or settings.arguments()) or self._found())
        self._attempt = Attempt(self._router, last if same else None, serving=self.serving) if wanted else None
        if last:
            await last.close()
        return self._attempt

    async def close(self) -> None:
        last, self._attempt, self.serving = self._attempt, None, False
        if last:
            await last.close()

    def _found(self) -> bool:
        """One who set up an embedder is told what is missing, but a plain install only looks now and then."""
        if time.monotonic() < self._next_search:
            return False
        if not (found := installed("onnx")):
            self._next_search = time.monotonic() + _SEARCH_SECONDS
        return found


class Attempt:
    """It starts at once. Until it has an `encoder`, `state` and `reason` say why not."""

    def __init__(self, router: Router, failed: "Attempt | None", *, serving: bool) -> None:
        self.settings = router.config.embedding
        self.seconds = self.settings.timeout or ANSWER_SECONDS
        self.encoder: Encoder | None = None
        self.state: str = failed.state if failed else "loading"
        self.reason: str = failed.reason if failed else "The model is still loading."
        self.failures: int = failed.failures if failed else 0
        self._serving = serving
        self._embedder: Embedder | None = None
        self._failed_at: float | None = None
        self._began = time.monotonic()
        self._patience = AGAIN_SECONDS if failed else IMPORT_SECONDS
        self._task = spawn(self._start(router, router.config))

    async def wait(self, *, to_the_end: bool = False) -> None:
        while not self._task.done() and (to_the_end or time.monotonic() < self._began + self._patience):
            await asyncio.wait([self._task], timeout=0.05)

    def fail(self, error: Exception) -> None:
        if self._failed_at is None:
            self.encoder, self.state, self.reason = None, "failed", explain(error)
            self._failed_at, self.failures = time.monotonic(), self.failures + 1
            log.info("Search by meaning is off: %s", self.reason)

    def is_due(self, *, idle: bool) -> bool:
        """Whether it failed long enough ago to be tried again."""
        if self._failed_at is None or (idle and self.failures > len(RETRY_SECONDS)):
            return False
        return time.monotonic() > self._failed_at + RETRY_SECONDS[: max(self.failures, 1)][-1]

    async def close(self) -> None:
        self.encoder = None
        await cancel(self._task)
        if self._embedder:
            try:
                await self._embedder.close()
            except Exception:
                log.exception("The embedder failed to close")

    async def _start(self, router: Router, config: PluginConfig) -> None:
        try:
            self._embedder = embedder = await asyncio.to_thread(_build, config)
            from hanzo_recall.embedding.encoder import Encoder

            if not self.failures:
                self._patience = time.monotonic() - self._began + self.seconds
            identity = await embedder.start(self._downloading)
            encoder = Encoder(embedder, digest(self.settings.plugin, identity, str(parts.VERSION)))
            if not embedder.knows_its_weights:
                await router.start()
                await encoder.identify(router.store)
            self.encoder, self.state = encoder, "on"
        except Exception as error:  # noqa: BLE001 (An embedder is anyone's code.)
            self.fail(error)

    def _downloading(self, seconds: float, reason: str) -> None:
        self.state, self.reason = "downloading", reason
        self._patience = 0 if self._serving else seconds


def installed(plugin: str) -> bool:
    """Whether the packages are there. It imports none."""
    installing.refresh()
    local = ("onnxruntime", "tokenizers", "huggingface_hub") if plugin == "onnx" else ()
    return all(map(find_spec, (*local, "simsimd", "numpy")))


def _build(config: PluginConfig) -> Embedder:
    """It runs in a thread, with the slow imports."""
    plugin, place = config.embedding.plugin, config.place("embedding")
    if not installed(plugin):
        raise MissingDependency(f"It needs the `{EXTRA}` extra. {installing.hint(EXTRA)}")
    import_module("hanzo_recall.embedding.encoder")
    arguments = expand(config.embedding.arguments(), place)
    if plugin == "onnx" and (model := arguments.get("model")):
        folder = resolve(model, config.origin.fields.get("embedding.model"), f"{place}.model")
        if model.startswith((".", "~")) or Path(folder).is_dir():
            arguments["model"] = folder
    embedder: Embedder = catalog.build(catalog.load(plugin, EMBEDDERS, EXTRA), arguments, place)
    return embedder
