"""Keeps the backends in step with the config and the registry, and offers them as one store."""

import asyncio
import json
from contextlib import suppress
from functools import partial
from time import monotonic, time_ns
from typing import TYPE_CHECKING

from hanzo_recall.background.runner import Runner, cancel, running, spawn
from hanzo_recall.config import PluginConfig
from hanzo_recall.errors import BackendError, InvalidInput
from hanzo_recall.notices import notice
from hanzo_recall.plugins.protocol import FENCE, Store
from hanzo_recall.plugins.registry import PluginRegistry
from hanzo_recall.plugins.state import get_entry
from hanzo_recall.routing import stranded
from hanzo_recall.routing.backend import PROBE_SECONDS, Backend, BasicBackend
from hanzo_recall.routing.fence import SUCCESSOR
from hanzo_recall.routing.primary import Primary
from hanzo_recall.routing.reload import ConfigWatch
from hanzo_recall.routing.roles import Handles, Roles

if TYPE_CHECKING:
    from hanzo_recall.routing.owners import ScopedStore

REFRESH_SECONDS = 0.25
"""No call acts on a config, or a primary, that was checked longer ago than this."""
_START_SECONDS = 5
_IDLE_SECONDS = 2


class Router:
    def __init__(self, config: PluginConfig, registry: PluginRegistry, runner: Runner) -> None:
        self.config, self.registry, self.runner = config, registry, runner
        self.handles = Handles(registry)
        self.primary = Primary(Roles(config, [], [], []), runner, partial(self.connect, writing=True))
        self.ever_enabled: set[str] = set()
        self._watch = ConfigWatch(self.handles, config)
        self._scoped: ScopedStore | None = None
        self._working: Backend | None = None
        """The last primary that started."""
        self._refreshed: Roles | None = None
        self._next_refresh = 0.0
        self._stranded_notices: list[str] = []
        self._fence_notices: list[str] = []
        self._announcement: str | None = None
        self._connecting = asyncio.Lock()
        self._refreshing: asyncio.Task[None] | None = None
        registry.enabled, registry.on_change = list(config.enabled_backends), self._follow_registry

    @property
    def roles(self) -> Roles:
        """Empty until `start`."""
        return self.primary.roles

    @property
    def basic(self) -> BasicBackend | None:
        """The primary, if it has only the six members."""
        return BasicBackend(self.roles.primary) if self.roles.primary.basic else None

    @property
    def store(self) -> Store:
        if self.roles.primary.basic:
            raise self.roles.primary.too_basic()
        return self._scoped or self.primary

    @property
    def writers(self) -> list[Store]:
        """The primary, then each scope owner that is up."""
        if not self._scoped:
            return [self.primary]
        return [self.primary, *(each for each in self._scoped.owners if each.backend.up and not each.backend.failure)]

    async def start(self) -> None:
        """Every operation calls this first. It opens only the primary: the others open when they are needed."""
        try:
            if monotonic() >= self._next_refresh:
                self._refreshing = running(self._refreshing) or spawn(self._refresh())
                await asyncio.shield(self._refreshing)
        finally:
            for text in *self._watch.notices, *self._fence_notices, *self._stranded_notices:
                notice(text)

    async def start_afresh(self) -> None:
        """`start`, relying on no earlier check."""
        if refreshing := running(self._refreshing):
            await asyncio.wait([refreshing])
        if self._stranded_notices and self.primary.writable:
            await stranded.notices(self.handles, self.roles, recount=True)
        self._next_refresh = 0
        await self.start()

    async def start_all(self) -> None:
        """Open every enabled backend. A mirror or an owner that is merely down is no failure."""
        await self.start()
        if self.roles.primary.failure and not self.roles.owners:
            await self.primary.read(ids=[""])
        for backend in self.roles.backends[1:]:
            await backend.create()
            if not backend.failure:
                with suppress(BackendError, TimeoutError):
                    await asyncio.wait_for(backend.open(), _START_SECONDS)
            if backend.failure and (backend.basic or not isinstance(backend.failure, BackendError)):
                raise backend.failure
        self.list_started()

    async def stop(self) -> None:
        """Call it once the runner has stopped."""
        await cancel(self._refreshing)
        try:
            await self.primary.stop()
        finally:
            self._working, self._refreshed, self._next_refresh = None, None, 0
            await self.handles.close(self.roles)
            self.registry.instances.clear()

    def follow(self) -> None:
        """Turn on the background work of a long-lived server. The delay keeps imports away from the handshake."""
        self.primary.serving = True
        self.runner.start("Following the config", self._watch_config, delay=REFRESH_SECONDS)

    def list_started(self) -> None:
        """Give the registry the plugins that have started."""
        self.registry.instances |= {each.name: each.plugin for each in self.roles.backends if each.plugin and each.up}

    async def adopt(self, config: PluginConfig) -> None:
        """Take up a config that this process has just changed."""
        async with self._connecting:
            self._set_config(config)
            self._watch.accept(config)
        with suppress(BackendError):
            await self.connect()

    async def connect(self, *, writing: bool = False) -> None:
        """Take up the config files as they are now, and find the primary. `writing` waits until it takes writes."""
        async with self._connecting:
            if config := await self._watch.reread(self._working):
                self._set_config(config)
            elif writing and self.primary.writable:
                return
            self.primary.writable, writable, problem = False, True, None
            self._assign_roles(self.handles.roles(self.config))
            await (named := self.roles.primary).open_durable()
            if not named.basic and await get_entry(named, FENCE):
                from hanzo_recall.routing.failover import resolve

                roles, writable, problem = await resolve(self.handles, self.roles, writing=writing)
                self._assign_roles(roles)
                if roles.primary is not named:
                    stranded.unlist(named)  # A switch leaves nothing behind, so no call need wait for a count.
                # A running server that is redirected says nothing: its config is about to change too.
                name, stale_config = roles.primary.name, roles.primary is not named and not self._working
                moved = (
                    f"{named.name} has handed over to {name}. Run `hanzo-recall use {name}` to put that in the config."
                )
                self._fence_notices = [problem] if problem else [moved] if stale_config else []
            self._working, self.primary.writable = self.roles.primary, writable
            self.list_started()
            if problem and writing:
                raise BackendError(problem)

    async def _refresh(self) -> None:
        began, writable = monotonic(), self.primary.writable
        # A primary that is down gets only a short probe, if there is something to do without it.
        must_wait = not (writable or self._can_do_without_primary())
        probed = {} if must_wait or self.roles.primary.basic else await self.roles.primary.probe()
        try:
            needs_check = self.config is not self.roles.config or (
                probed is not None and (FENCE in probed or not writable)
            )
            if await self._watch.changed() or needs_check:
                await self.connect()
        except BackendError:
            if not self._can_do_without_primary():
                raise
        if self._working is self.roles.primary:
            if self._refreshed != self.roles:
                self._refreshed = self.roles
                stranded.record_primary(self.roles)
                await self._start_registered()
            self._stranded_notices = await stranded.notices(self.handles, self.roles)
        if self._scoped and self.primary.writable and probed is not None:
            await self._scoped.mover.finish_interrupted()
        # While a switch is near, every call checks, so that none reads from a primary that has just retired.
        near = self._expect_switch((probed or {}).get(SUCCESSOR))
        self._next_refresh = 0 if near or self.config is not self.roles.config else began + REFRESH_SECONDS

    async def _start_registered(self) -> None:
        """An instance that was registered costs no import, so it does not wait until it is needed."""
        for backend in self.roles.backends[1:]:
            if self.registry.is_registered(backend.name):
                await asyncio.wait([spawn(backend.open())], timeout=PROBE_SECONDS)
        self.list_started()

    def _can_do_without_primary(self) -> bool:
        return len(self.roles.backends) > 1 and isinstance(self.roles.primary.plugin, Store)

    def _expect_switch(self, announcement: str | None) -> bool:
        """Whether a switch is announced. If it is newly so, start opening the next primary."""
        if not announcement or json.loads(announcement)["until"] < time_ns():
            return False
        if announcement != self._announcement:
            from hanzo_recall.routing.failover import open_successor

            self._announcement = announcement
            self.runner.start(announcement, partial(open_successor, self.handles, self.roles, announcement))
        return True

    def _set_config(self, config: PluginConfig) -> None:
        self.config, self.primary.writable, self._next_refresh, self._fence_notices = config, False, 0, []
        self.registry.enabled = list(config.enabled_backends)

    def _follow_registry(self, names: list[str]) -> None:
        """The registry is about to enable or disable a backend. The next call takes that up."""
        if self._working and names[:1] != [primary := self.config.enabled_backends[0]]:
            raise InvalidInput(
                f"{primary} is the primary, which holds the memories. First move them with `await service.use(NAME)`."
            )
        self._set_config(self.config.model_copy(update={"enabled_backends": names}))
        for name in self.registry.instances.keys() & names:
            backend = self.handles.get(self.config, name)
            backend.plugin = backend.plugin or self.registry.instances[name]

    def _assign_roles(self, roles: Roles) -> None:
        before, self.primary.roles, self.config = self.roles, roles, roles.config
        self.registry.enabled = list(roles.config.enabled_backends)
        self.ever_enabled.update(self.registry.enabled)
        for backend in set(before.backends) - set(roles.backends):
            self.registry.instances.pop(backend.name, None)
            self.runner.start(f"Closing {backend.name} ({backend.key})", backend.close)
        if before.backends and roles.mirrors != before.mirrors:
            self.primary.feed_mirrors()
        config, owners = roles.config, self._scoped.owners if self._scoped else ()
        wanted = [(each, config.scopes_of(each.name), config.sends_conversations(each.name)) for each in roles.owners]
        if wanted != [(each.backend, each.scopes, each.conversations) for each in owners]:
            from hanzo_recall.routing.owners import ScopedStore

            self._scoped = ScopedStore(self.primary, wanted) if wanted else None

    async def _watch_config(self) -> float:
        """Calls check the primary for themselves, so an idle server without mirrors only watches the files."""
        if not self.primary.writable or self.roles.mirrors or await self._watch.changed():
            await self.start()
            self.primary.feed_mirrors()
            return 3 * REFRESH_SECONDS
        return _IDLE_SECONDS
