"""The handle of one configured backend. It starts on first use, and fails only with this package's errors."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from hanzo_recall.background.runner import cancel, running, spawn
from hanzo_recall.errors import BackendError, Fenced, RecallError, StoreReplaced, Unsupported
from hanzo_recall.migrations import Migrator
from hanzo_recall.model import labels
from hanzo_recall.model.paths import data_folder
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors
from hanzo_recall.plugins import registry
from hanzo_recall.plugins.protocol import RECORDS, MemoryBackendPlugin, RecordBackend, Store
from hanzo_recall.retrying import Attempts
from hanzo_recall.routing.fence import SWITCH_KEYS

T = TypeVar("T")
Call = Callable[[Store], Awaitable[T]]

PROBE_SECONDS = 0.25
_DRAIN_SECONDS = 30


class Proxy(Store):
    """A store that passes each call on. A subclass says where to."""

    @abstractmethod
    async def reading(self, call: Call[T]) -> T: ...

    async def writing(self, call: Call[T]) -> T:
        return await self.reading(call)

    def narrow(self, where: Filter) -> Filter:
        return where

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        return await self.writing(lambda store: store.write(records, copy=copy))

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        await self.writing(lambda store: store.erase(ids, copy=copy))

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        return await self.reading(lambda store: store.read(ids=ids, keys=keys))

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        return await self.reading(lambda store: store.scan(self.narrow(where), limit, before))

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        return await self.reading(lambda store: store.tally(prefixes, self.narrow(where)))

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        return await self.reading(lambda store: store.match(terms, self.narrow(where), limit, model))

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> Collection[str]:
        return await self.reading(lambda store: store.vocabulary(prefixes, self.narrow(where)))

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        return await self.reading(lambda store: store.at_slots(slots, self.narrow(where), model))

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        return await self.reading(lambda store: store.nearest(query, self.narrow(where), limit))

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        return await self.reading(lambda store: store.changes(cursor, limit))

    async def state(self, prefix: str = "") -> dict[str, str]:
        return await self.reading(lambda store: store.state(prefix))

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        return await self.writing(lambda store: store.swap_state(key, old, new))


class Backend(Proxy):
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
        self._probing: asyncio.Task[dict[str, str]] | None = None
        self._probe_ends = 0.0

    @property
    def location(self) -> str:
        """Known once it is created."""
        return str(getattr(self.plugin, "location", self.name))

    @cached_property
    def local_file(self) -> Path:
        return local_file(self.name, self.location)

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

    async def open(self) -> MemoryBackendPlugin:
        while not self.up:
            opening = self._opening = running(self._opening) or spawn(self._open())
            await asyncio.wait([opening])
            # If `close` cancelled the start, start again: the caller itself was not cancelled.
            if not opening.cancelled():
                opening.result()
                break
        return await self.create()

    async def open_durable(self) -> None:
        """Open it as a primary or an owner, which must not lose what it has acknowledged."""
        if isinstance(plugin := await self.open(), RecordBackend) and not self._durable:
            await self.calling(plugin.check_durable)
            self._durable = True

    async def close(self) -> None:
        """Calls in flight finish first. A later call opens it again."""
        self._closing = running(self._closing) or spawn(self._close())
        await asyncio.shield(self._closing)

    async def probe(self) -> dict[str, str] | None:
        """Its state about a switch, or None if it gives no quick answer. Callers share one request at a time."""
        if not (probing := running(self._probing)):
            probing = self._probing = spawn(self.state(SWITCH_KEYS))
            self._probe_ends = monotonic() + PROBE_SECONDS
        await asyncio.wait([probing], timeout=max(self._probe_ends - monotonic(), 0))
        return probing.result() if probing.done() and not (probing.cancelled() or probing.exception()) else None

    async def fail_fast(self) -> None:
        """Raise at once while it is down, so that only the first call of an outage waits for a timeout."""
        if self.failure and await self.probe() is None and self.failure:
            raise type(self.failure)(str(self.failure))

    async def size(self, where: Filter | None = None) -> int:
        """How many records it holds, live or not."""
        return sum((await self.tally([labels.STATES], where or Filter())).values())

    async def reading(self, call: Call[T]) -> T:
        if not isinstance(plugin := self.plugin if self.up else await self.open(), Store):
            raise self.too_basic()
        try:
            return await self.calling(lambda: call(plugin))
        except StoreReplaced:  # The call did nothing.
            self.up = False
            return await self.reading(call)

    async def calling(self, call: Callable[[], Awaitable[T]]) -> T:
        """Make a call to the plugin. It keeps the backend open, and its failure is recorded.

        On Python 3.11 `asyncio.wait_for`, which redis-py uses, can swallow a cancellation, and with it a Ctrl-C. So
        one that is pending is delivered before the call, and one that came during the call is raised after it.
        """
        task = asyncio.current_task()
        self._calls += 1
        try:
            if cancellations := task.cancelling() if task else 0:
                await asyncio.sleep(0)
            answer = await call()
        except RecallError as error:
            if isinstance(error, BackendError) and not isinstance(error, Fenced | StoreReplaced):
                self.failure = error
            raise
        except Exception as error:  # The plugin is anyone's code.
            self.failure = registry.as_backend_error(error, f"{self.name} failed")
            raise self.failure from error
        finally:
            self._calls -= 1
        self.failure = None
        if task and task.cancelling() > cancellations:
            raise asyncio.CancelledError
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
            await registry.start(await self.create(), self._check_format)
        except RecallError as error:
            self.failure = error
            raise
        self.up, self.failure = True, None

    async def _check_format(self) -> None:
        if isinstance(self.plugin, Store):
            await self._migrator.prepare(self.plugin, self.name, self.location)

    async def _close(self) -> None:
        await cancel(self._probing, self._opening)
        async for _ in Attempts(pause=0.005, seconds=_DRAIN_SECONDS):
            if not self._calls:
                break
        if self.up and self.plugin:
            self.up = self._durable = False
            await registry.stop(self.plugin)


class BasicBackend:
    """A backend of six members, called through its handle."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.name, self.shutdown = backend, backend.name, backend.close
        self.capabilities = backend.plugin.capabilities if backend.plugin else []

    async def initialize(self) -> None:
        await self._backend.open()

    async def store_memory(self, content: str, metadata: dict[str, Any]) -> str:
        return await self._backend.calling(partial((await self._backend.open()).store_memory, content, metadata))

    async def retrieve_memory(self, query: str, limit: int = 10) -> list[dict[str, Any]]:
        return await self._backend.calling(partial((await self._backend.open()).retrieve_memory, query, limit))


def local_file(name: str, location: str) -> Path:
    """The stem of the files through which the processes of this machine tell each other about a store."""
    return data_folder() / "stores" / labels.digest(name, ascii(location))
