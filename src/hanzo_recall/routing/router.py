"""Keeps the backends in step with the config, and offers them as one store."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from hanzo_recall.config import PluginConfig
from hanzo_recall.errors import BackendError, RecallError
from hanzo_recall.notices import notice
from hanzo_recall.plugins.protocol import FENCE, MemoryBackendPlugin, Store
from hanzo_recall.plugins.registry import PluginRegistry
from hanzo_recall.routing import leftovers
from hanzo_recall.routing.backend import Backend, BasicBackend
from hanzo_recall.routing.feeding import Feeding
from hanzo_recall.routing.lineup import Lineup, Pool
from hanzo_recall.routing.primary import Primary
from hanzo_recall.routing.tasks import cancel, running, spawn
from hanzo_recall.routing.watch import Watch

if TYPE_CHECKING:
    from hanzo_recall.routing.owners import Owner

Progress = Callable[[int, int], None]

LOOK_SECONDS = 0.25
"""No call acts on a config, or a primary, that was checked longer ago than this."""
_START_SECONDS = 5


class Router:
    def __init__(self, config: PluginConfig, registry: PluginRegistry) -> None:
        self.config = config
        self.pool = Pool(registry)
        self.lineup = Lineup(config, [], [], [])
        """Empty until `start`."""
        self.feeding = Feeding(self.lineup)
        self.writable = False
        """Whether the primary had started, and had no fence, when that was last checked."""
        self._watch = Watch(self.pool, config)
        self._primary = Primary(self)
        self._owners: list[Owner] = []
        self._store: Store = self._primary
        self._working: Backend | None = None
        """The last primary that started."""
        self._surveyed: Lineup | None = None
        self._left_behind: list[str] = []
        self._about_fence: list[str] = []
        self._next_look = 0.0
        self._heir_seen: str | None = None
        self._settling = asyncio.Lock()
        self._looking: asyncio.Task[None] | None = None
        self._following: asyncio.Task[None] | None = None
        self._chores: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        """Every operation calls this first. It opens only the primary: the others open when they are needed."""
        try:
            if monotonic() >= self._next_look:
                self._looking = running(self._looking) or spawn(self._look())
                await asyncio.shield(self._looking)
        finally:
            for text in *self.config.origin.notices, *self._watch.notices, *self._about_fence, *self._left_behind:
                notice(text)

    async def start_all(self) -> None:
        """A mirror or an owner that is down is no failure. Any other fault is, and closes what had opened."""
        try:
            await self.start()
            if self.lineup.primary.failure and not self.lineup.owners:
                await self._primary.read(ids=[""])
            for backend in self.lineup.backends[1:]:
                await backend.create()
                if not backend.failure:
                    with suppress(BackendError, TimeoutError):
                        await asyncio.wait_for(backend.open(), _START_SECONDS)
                if backend.failure and (backend.basic or not isinstance(backend.failure, BackendError)):
                    raise backend.failure
        except Exception:
            if not self._following:
                await self.stop()
            raise
        self.pool.announce(self.lineup)

    async def stop(self) -> None:
        await cancel(self._following, self._looking, *self._chores)
        try:
            await self.feeding.stop()
        finally:
            self._following, self._working, self._next_look, self.writable = None, None, 0, False
            await self.pool.close(self.lineup)

    def follow(self) -> None:
        """Turn on the background work of a long-lived server."""
        self._following = running(self._following) or spawn(self._follow())

    @property
    def basic(self) -> MemoryBackendPlugin | None:
        """The primary, if it has only the six members."""
        return BasicBackend(self.lineup.primary) if self.lineup.primary.basic else None

    @property
    def store(self) -> Store:
        if self.lineup.primary.basic:
            raise self.lineup.primary.too_basic()
        return self._store

    @property
    def writers(self) -> list[Store]:
        """The primary, then each scope owner that is up."""
        return [self._primary, *(each for each in self._owners if each.backend.up and not each.backend.failure)]

    async def report(self) -> list[dict[str, Any]]:
        """Each known backend's role, capabilities, health, count and lag. It does not raise."""
        from hanzo_recall.routing.report import report

        fault = None
        try:
            if looking := running(self._looking):
                await asyncio.wait([looking])
            if self._left_behind and self.writable:
                self._left_behind = await leftovers.survey(self.pool, self.lineup, afresh=True)
            self._next_look = 0
            await self.start()
        except RecallError as error:
            fault = error
        return await report(self, fault)

    async def toggle(self, name: str, *, on: bool) -> None:
        from hanzo_recall.routing.commands import toggle

        await toggle(self, name, on=on)

    async def adopt(self, config: PluginConfig) -> None:
        """Take up a config that this process has just changed."""
        async with self._settling:
            self.config, self.writable, self._next_look, self._about_fence = config, False, 0, []
            self._watch.accept(config)
        with suppress(BackendError):
            await self.settle()

    async def settle(self, *, writing: bool = False) -> None:
        """Take up the config files as they are now, and find the primary. `writing` waits until it takes writes."""
        async with self._settling:
            if config := await self._watch.reread(self._working):
                self.config, self._about_fence = config, []
            elif writing and self.writable:
                return
            self.writable = False
            self._arrange(self.pool.lineup(self.config))
            await (named := self.lineup.primary).open_for_keeps()
            if named.basic or FENCE not in await named.state(FENCE):
                self._working, self.writable = named, True
                self.pool.announce(self.lineup)
                return
            from hanzo_recall.routing.succession import resolve

            outcome = await resolve(self.pool, self.lineup, writing=writing)
            self._arrange(outcome.lineup)
            if self._working is named and self.lineup.primary is not named:
                self._surveyed = self.lineup  # A handover leaves nothing behind, and calls are waiting.
            self._about_fence = outcome.notices(named, stale_config=self._working is None)
            self._working, self.writable = outcome.lineup.primary, outcome.writable
            self.pool.announce(self.lineup)
            if outcome.trouble and writing:
                raise BackendError(outcome.trouble)

    async def _look(self) -> None:
        began, first = monotonic(), self._working is None
        # A primary that is down gets only a glance, if there is something to do without it.
        patient = not (self.writable or self._can_do_without_primary())
        notes = {} if patient or self.lineup.primary.basic else await self.lineup.primary.glance()
        unsure = notes is not None and (FENCE in notes or not self.writable)
        try:
            if await self._watch.changed() or unsure:
                await self.settle()
        except BackendError:
            if not self._can_do_without_primary():
                raise
        if first:
            await self.pool.start_ready_made(self.lineup)
        if self._working is self.lineup.primary and (self._left_behind or self._surveyed != self.lineup):
            self._surveyed, self._left_behind = self.lineup, await leftovers.survey(self.pool, self.lineup)
        # While a handover is near, every call looks, so that none reads from a primary that has just retired.
        self._next_look = 0 if notes and self._expect_heir(notes) else began + LOOK_SECONDS

    def _can_do_without_primary(self) -> bool:
        return len(self.lineup.backends) > 1 and isinstance(self.lineup.primary.plugin, Store)

    def _expect_heir(self, notes: dict[str, str]) -> bool:
        from hanzo_recall.routing.succession import announced, get_ready

        if (heir := announced(notes)) and heir != self._heir_seen:
            self._heir_seen = heir
            self._chore(get_ready(self.pool, self.lineup, heir))
        return heir is not None

    def _arrange(self, lineup: Lineup) -> None:
        for backend in self.lineup.backends:
            if backend not in lineup.backends:
                self.pool.registry.disable_plugin(backend.name)
                self._chore(backend.close())
        self.config, self.lineup = lineup.config, lineup
        self.feeding.rearrange(lineup)
        wanted = [(each, lineup.config.scopes_of(each.name)) for each in lineup.owners]
        if wanted != [(each.backend, each.scopes) for each in self._owners]:
            from hanzo_recall.routing.owners import Owner, Scoped

            self._owners = [Owner(*each) for each in wanted]
            self._store = Scoped(self._primary, self._owners) if wanted else self._primary

    def _chore(self, work: Coroutine[Any, Any, None]) -> None:
        self._chores.add(task := spawn(work))
        task.add_done_callback(self._chores.discard)

    async def _follow(self) -> None:
        while True:
            # First, so that no import competes with the handshake.
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await self.start()
            except RecallError:
                await asyncio.sleep(2 * LOOK_SECONDS)
            else:
                self.feeding.serve()
