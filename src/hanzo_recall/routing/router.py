"""Keeps the backends in step with the config, and offers them as one store."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from time import monotonic, time_ns
from typing import TYPE_CHECKING, Any

from hanzo_recall.config import PluginConfig, files
from hanzo_recall.errors import BackendError, RecallError
from hanzo_recall.notices import notice
from hanzo_recall.plugins.protocol import FENCE, MemoryBackendPlugin, Store
from hanzo_recall.plugins.registry import PluginRegistry
from hanzo_recall.routing import leftovers
from hanzo_recall.routing.backend import Backend, BasicBackend
from hanzo_recall.routing.lineup import Lineup, Pool
from hanzo_recall.routing.primary import Primary
from hanzo_recall.routing.tasks import cancel, running, spawn

if TYPE_CHECKING:
    from hanzo_recall.routing.feeding import Feeding

Progress = Callable[[int, int], None]

LOOK_SECONDS = 0.25
"""No call acts on a config, or a primary, that was checked longer ago than this."""
_RETRY_SECONDS = 2
_START_SECONDS = 5


class Router:
    lineup: Lineup
    """Set by `start`."""

    def __init__(self, config: PluginConfig, registry: PluginRegistry) -> None:
        self.config = config
        self.pool = Pool(registry)
        self.writable = False
        """Whether the primary had started, and had no fence, when that was last checked."""
        self.ever_enabled: set[str] = set()
        self._primary = Primary(self)
        self._store: Store = self._primary
        self._owners: list[Any] = []
        self._stamp = config.origin.stamp
        self._started = self._settled = self._surveyed = False
        self._notices: dict[str, list[str]] = {}
        self._next_look = self._next_retry = 0.0
        self._awaited: Backend | None = None
        self._heir_note = ""
        self._settling = asyncio.Lock()
        self._looking: asyncio.Task[None] | None = None
        self._following: asyncio.Task[None] | None = None
        self._chores: set[asyncio.Task[Any]] = set()

    async def start(self) -> None:
        """Every operation calls this first. It opens only the primary: the others open when they are needed."""
        if monotonic() >= self._next_look:
            self._looking = running(self._looking) or spawn(self._look())
            try:
                await asyncio.shield(self._looking)
            except RecallError:
                self._tell()
                raise
        self._tell()

    async def start_all(self) -> None:
        """A mirror or an owner that is down is no failure. Any other fault is, and closes what had opened."""
        try:
            await self.start()
            if not (self._settled or self.lineup.owners):
                await self._primary.read(ids=[""])
            for backend in self.lineup.backends[1:]:
                await backend.create()
                with suppress(*(() if backend.basic else (BackendError, TimeoutError))):
                    await asyncio.wait_for(backend.open(), _START_SECONDS)
        except Exception:
            if not self._following:
                await self.stop()
            raise
        self.pool.announce(self.lineup)

    async def stop(self) -> None:
        await cancel(self._following, self._looking, *self._chores)
        try:
            if feeding := vars(self).pop("feeding", None):
                await feeding.stop()
        finally:
            self._started = self._settled = self._surveyed = self.writable = False
            self._following, self._next_look = None, 0
            await self.pool.close(vars(self).get("lineup"))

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

    @cached_property
    def feeding(self) -> "Feeding":
        from hanzo_recall.routing.feeding import Feeding

        return Feeding(self.lineup)

    async def report(self) -> list[dict[str, Any]]:
        """Each known backend's role, capabilities, health, count and lag. It does not raise."""
        from hanzo_recall.routing.report import report

        fault, self._next_look = None, 0
        try:
            if self._notices.get("left behind") and self.writable:
                self._notices["left behind"] = await leftovers.survey(self.pool, self.lineup, afresh=True)
            await self.start()
        except RecallError as error:
            fault = error
        rows = await report(self, fault)
        if not fault:
            self.pool.announce(self.lineup)
        return rows

    async def toggle(self, name: str, *, on: bool) -> None:
        from hanzo_recall.routing.commands import toggle

        await toggle(self, name, on=on)

    async def adopt(self, config: PluginConfig) -> None:
        """Take up a config that this process has just changed."""
        async with self._settling:
            self.config, self._stamp = config, config.origin.stamp
            self._notices.clear()
            self._surveyed = self._settled = False
            self._next_look = 0
        with suppress(BackendError):
            await self.settle()

    async def settle(self, *, writing: bool = False) -> None:
        """Take up the config files as they are now, and find the primary. `writing` waits until it takes writes."""
        async with self._settling:
            reread = await self._reread()
            if writing and self.writable and self._settled and not reread:
                return
            lineup, self._settled, self.writable = self.pool.lineup(self.config), False, False
            self._arrange(lineup)
            await lineup.primary.open_for_keeps()
            writable, trouble = True, None
            if not lineup.primary.basic and FENCE in await lineup.primary.state(FENCE):
                from hanzo_recall.routing.succession import resolve

                lineup, writable, trouble = await resolve(self.pool, lineup, writing=writing)
                self._arrange(lineup)
            self._started = self._settled = True
            self.writable, self._notices["fence"] = writable, [trouble] if trouble else []
            self.pool.announce(lineup)
            if trouble and writing:
                raise BackendError(trouble)

    def _tell(self) -> None:
        for texts in self.config.origin.notices, *self._notices.values():
            for text in texts:
                notice(text)

    async def _look(self) -> None:
        began, first = monotonic(), not self._started
        if self._awaited and began > self._next_retry:
            self._next_retry = began + _RETRY_SECONDS
            if await self._awaited.glance() is not None:
                self._stamp = []
        known = "lineup" in vars(self) and (self._settled or self._can_do_without_primary())
        notes = {} if not known or self.lineup.primary.basic else await self.lineup.primary.glance()
        unsure = notes is not None and (FENCE in notes or not (self._settled and self.writable))
        try:
            if not known or unsure or files.stamp(self.config.origin) != self._stamp:
                await self.settle()
        except BackendError:
            if not self._can_do_without_primary():
                raise
        if first and any(self.pool.registry.is_registered(each.name) for each in self.lineup.backends[1:]):
            await asyncio.wait([spawn(each.open()) for each in self.lineup.backends], timeout=LOOK_SECONDS)
            self.pool.announce(self.lineup)
        if self._settled and not self._surveyed:
            self._surveyed = True
            self._notices["left behind"] = await leftovers.survey(self.pool, self.lineup)
        # While a handover is near, every call looks, so that none reads from a primary that has just retired.
        self._next_look = 0 if notes and self._handover_is_near(notes) else began + LOOK_SECONDS

    def _can_do_without_primary(self) -> bool:
        return len(self.lineup.backends) > 1 and isinstance(self.lineup.primary.plugin, Store)

    def _handover_is_near(self, notes: dict[str, str]) -> bool:
        from hanzo_recall.routing import fence, succession

        if fence.HEIR not in notes or (heir := json.loads(notes[fence.HEIR]))["until"] < time_ns():
            return False
        backend = self.pool.backend(self.config, heir["name"])
        if notes[fence.HEIR] != self._heir_note and backend is not self.lineup.primary:
            self._heir_note = notes[fence.HEIR]
            self._chore(succession.get_ready(self.lineup.primary, backend, heir["location"]))
        return True

    async def _reread(self) -> bool:
        """An edit that cannot be used leaves the last good config running."""
        origin = self.config.origin
        if (stamp := files.stamp(origin)) == self._stamp:
            return False
        self._stamp, self._awaited = stamp, None
        try:
            config = await asyncio.to_thread(files.load_config, origin.explicit, origin.folder)
            if self._started and (primary := self.pool.lineup(config).primary) is not self.lineup.primary:
                self._awaited = primary
                await primary.open_for_keeps()
        except RecallError as error:
            self._notices["edit"] = [f"The last edit of the config is not in effect; the one before still is. {error}"]
            return False
        self.config, self._awaited, self._surveyed = config, None, False
        self._notices.pop("edit", None)
        return True

    def _arrange(self, lineup: Lineup) -> None:
        old: Lineup | None = vars(self).get("lineup")
        self.config, self.lineup = lineup.config, lineup
        self.ever_enabled.update(lineup.config.enabled_backends)
        if "feeding" in vars(self):
            self.feeding.rearrange(lineup)
        for gone in [each for each in old.backends if each not in lineup.backends] if old else ():
            self.pool.registry.disable_plugin(gone.name)
            self._chore(gone.close())
        wanted = [(each, lineup.config.scopes_of(each.name)) for each in lineup.owners]
        if wanted != [(each.backend, each.scopes) for each in self._owners]:
            from hanzo_recall.routing.owners import Owner, Scoped

            self._owners = [Owner(*each) for each in wanted]
            self._store = Scoped(self._primary, self._owners) if wanted else self._primary

    def _chore(self, work: Any) -> None:
        self._chores.add(task := spawn(work))
        task.add_done_callback(self._chores.discard)

    async def _follow(self) -> None:
        while True:
            # First, so that no import competes with the handshake.
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await self.start()
            except RecallError:
                await asyncio.sleep(3 * LOOK_SECONDS)
            else:
                if self.lineup.mirrors:
                    self.feeding.run()
