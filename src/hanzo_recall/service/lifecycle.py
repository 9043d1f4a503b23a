"""Starting and stopping the service, and choosing its backends."""

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self, cast

from hanzo_recall.background.runner import Runner
from hanzo_recall.config import PluginConfig, load_config
from hanzo_recall.config.settings import MEANING
from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.errors import BackendError, MissingDependency
from hanzo_recall.model import times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.results import BackendsResult, BackendStatus, MigrationResult
from hanzo_recall.notices import gathering
from hanzo_recall.plugins import catalog, installing
from hanzo_recall.plugins.protocol import FORMAT, MemoryBackendPlugin, Store
from hanzo_recall.plugins.registry import PluginRegistry
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.routing.router import Router
from hanzo_recall.service.operation import in_operation
from hanzo_recall.service.syncing import BackgroundSync
from hanzo_recall.writing.retiring import purge_overdue

log = logging.getLogger(__name__)

_PURGE_EVERY = 3_600 * times.SECOND
_PURGE_CHECK_SECONDS = 60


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
        self._runner = Runner()
        self._router = Router(config, self.registry, self._runner)
        self._router.handles.migrator.reach = "local" if migrate else "none"
        self.meaning = Meaning(self._router)
        self._guard: Callable[[Store], Store] | None = None
        self._purged_at: dict[Store, int] = {}

    @property
    def config(self) -> PluginConfig:
        """The config in effect now."""
        return self._router.config

    async def initialize(self) -> None:
        """Start the enabled backends. Every operation starts what it needs, and a repeat does nothing."""
        try:
            await self._router.start_all()
        except Exception:
            if not self._router.primary.serving:
                await self.shutdown()
            raise

    def follow(self) -> None:
        """Turn on the background work of a long-lived server: config changes, mirrors, embedding and purging."""
        self._router.follow()
        self.meaning.follow()
        self._runner.start("Purging long-forgotten memories", self._purge_overdue, delay=1)
        self._runner.start("Syncing through folders", BackgroundSync(self._router), delay=1)

    async def shutdown(self) -> None:
        try:
            await self._runner.stop()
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
        if not in_operation.get():  # An operation has done this already. A briefing or an import has not.
            self.caller = self.caller.refreshed()
        await self._router.start()
        store = self._router.store
        if not self._router.primary.serving:
            await self._purge_overdue()
        return self._guard(store) if self._guard else store

    async def enable(
        self,
        name: str,
        settings: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
        *,
        install: bool = False,
    ) -> BackendsResult:
        """Add a backend as a mirror, or as a scope owner if its settings have `scopes`.

        The name `memory` stands for search by meaning. `install` first installs the extra of that name.
        An extra that is no backend, such as `documents`, needs only to be installed.
        """
        from hanzo_recall.routing import commands

        if install and installing.requirements(name):
            await asyncio.to_thread(installing.install, name)
        if name == MEANING:
            return await self._report_after(self._set_meaning(settings or {}, progress, on=True))
        if installing.requirements(name) and name not in catalog.offered():
            return await self._report_after(self._check_extra(name))
        return await self._report_after(commands.enable(self._router, name, settings or {}, progress))

    async def disable(self, name: str) -> BackendsResult:
        """Turn a backend off, or with `memory` search by meaning. The data stays."""
        from hanzo_recall.routing import commands

        if name == MEANING:
            return await self._report_after(self._set_meaning({}, None, on=False))
        return await self._report_after(commands.disable(self._router, name))

    async def use(self, name: str, progress: Progress | None = None, *, force: bool = False) -> BackendsResult:
        """Copy everything to a backend and make it the primary, while others keep writing. `force` copies nothing."""
        from hanzo_recall.routing import commands

        return await self._report_after(commands.use(self._router, name, progress, force=force))

    async def migrate(self, name: str | None = None, progress: Progress | None = None) -> MigrationResult:
        """Bring the enabled backends, or the one named, to the present format. Older servers then stop writing."""
        handles, migrator = self._router.handles, self._router.handles.migrator
        usual, migrator.reach, migrator.progress, migrator.migrated = migrator.reach, "all", progress, []
        try:
            # The primary comes last, so that its mirrors and scope owners are ready when it is.
            for each in [name] if name else self.config.enabled_backends[::-1]:
                await handles.get(self.config, each).open()
        finally:
            migrator.reach, migrator.progress = usual, None
        return {"format": FORMAT, "migrated": migrator.migrated}

    async def _check_extra(self, name: str) -> str:
        installing.refresh()
        if not installing.present(name):
            raise MissingDependency(f"The `{name}` extra is not installed. {installing.hint(name)}")
        return f"The `{name}` extra is installed."

    async def _set_meaning(self, settings: Mapping[str, Any], progress: Progress | None, *, on: bool) -> str:
        from hanzo_recall.config.writing import Edit, preview, save

        edit = Edit(MEANING, settings={**settings, "enabled": on})
        embedding = preview(self.config, edit).embedding
        installing.refresh()
        if on and embedding.plugin == "onnx" and not installing.present(MEANING):
            raise MissingDependency(f"Search by meaning needs the `{MEANING}` extra. {installing.hint(MEANING)}")
        if embedding != preview(self.config, Edit(MEANING)).embedding:
            await self._router.adopt(save(self.config, edit))
        embedded = await self.meaning.catch_up(progress) if on else 0
        if on and (await self.meaning.status())["state"] != "on":
            return "Search by meaning is enabled, but not working yet."  # A notice gives the reason.
        count = f" Memories embedded: {embedded:,}." if embedded else ""
        return f"Search by meaning is {'on' if on else 'off'}.{count}"

    async def _purge_overdue(self) -> float:
        """Once an hour in each store: a server does it in the background, anything else before a call."""
        for writer in self._router.writers if self._router.primary.writable and not self._router.basic else ():
            if abs(times.now() - self._purged_at.get(writer, 0)) > _PURGE_EVERY:
                self._purged_at[writer] = times.now()
                try:
                    await purge_overdue(writer)
                except BackendError as error:
                    log.warning("Long-forgotten memories were not erased yet: %s", error)
        return _PURGE_CHECK_SECONDS

    async def _report_after(self, change: Awaitable[str]) -> BackendsResult:
        with gathering() as notices:
            reply: BackendsResult = {"message": await change, "backends": await self._report()}
        return {**reply, "notices": notices} if notices else reply

    async def _report(self) -> list[BackendStatus]:
        from hanzo_recall.routing.report import report

        return cast(list[BackendStatus], await report(self._router))

    async def _basic(self) -> MemoryBackendPlugin | None:
        """The primary, if it has only the six members of `MemoryBackendPlugin`."""
        await self._router.start()
        return None if self._guard else self._router.basic
