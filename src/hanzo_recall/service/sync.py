"""The service for programs that do not use asyncio."""

import weakref
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from hanzo_recall.config import PluginConfig
from hanzo_recall.model.caller import Caller
from hanzo_recall.service.loop_thread import LoopThread
from hanzo_recall.service.service import MemoryService

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[MemoryService, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncMemoryService", P], T]:
    """The method with the same arguments and result, as a call that waits."""

    @wraps(method)
    def call(self: "SyncMemoryService", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop.run(lambda: method(self._service, *args, **kwargs))

    return call


class SyncMemoryService:
    """`MemoryService` with no `await`. Any thread may call it, also one that runs an event loop.

    It closes with `shutdown()`, at the end of a `with` block, when it is garbage collected, or at interpreter exit.
    """

    def __init__(
        self, config: PluginConfig | None = None, *, caller: Caller | None = None, migrate: bool = True
    ) -> None:
        """The arguments are those of `MemoryService`."""
        self._service = MemoryService(config, caller=caller, migrate=migrate)
        self._loop = LoopThread(self._service.shutdown)
        self.registry = self._service.registry
        weakref.finalize(self, self._loop.close)

    initialize = _blocking(MemoryService.initialize)
    remember = _blocking(MemoryService.remember)
    remember_many = _blocking(MemoryService.remember_many)
    recall = _blocking(MemoryService.recall)
    get = _blocking(MemoryService.get)
    update = _blocking(MemoryService.update)
    forget = _blocking(MemoryService.forget)
    restore = _blocking(MemoryService.restore)
    clear = _blocking(MemoryService.clear)
    move = _blocking(MemoryService.move)
    sync = _blocking(MemoryService.sync)
    tidy = _blocking(MemoryService.tidy)
    settle = _blocking(MemoryService.settle)
    retag = _blocking(MemoryService.retag)
    undo_tidy = _blocking(MemoryService.undo_tidy)
    migrate = _blocking(MemoryService.migrate)
    backends = _blocking(MemoryService.backends)
    overview = _blocking(MemoryService.overview)
    search = _blocking(MemoryService.search)
    facets = _blocking(MemoryService.facets)
    matching = _blocking(MemoryService.matching)
    inspect = _blocking(MemoryService.inspect)
    thread = _blocking(MemoryService.thread)
    activity = _blocking(MemoryService.activity)
    pulse = _blocking(MemoryService.pulse)
    edit_many = _blocking(MemoryService.edit_many)
    undo = _blocking(MemoryService.undo)
    status = _blocking(MemoryService.status)
    enable = _blocking(MemoryService.enable)
    disable = _blocking(MemoryService.disable)
    use = _blocking(MemoryService.use)
    store_memory = _blocking(MemoryService.store_memory)
    retrieve_memory = _blocking(MemoryService.retrieve_memory)

    @property
    def caller(self) -> Caller:
        """Under the present name of its project, which may change while the service is open."""
        return self._service.caller.refreshed()

    @property
    def config(self) -> PluginConfig:
        """The config in effect now."""
        return self._service.config

    def follow(self) -> None:
        """Turn on the background work of a long-lived program: config changes, mirrors and embedding."""

        async def on_the_loop() -> None:
            self._service.follow()

        self._loop.run(on_the_loop)

    def shutdown(self) -> None:
        """Wait for other threads' calls to end, and close the backends. A later call opens them again."""
        self._loop.stop()

    def __enter__(self) -> Self:
        self.initialize()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
