"""Keeping the mirrors up to date in the background, and reading from one while the primary is down."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic, time
from typing import Any

from hanzo_recall.background.lease import Busy
from hanzo_recall.errors import RecallError
from hanzo_recall.model import times
from hanzo_recall.model.paths import data_folder
from hanzo_recall.notices import notice
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.retrying import Attempts
from hanzo_recall.routing import stranded
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.fence import SHARED, Fence, fence_of, is_copy_of, lineage_of
from hanzo_recall.routing.lag import LagCounter
from hanzo_recall.routing.reconcile import BULK
from hanzo_recall.routing.replication import Occupied, absent_from, copier, refusal, same_size

TICK_SECONDS = 0.25
"""How often the primary is asked for changes while there are some. An idle one is asked a quarter as often."""
CHECK_SECONDS = 2
"""How often an idle mirror's fence is read, to check that it still follows this primary."""
AUDIT_SECONDS = 30
"""How often a mirror's count is compared with the primary's."""
_ROUND_SECONDS = 1
"""The lease is released this often, so that a purge or a switch gets its turn."""
_SMALL_PAGE = 100
"""The page size of background copying. It is small because an embedded backend blocks the event loop."""
_EXIT_SECONDS = 3
_FIRST_ANSWER_SECONDS = 1
_PURGE_SECONDS = 15
_HEARTBEAT_SECONDS = 2
_UNVERIFIED = 2**62
"""A checkpoint that no primary has reached, so that the next copier first checks what the mirror holds."""


