"""Starting and stopping the service, and choosing its backends."""

import copy
import logging
from collections.abc import Callable, Mapping
from typing import Any, Self

from hanzo_recall.config import PluginConfig, load_config
from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.errors import BackendError
from hanzo_recall.model import times
from hanzo_recall.model.caller import Caller
from hanzo_recall.plugins.protocol import MemoryBackendPlugin, Store
from hanzo_recall.plugins.registry import PluginRegistry
from hanzo_recall.routing.router import Progress, Router
from hanzo_recall.writing.retiring import purge_overdue

log = logging.getLogger(__name__)

_SWEEP_EVERY = 3_600 * times.SECOND


class Lifecycle:
    def __init__(self, config: PluginConfig | None = None, *, caller: Caller | None = None) -> None:
        """With no config, it reads the config files as the command line does."""
        config = load_config() if config is None else config
        self.registry = PluginRegistry(lambda name: self.config.settings_of(name))
        self.caller = caller or Caller.local()
        self._router = Router(config, self.registry)
        self.meaning = Meaning(self._router)
        self._guard: Callable[[Store], Store] | None = None
        self._swept = [0]  # In a list, which the views from `acting_as` share.

    @property
    def config(self) -> PluginConfig:
        """The config in effect now."""
        return self._router.config

    async def initialize(self) -> None:
        """Start the enabled backends. Every operation does so itself, and a repeat does nothing."""
        await self._router.start()

    def follow(self) -> None:
        """Turn on the background work of a long-lived server: config changes, mirrors and embedding."""
        self._router.follow()
        self.meaning.follow()

    async def shutdown(self) -> None:
        try:
            await self.meaning.stop()
        finally:
            await self._router.stop()

    async def __aenter__(self) -> Self:
        await self.initialize()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    def acting_as(self, caller: Caller, guard: Callable[[Store], Store] | None = None) -> Self:
        """This service for another caller. Every operation of the view goes through `guard(store)`."""
        view = copy.copy(self)
        view.caller, view._guard = caller, guard
        return view

    async def store(self) -> Store:
        """The enabled backends as one store, as far as the caller may see and change it."""
        await self._router.start()
        store = self._router.store
        if abs(times.now() - self._swept[0]) > _SWEEP_EVERY:
            self._swept[0] = times.now()
            try:
                await purge_overdue(store)
            except BackendError as error:
                log.warning("Long-forgotten memories were not erased yet: %s", error)
        return self._guard(store) if self._guard else store

    async def enable(
        self, name: str, settings: Mapping[str, Any] | None = None, progress: Progress | None = None
    ) -> None:
        """Add a backend as a mirror, or as a scope owner if its settings have `scopes`."""
        await self._router.enable(name, settings, progress)

    async def disable(self, name: str) -> None:
        """Turn a backend off. Its data stays."""
        await self._router.disable(name)

    async def use(self, name: str, progress: Progress | None = None) -> None:
        """Copy everything to a backend and make it the primary, while others keep writing."""
        await self._router.use(name, progress)

    async def _basic(self) -> MemoryBackendPlugin | None:
        await self._router.start()
        return None if self._guard else self._router.basic
