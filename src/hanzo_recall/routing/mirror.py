"""One mirror: whether it needs anything, and how far behind it is."""

from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from hanzo_recall.model.record import Changes
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.comparing import BULK, Surplus
from hanzo_recall.routing.copying import Occupied, copier, erase_gone, own_fence, same_counts
from hanzo_recall.routing.fence import Fence, fence_of, lineage_of
from hanzo_recall.routing.lease import Busy
from hanzo_recall.routing.primary import SHARED, last_rewritten
from hanzo_recall.routing.router import Progress

CHECK_SECONDS = 2
"""How often an idle mirror is asked whether it is still ours."""
AUDIT_SECONDS = 30
"""How often its memories are counted."""
_ROUND_SECONDS = 1
"""The lock is let go this often, so that a purge or a switch gets its turn."""
_GENTLE = 100
"""A page that holds up no call for long, even with a backend that works on the event loop."""


class Mirror:
    def __init__(self, source: Backend, target: Backend) -> None:
        self.source, self.target = source, target
        self._fence: Fence | None = None
        self._next_check = self._next_audit = 0.0
        self._refusal: Occupied | None = None

    async def step(self, *, thorough: bool = False) -> bool:
        """Copy for a moment if there is need. True once the mirror has caught up."""
        if self._refusal and monotonic() < self._next_audit:
            raise Occupied(str(self._refusal))
        if not thorough and monotonic() < self._next_check and not await self._behind():
            return True
        self._fence, self._refusal = await own_fence(self.source, self.target), None
        self._next_check = monotonic() + CHECK_SECONDS
        if not await self._behind() and await self.source.state(SHARED) == await self.target.state(SHARED):
            return monotonic() < self._next_audit or await self._audit()
        with suppress(Busy):
            try:
                async with copier(self.source, self.target, patience=0) as copy:
                    done = await copy.catch_up(most=BULK if thorough else _GENTLE, seconds=_ROUND_SECONDS)
            except Occupied as error:
                self._refusal, self._next_audit = error, monotonic() + AUDIT_SECONDS
                raise
            self._fence = copy.lease.fence
            return done and (monotonic() < self._next_audit or await self._audit())
        return False

    async def fill(self, progress: Progress | None, *, patience: float) -> None:
        """Catch up wholly, however long that takes."""
        async with copier(self.source, self.target, patience=patience) as copy:
            await copy.catch_up(progress)
            if not await copy.agrees(settled=True):
                copy.start_over()
                await copy.catch_up(progress)

    async def purge(self, ids: Sequence[str]) -> None:
        try:
            async with copier(self.source, self.target, patience=5) as copy:
                await copy.purge(ids)
                await copy.catch_up(seconds=_ROUND_SECONDS)
        except Busy:
            # Whoever holds the lock reads the erasure in the feed, after anything that it has in hand.
            if not await own_fence(self.source, self.target):
                raise
            await erase_gone(self.source, self.target, ids)

    async def standing(self) -> dict[str, Any]:
        """Its health and lag, for a report."""
        fence = self._fence = await own_fence(self.source, self.target)
        if not fence:
            other = await fence_of(self.target)
            related = other and other.source in await lineage_of(self.source)
            if not related and await Surplus(self.target, self.source).exists():
                return {"health": "refused", "error": str(Occupied.of(self.source, self.target))}
        if not fence or not fence.synced:
            return {"health": "filling", "lag": max(await self.source.size() - await self.target.size(), 1)}
        waiting = _count(await self.source.changes(fence.cursor, BULK))
        if waiting and waiting < BULK // 2:
            return {"health": "ok", "lag": waiting}
        short = abs(await self.source.size() - await self.target.size())
        if waiting or (short and await self._behind()):
            return {"health": "ok", "lag": max(waiting, short)}
        if short:
            self._next_audit = self._next_check = 0
        return {"health": "filling" if short else "ok", "lag": short}

    async def _behind(self) -> bool:
        fence = self._fence
        if not fence or fence.synced <= last_rewritten(self.source):
            return True
        return bool(_count(await self.source.changes(fence.cursor, 1)))

    async def _audit(self) -> bool:
        """Rebuild a mirror that has lost records. A difference counts only if no change can explain it."""
        if not await same_counts(self.source, self.target, settled=True):
            with suppress(Busy):
                async with copier(self.source, self.target, patience=0) as copy:
                    await copy.catch_up(most=_GENTLE, seconds=_ROUND_SECONDS)
                    where = copy.lease.fence.cursor
                    if not await copy.agrees() and not _count(await self.source.changes(where, 1)):
                        copy.start_over()
                self._fence = copy.lease.fence
        self._next_audit = monotonic() + AUDIT_SECONDS
        return bool(self._fence and self._fence.synced)


def _count(page: Changes) -> int:
    return len(page.records) + len(page.erased)