class Mirror:
    def __init__(self, source: Backend, target: Backend) -> None:
        self.source, self.target = source, target
        self._fence: Fence | None = None
        self._lag = LagCounter(source)
        self._next_check = self._next_audit = self._busy_until = 0.0
        self._refused: tuple[Fence | None, float] | None = None
        """Set while the mirror holds memories that the primary lacks: its fence then, and when to compare again."""
        # A server touches this file while it feeds the mirror, so that a command need not even import the backend.
        self._heartbeat = data_folder() / "stores" / f"{source.key}-{target.key}.fed"

    async def replicate(self, *, serving: bool) -> float:
        """One round of the background job. Returns the pause until the next."""
        if self._refused and monotonic() < self._refused[1] and await fence_of(self.target) == self._refused[0]:
            return CHECK_SECONDS
        began, self._refused = monotonic(), None
        try:
            done = await self._step(_SMALL_PAGE)
        except Occupied:
            self._refused = await fence_of(self.target), began + max(AUDIT_SECONDS, 100 * (monotonic() - began))
            raise
        except RecallError:
            if self.target.failure:  # A store that has lost its data may refuse every call until it is started again.
                await self.target.close()
            raise
        if done:  # This frees the ids that the counter holds.
            self._lag = LagCounter(self.source)
        with suppress(OSError):
            if serving:
                self._heartbeat.touch()
        return TICK_SECONDS * (0.2 if not done else 1 if monotonic() < self._busy_until else 4)

    async def before_exit(self, *, served: bool) -> None:
        """A process that has written stays a few seconds to feed the mirror, unless a server does that."""
        with suppress(OSError):
            if served:
                self._heartbeat.unlink()
            elif not self.target.up and abs(time() - self._heartbeat.stat().st_mtime) < _HEARTBEAT_SECONDS:
                return
        with suppress(RecallError, TimeoutError):
            if not self._refused:
                await self.target.create()
                async with asyncio.timeout(_FIRST_ANSWER_SECONDS) as limit:
                    await self.target.fail_fast()
                    await self.target.open()
                    limit.reschedule(asyncio.get_running_loop().time() + _EXIT_SECONDS - _FIRST_ANSWER_SECONDS)
                    async for _ in Attempts(pause=TICK_SECONDS / 5):
                        self._next_check = 0
                        if await self._step(BULK):
                            return

    async def fill(self, progress: Progress | None, *, wait: float) -> None:
        """Copy everything that the mirror lacks, with no time limit."""
        for audited in False, True:
            async with copier(self.source, self.target, wait=wait) as copy:
                await copy.catch_up(progress)
            if audited or await self._audit():
                return

    async def erase(self, ids: Sequence[str]) -> None:
        """Erase these ids in the mirror now, so that a purge does not wait for replication."""
        try:
            await self.target.create()
            async with asyncio.timeout(_PURGE_SECONDS):
                await self.target.fail_fast()
                try:
                    async with copier(self.source, self.target, wait=5) as copy:
                        await self.target.erase(await absent_from(self.source, ids), copy=await copy.renew())
                        await copy.catch_up(seconds=_ROUND_SECONDS)
                except (Busy, Occupied):
                    # The process that is copying may write them once more, but then finds the erasure in the feed.
                    fence = await fence_of(self.target)
                    if not fence or fence.source not in await lineage_of(self.source):
                        raise
                    await self.target.erase(await absent_from(self.source, ids), copy=True)
        except (RecallError, TimeoutError) as error:
            notice(f"The mirror {self.target.name} was not reached, and erases its copy when it is back. {error}")

    async def can_answer(self) -> bool:
        """Whether it may stand in for a primary that is down: it must not show text that was deleted or replaced."""
        with suppress(RecallError):
            await self.target.fail_fast()
            fence = await fence_of(self.target)
            ours = fence and (fence.name, fence.location) == (self.source.name, self.source.location)
            if fence and ours and fence.synced > self._last_rewritten():
                notice(
                    f"Degraded: {self.source.name} is down, so this comes from the mirror {self.target.name}, as of"
                    f" {times.to_text(fence.synced // 10**9 * times.SECOND)}. Saving works once it is back."
                    f" {self.source.failure or ''}"
                )
                return True
        return False

    async def health(self) -> dict[str, Any]:
        """Its health and lag, for a report."""
        fence = self._fence = await self._own_fence()
        if not fence and (error := await refusal(self.source, self.target, await fence_of(self.target))):
            stranded.record_mirror_ahead(self.target, self.source, error.ahead_by)
            return {"health": "refused", "error": str(error)}
        self._refused = None
        if not fence:
            return {"health": "filling", "lag": max(await self.source.size(), 1)}
        waiting, cut_short = await self._lag.count(fence.cursor)
        bound = {"lag_at_least": True} if cut_short else {}
        if not fence.synced:
            lag = max(await self.source.size() - await self.target.size(), waiting, 1)
            return {"health": "filling", "lag": lag, **bound}
        if 0 < waiting < BULK // 2:
            return {"health": "ok", "lag": waiting, **bound}
        difference = abs(await self.source.size() - await self.target.size())
        if waiting or (difference and await self._behind()):
            return {"health": "ok", "lag": max(waiting, difference), **bound}
        if difference:
            self._next_audit = self._next_check = 0
        return {"health": "filling" if difference else "ok", "lag": difference}

    async def _step(self, page_size: int) -> bool:
        """Copy for up to one round, if the mirror is behind. True once it has caught up."""
        if monotonic() < self._next_check and not await self._behind():
            return True
        self._fence, self._next_check = await self._own_fence(), monotonic() + CHECK_SECONDS
        try:
            if await self._behind() or await self.source.state(SHARED) != await self.target.state(SHARED):
                self._busy_until = monotonic() + CHECK_SECONDS
                async with copier(self.source, self.target, wait=0) as copy:
                    done = await copy.catch_up(page_size=page_size, seconds=_ROUND_SECONDS)
                self._fence = copy.fence
                if not done:
                    return False
            return monotonic() < self._next_audit or await self._audit()
        except Occupied as error:
            stranded.record_mirror_ahead(self.target, self.source, error.ahead_by)
            raise
        except Busy:
            return False

    async def _audit(self) -> bool:
        """False if the counts differ and no change explains it. The mirror is then checked, and rebuilt."""
        intact = True
        if not await same_size(self.source, self.target, settled=True):
            async with copier(self.source, self.target, wait=0) as copy:
                await copy.catch_up(page_size=_SMALL_PAGE, seconds=_ROUND_SECONDS)
                intact = await same_size(self.source, self.target) or await self._has_changes_after(copy.fence)
                if not intact:
                    copy.fence, self._fence = copy.fence._replace(checkpoint=_UNVERIFIED), None
        self._next_audit = monotonic() + AUDIT_SECONDS
        return intact

    async def _own_fence(self) -> Fence | None:
        """The mirror's fence, if the mirror follows this primary's change feed."""
        fence = await fence_of(self.target)
        ours = fence and await is_copy_of(self.source, fence) and fence.source == (await lineage_of(self.source))[0]
        return fence if ours else None

    async def _behind(self) -> bool:
        fence = self._fence
        return not fence or fence.synced <= self._last_rewritten() or await self._has_changes_after(fence)

    async def _has_changes_after(self, fence: Fence) -> bool:
        page = await self.source.changes(fence.cursor, 1)
        return bool(page.records or page.erased)

    def _last_rewritten(self) -> int:
        """When this machine last replaced or erased something in the primary. It is known while that is down."""
        with suppress(OSError):
            return self.source.local_file.with_suffix(".rewritten").stat().st_mtime_ns
        return 0
