"""Starting and stopping the service, and choosing its backends."""

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self

from hanzo_recall.config import PluginConfig, load_config
from hanzo_recall.config.settings import MEANING
from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.errors import BackendError
from hanzo_recall.model import times
from hanzo_recall.model.caller import Caller
from hanzo_recall.notices import gathering
from hanzo_recall.plugins import installing
from hanzo_recall.plugins.protocol import FORMAT, MemoryBackendPlugin, Store
from hanzo_recall.plugins.registry import PluginRegistry
from hanzo_recall.routing.router import Progress, Router
from hanzo_recall.service.operation import Reply
from hanzo_recall.writing.retiring import purge_overdue

log = logging.getLogger(__name__)

_SWEEP_EVERY = 3_600 * times.SECOND


class Lifecycle:
    def __init__(
        self, config: PluginConfig | None = None, *, caller: Caller | None = None, migrate: bool = True
    ) -> None:
        """With no config, it reads the config files as the command line does.

        A store on this machine that has an older format is migrated on first use, unless `migrate` is false.
        """
        config = load_config() if config is None else config
        self.registry = PluginRegistry(lambda name: self.config.settings_of(name))
        self.caller = caller or Caller.local()
        self._router = Router(config, self.registry)
        self._router.pool.migrator.reach = "local" if migrate else "none"
        self.meaning = Meaning(self._router)
        self._guard: Callable[[Store], Store] | None = None
        self._swept: dict[Store, int] = {}

    @property
    def config(self) -> PluginConfig:
        """The config in effect now."""
        return self._router.config

    async def initialize(self) -> None:
        """Start the enabled backends. Every operation starts what it needs, and a repeat does nothing."""
        await self._router.start_all()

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
        for writer in self._router.writers:
            if abs(times.now() - self._swept.get(writer, 0)) > _SWEEP_EVERY:
                self._swept[writer] = times.now()
                try:
                    await purge_overdue(writer)
                except BackendError as error:
                    log.warning("Long-forgotten memories were not erased yet: %s", error)
        return self._guard(store) if self._guard else store

    async def enable(
        self,
        name: str,
        settings: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
        *,
        install: bool = False,
    ) -> Reply:
        """Add a backend as a mirror, or as a scope owner if its settings have `scopes`.

        The name `memory` stands for search by meaning. `install` first installs the extra of that name.
        """
        from hanzo_recall.routing import commands

        if install and installing.requirements(name):
            await asyncio.to_thread(installing.install, name)
        if name == MEANING:
            return await self._changing(self._enable_meaning(settings or {}, progress))
        return await self._changing(commands.enable(self._router, name, settings or {}, progress))

    async def disable(self, name: str) -> Reply:
        """Turn a backend off, or with `memory` search by meaning. The data stays."""
        from hanzo_recall.routing import commands

        if name == MEANING:
            return await self._changing(commands.set_meaning(self._router, {}, on=False))
        return await self._changing(commands.disable(self._router, name))

    async def use(self, name: str, progress: Progress | None = None, *, force: bool = False) -> Reply:
        """Copy everything to a backend and make it the primary, while others keep writing. `force` copies nothing."""
        from hanzo_recall.routing import commands

        return await self._changing(commands.use(self._router, name, progress, force=force))

    async def migrate(self, name: str | None = None, progress: Progress | None = None) -> Reply:
        """Bring the enabled backends, or the one named, to the present format. Older servers then stop writing."""
        pool, migrator = self._router.pool, self._router.pool.migrator
        usual, migrator.reach, migrator.progress, migrator.migrated = migrator.reach, "all", progress, []
        try:
            # The primary comes last, so that its mirrors and scope owners are ready when it is.
            for each in [name] if name else self.config.enabled_backends[::-1]:
                await pool.backend(self.config, each).open()
        finally:
            migrator.reach, migrator.progress = usual, None
        return {"format": FORMAT, "migrated": migrator.migrated}

    async def _enable_meaning(self, settings: Mapping[str, Any], progress: Progress | None) -> str:
        from hanzo_recall.routing import commands

        message = await commands.set_meaning(self._router, settings, on=True)
        embedded = await self.meaning.catch_up(progress)
        return f"{message} Memories embedded: {embedded:,}." if embedded else message

    async def _changing(self, change: Awaitable[str]) -> Reply:
        with gathering() as notices:
            reply = {"message": await change, "backends": await self._router.report()}
        return reply | {"notices": notices} if notices else reply

    async def _basic(self) -> MemoryBackendPlugin | None:
        await self._router.start()
        return None if self._guard else self._router.basic
