"""Starting the configured embedder in the background, and retrying after a failure."""

import asyncio
import logging
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hanzo_recall.background.runner import cancel, spawn
from hanzo_recall.config import PluginConfig
from hanzo_recall.config.settings import expand, resolve
from hanzo_recall.embedding import parts
from hanzo_recall.embedding.protocol import EMBEDDERS, Embedder, explain
from hanzo_recall.errors import MissingDependency
from hanzo_recall.model.labels import digest
from hanzo_recall.plugins import catalog, installing
from hanzo_recall.routing.router import Router

if TYPE_CHECKING:
    from hanzo_recall.embedding.encoder import Encoder

log = logging.getLogger(__name__)

EXTRA = "memory"

ANSWER_SECONDS = 5.0
"""How long a call waits for an embedder to start, or for the vector of a short text."""
IMPORT_SECONDS = 15.0
RETRY_WAIT_SECONDS = 0.3
"""How long calls wait for a retry. It is short, so that an outage does not slow down every call."""
RETRY_SECONDS = (1.0, 2.0, 5.0, 15.0, 30.0)
_INSTALL_CHECK_SECONDS = 0.5
_QUICK_BYTES = 50 * 2**20


class Loader:
    """Holds the latest attempt to load the embedder, and replaces it when it is due a retry or the config changes."""

    def __init__(self, router: Router) -> None:
        self.serving = False
        """A server's calls do not wait for a download."""
        self._router = router
        self._attempt: Attempt | None = None
        self._next_install_check = 0.0

    async def current(self, *, idle: bool = False) -> "Attempt | None":
        """None if search by meaning is off or not installed. An `idle` server stops retrying after a few failures."""
        last, settings = self._attempt, self._router.config.embedding
        same = last is not None and (last.settings is settings or last.settings == settings)
        if last and same and not last.is_due(idle=idle):
            return last
        wanted = settings.enabled and (same or bool(settings.embedder or settings.arguments()) or self._is_installed())
        self._attempt = Attempt(self._router, last if same else None, serving=self.serving) if wanted else None
        if last:
            await last.close()
        return self._attempt

    async def close(self) -> None:
        last, self._attempt, self.serving = self._attempt, None, False
        if last:
            await last.close()

    def _is_installed(self) -> bool:
        """Whether the extra is installed. A no is cached briefly, since every call on a plain install asks."""
        if time.monotonic() < self._next_install_check:
            return False
        if not (found := installed("onnx")):
            self._next_install_check = time.monotonic() + _INSTALL_CHECK_SECONDS
        return found


class Attempt:
    """One try at loading the embedder, begun on construction. While `encoder` is None, `reason` says why."""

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
        self._wait_seconds = RETRY_WAIT_SECONDS if failed else IMPORT_SECONDS
        self._task = spawn(self._start(router, router.config))

    async def wait(self, *, to_the_end: bool = False) -> None:
        while not self._task.done() and (to_the_end or time.monotonic() < self._began + self._wait_seconds):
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
                self._wait_seconds = time.monotonic() - self._began + self.seconds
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
        self._wait_seconds = 0 if self._serving else seconds


def installed(plugin: str) -> bool:
    """Whether the packages that this embedder needs are installed, without importing them."""
    installing.refresh()
    local = ("onnxruntime", "tokenizers", "huggingface_hub") if plugin == "onnx" else ()
    return all(map(find_spec, (*local, "simsimd", "numpy")))


def starts_quickly(config: PluginConfig) -> bool:
    """Whether the embedder is a small model on this machine, which a hook can load in time and with no request."""
    if not config.embedding.enabled or config.embedding.plugin != "onnx" or not installed("onnx"):
        return False
    from hanzo_recall.embedding import hub
    from hanzo_recall.embedding.model_folder import DEFAULT_MODEL, ModelFolder, file_for, find_weights

    arguments = _arguments(config)
    model = arguments.get("model", DEFAULT_MODEL)
    file = file_for(model, arguments.get("file"))
    folder = ModelFolder(Path(model)) if Path(model).is_absolute() else hub.cached(model, file)
    if not folder or not (weights := find_weights(folder, file)):
        return False
    # Large weights stand in a second file beside the model's.
    path = folder.path / weights
    return sum(each.stat().st_size for each in path.parent.glob(f"{path.name}*")) <= _QUICK_BYTES


def _build(config: PluginConfig) -> Embedder:
    """Import and construct the embedder. This is slow, so it runs in a thread."""
    plugin, place = config.embedding.plugin, config.place("embedding")
    if not installed(plugin):
        raise MissingDependency(f"It needs the `{EXTRA}` extra. {installing.hint(EXTRA)}")
    import_module("hanzo_recall.embedding.encoder")
    embedder: Embedder = catalog.build(catalog.load(plugin, EMBEDDERS, EXTRA), _arguments(config), place)
    return embedder


def _arguments(config: PluginConfig) -> dict[str, Any]:
    plugin, place = config.embedding.plugin, config.place("embedding")
    arguments: dict[str, Any] = expand(config.embedding.arguments(), place)
    if plugin == "onnx" and (model := arguments.get("model")):
        folder = resolve(model, config.origin.fields.get("embedding.model"), f"{place}.model")
        if model.startswith((".", "~")) or Path(folder).is_dir():
            arguments["model"] = folder
    return arguments
