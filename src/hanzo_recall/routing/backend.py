"""One configured backend: started on first use, and failing only with this package's errors."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any

from hanzo_recall.config.settings import home
from hanzo_recall.errors import BackendError, Fenced, RecallError, StoreReplaced, Unsupported
from hanzo_recall.migrations import Migrator
from hanzo_recall.model import labels
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins import registry
from hanzo_recall.plugins.protocol import FENCE, RECORDS, MemoryBackendPlugin, Store
from hanzo_recall.routing.relay import Relay
from hanzo_recall.routing.tasks import cancel, running, spawn

GLANCE_SECONDS = 0.25
_DRAIN_SECONDS = 30


class Backend(Relay):
    def __init__(self, name: str, key: str, make: Callable[[], MemoryBackendPlugin], migrator: Migrator) -> None:
        self.name = name
        self.key = key
        """A digest of its name and settings."""
        self.plugin: MemoryBackendPlugin | None = None
        self.up = False
        self.failure: RecallError | None = None
        """Why the last call failed, if it did."""
        self._make, self._migrator = make, migrator
        self._durable = False
        self._calls = 0
        self._creating: asyncio.Task[MemoryBackendPlugin] | None = None
        self._opening: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._glancing: asyncio.Task[dict[str, str]] | None = None
        self._glance_ends = 0.0

    @property
    def location(self) -> str:
        """Known once it is created."""
        return str(getattr(self.plugin, "location", self.name))

    @cached_property
    def trace(self) -> Path:
        return trace_of(self.name, self.location)

    @property
    def basic(self) -> bool:
        """Whether it has only the six members."""
        return self.plugin is not None and not isinstance(self.plugin, Store)

    async def create(self) -> MemoryBackendPlugin:
        """Import and construct it, off the event loop. Nothing connects yet."""
        if self.plugin is None:
            self._creating = running(self._creating) or spawn(asyncio.to_thread(self._make))
            self.plugin = await asyncio.shield(self._creating)
        return self.plugin

    async def open(self) -> None:
        while not self.up:
            opening = self._opening = running(self._opening) or spawn(self._open())
            await asyncio.wait([opening])
            # `close` cancels a start that is under way, which must not cancel those who wait for it.
            if not opening.cancelled():
                opening.result()
                break

    async def open_for_keeps(self) -> None:
        """Open it as the only home of some memories, which it must not lose."""
        await self.open()
        if not self._durable and hasattr(self.plugin, "check_durable"):
            await self.reading("check_durable")
            self._durable = True

    async def close(self) -> None:
        """Calls in flight finish first. A later call opens it again."""
        self._closing = running(self._closing) or spawn(self._close())
        await asyncio.shield(self._closing)

    async def glance(self) -> dict[str, str] | None:
        """Its notes about fences, or None if it does not answer at once. A slow try goes on, and none joins it."""
        if not (glancing := running(self._glancing)):
            glancing = self._glancing = spawn(self.state(FENCE))
            self._glance_ends = monotonic() + GLANCE_SECONDS
        await asyncio.wait([glancing], timeout=max(self._glance_ends - monotonic(), 0))
        return glancing.result() if glancing.done() and not (glancing.cancelled() or glancing.exception()) else None

    async def insist_on_up(self) -> None:
        """Fail fast while it is down, so that an outage costs one call its timeout and not each."""
        if self.failure and await self.glance() is None and self.failure:
            raise type(self.failure)(str(self.failure))

    async def size(self) -> int:
        """How many records it holds, live or not."""
        return sum((await self.tally([labels.STATES], Filter())).values())

    async def reading(self, method: str, *values: Any, **named: Any) -> Any:
        if not self.up:
            await self.open()
        if (call := getattr(self.plugin, method, None)) is None:
            raise self.too_basic()
        self._calls += 1
        try:
            answer = await call(*values, **named)
        except StoreReplaced:
            self.up = False
            return await self.reading(method, *values, **named)
        except RecallError as error:
            if isinstance(error, BackendError) and not isinstance(error, Fenced):
                self.failure = error
            raise
        except Exception as error:  # The plugin is anyone's code.
            self.failure = registry.stray(error, f"{self.name} failed")
            raise self.failure from error
        finally:
            self._calls -= 1
        self.failure = None
        return answer

    def too_basic(self) -> Unsupported:
        return Unsupported(
            f"This needs the {RECORDS!r} capability, which the backend {self.name} lacks. It only stores content"
            " with metadata and searches it. Use sqlite to do more."
        )

    async def _open(self) -> None:
        try:
            if closing := running(self._closing):
                await asyncio.shield(closing)
            await registry.start(plugin := await self.create())
            await self._prepare(plugin)
        except RecallError as error:
            self.failure = error
            raise
        self.up, self.failure = True, None

    async def _prepare(self, plugin: MemoryBackendPlugin) -> None:
        try:
            if isinstance(plugin, Store):
                await self._migrator.prepare(plugin, self.name, self.location)
        except BaseException as error:
            await asyncio.shield(registry.stop(plugin))
            if isinstance(error, RecallError) or not isinstance(error, Exception):
                raise
            raise registry.stray(error, f"{self.name} failed") from error

    async def _close(self) -> None:
        await cancel(self._glancing, self._opening)
        deadline = monotonic() + _DRAIN_SECONDS
        while self._calls and monotonic() < deadline:
            await asyncio.sleep(0.005)
        if self.up and self.plugin:
            self.up = self._durable = False
            await registry.stop(self.plugin)


class BasicBackend:
    """A backend of six members, called so that it is not closed in the middle of a call."""

    def __init__(self, backend: Backend) -> None:
        self.name, self.initialize, self.shutdown = backend.name, backend.open, backend.close
        self.capabilities = backend.plugin.capabilities if backend.plugin else []
        self._backend = backend

    async def store_memory(self, content: str, metadata: dict[str, Any]) -> Any:
        return await self._backend.reading("store_memory", content, metadata)

    async def retrieve_memory(self, query: str, limit: int = 10) -> Any:
        return await self._backend.reading("retrieve_memory", query, limit)


def trace_of(name: str, location: str) -> Path:
    """Where, with a suffix, the processes of this machine tell each other about a store."""
    return home() / "stores" / labels.digest(name, ascii(location))
