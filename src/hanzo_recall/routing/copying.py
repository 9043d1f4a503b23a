"""Making a mirror equal to its primary."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from math import inf
from time import monotonic, time_ns

from hanzo_recall.errors import BackendError, ConfigError, Unavailable
from hanzo_recall.model import labels, times
from hanzo_recall.model.record import Changes, Filter, Record
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.comparing import BULK, Surplus, feed, held
from hanzo_recall.routing.fence import LINEAGE, Fence, fence_of, lineage_of, note, put_note, swap_fence
from hanzo_recall.routing.lease import Busy, Lease, held_elsewhere, locked
from hanzo_recall.routing.primary import SHARED
from hanzo_recall.routing.router import Progress
from hanzo_recall.routing.tasks import cancel, spawn


class Occupied(ConfigError):
    """The store holds memories of its own, which copying would destroy."""

    @classmethod
    def of(cls, source: Backend, target: Backend) -> "Occupied":
        use = f"hanzo-recall use {target.name}"
        return cls(
            f"{target.name} at {target.location} holds other memories, so it cannot become a copy of {source.name},"
            f" and was left as it is. Set an empty place for it. Or make it the primary as it is with `{use} --force`;"
            f" `{use}` then adds the memories of {source.name} to it."
        )


@asynccontextmanager
async def copier(source: Backend, target: Backend, *, patience: float) -> AsyncIterator["Copier"]:
    """Make `target` a mirror of `source` if it is none yet, and be the one process that writes to it."""
    await asyncio.gather(source.open(), target.open())
    deadline = monotonic() + patience
    async with locked(target.name, target.trace, patience):
        while (fence := await fence_of(target)) and held_elsewhere(fence):
            if monotonic() >= deadline:
                raise Busy(target.name)
            await asyncio.sleep(0.05)
        lease = await _claim(source, target, fence)
        try:
            await lease.renew()
            yield Copier(source, target, lease)
            await lease.release()
        finally:
            await lease.land()


async def _claim(source: Backend, target: Backend, fence: Fence | None) -> Lease:
    # Read after the target's fence: a store that has just handed over must not claim its heir.
    if await fence_of(source) or (fence and fence.until):
        raise Unavailable(f"The primary is changing, so nothing was copied to {target.name}. Try again.")
    lineage = await lineage_of(source)
    wanted = Fence(lineage[0], source.name, source.location, retired=bool(fence and fence.retired))
    if not (rewritten := source.trace.with_suffix(".rewritten")).exists():
        rewritten.touch()
    if fence and fence.source == lineage[0]:
        return Lease(target, fence, fence._replace(name=source.name, location=source.location))
    if fence and fence.source in lineage:
        return Lease(target, fence, wanted)
    if not fence and (await note(target, LINEAGE) or "").startswith(lineage[0]):
        raise ConfigError(f"{target.name} at {target.location} is the same store as {source.name}. Set another place.")
    # Asked again behind the fence, which alone stops whoever else writes there.
    surplus = Surplus(target, source)
    if not await surplus.exists():
        if not await swap_fence(target, fence, wanted):
            raise Busy(target.name)
        if not await surplus.exists():
            return Lease(target, wanted, wanted)
        await swap_fence(target, wanted, fence)
    raise Occupied.of(source, target)


class Copier:
    def __init__(self, source: Backend, target: Backend, lease: Lease) -> None:
        self.source, self.target, self.lease = source, target, lease
        self.verifying = False
        """Whether each record is compared with what the target gives back for it."""
        self._unverified: list[Record] = []

    def start_over(self) -> None:
        """Compare everything again. Until that is done, the mirror serves no reads."""
        self.lease.fence = self.lease.fence._replace(cursor=None, synced=0)

    async def catch_up(
        self, progress: Progress | None = None, *, most: int = BULK, seconds: float = inf, to_the_end: bool = False
    ) -> bool:
        """Copy what has changed. False if the time ran out first.

        A busy primary's feed never runs dry, so this stops at a short page unless told to go `to_the_end`.
        """
        lease, deadline, began = self.lease, monotonic() + seconds, time_ns()
        rebuilding = not lease.fence.synced
        blank = rebuilding and not await self.target.size()
        done, total = 0, await self.source.size() if progress else 0
        async with aclosing(feed(self.source, lease.fence.cursor, most)) as pages:
            async for page, last in pages:
                await self._apply(page, compare=rebuilding and not blank)
                lease.fence = lease.fence._replace(cursor=page.cursor)
                if progress:
                    progress(done := done + len(page.records), max(done, total))
                if last and not to_the_end:
                    break
                if monotonic() > deadline:
                    return False
        await self._verify(self._unverified)
        self._unverified = []
        if rebuilding and not blank and not await self.agrees():
            await self._remove_extras()
        await self._copy_shared_notes()
        lease.fence = lease.fence._replace(synced=began)
        return True

    async def agrees(self, *, settled: bool = False) -> bool:
        return await same_counts(self.source, self.target, settled=settled)

    async def purge(self, ids: Sequence[str]) -> None:
        await self.lease.write(erase_gone(self.source, self.target, ids))

    async def _apply(self, page: Changes, *, compare: bool) -> None:
        """The page before is read back while this one is written."""
        records = await self._differing(page.records) if compare else page.records
        changing = {*page.erased, *(record.id for record in page.records)}
        checking = spawn(self._verify([record for record in self._unverified if record.id not in changing]))
        try:
            if records:
                await self.lease.write(self.target.write(records, copy=True))
            if page.erased:
                await self.lease.write(self.target.erase(page.erased, copy=True))
            await self.lease.keep()
            await checking
        finally:
            await cancel(checking)
        self._unverified = records if self.verifying else []

    async def _verify(self, records: Sequence[Record]) -> None:
        if wrong := await self._differing(records):
            raise BackendError(
                f"{self.target.name} did not give back memory {wrong[0].id} as it was written, so {self.source.name}"
                " stays the primary. Run `hanzo-recall doctor`, or choose another backend."
            )

    async def _differing(self, records: Sequence[Record]) -> list[Record]:
        there = await held(self.target, records)
        return [record for record in records if there.get(record.id) != record]

    async def _remove_extras(self) -> None:
        """What was purged under an earlier primary is in no feed of this one."""
        async with aclosing(feed(self.target)) as pages:
            async for page, _ in pages:
                wanted = await held(self.source, page.records)
                extras = [record.id for record in page.records if record.id not in wanted]
                if extras and (await lineage_of(self.source))[0] != self.lease.fence.source:
                    raise Unavailable(f"{self.source.name} was emptied while it was being copied. Check its server.")
                await (self.lease.write(self.target.erase(extras, copy=True)) if extras else self.lease.keep())

    async def _copy_shared_notes(self) -> None:
        wanted, there = await asyncio.gather(self.source.state(SHARED), self.target.state(SHARED))
        for key in {key for key, _ in wanted.items() ^ there.items()}:
            await self.lease.write(put_note(self.target, key, wanted.get(key)))


async def same_counts(source: Backend, target: Backend, *, settled: bool = False) -> bool:
    """`settled` leaves out the last seconds' memories, so that the answer can be yes while others write."""
    where = Filter(until=times.now() - 2 * times.SECOND if settled else None)
    ours, theirs = await asyncio.gather(*(each.tally([labels.STATES], where) for each in (source, target)))
    return sum(ours.values()) == sum(theirs.values())


async def erase_gone(source: Backend, target: Backend, ids: Sequence[str]) -> None:
    """An id derives from its text, so one that was purged may have been saved again already."""
    if gone := set(ids).difference(record.id for record in await source.read(ids=ids)):
        await target.erase(list(gone), copy=True)


async def own_fence(source: Backend, target: Backend) -> Fence | None:
    """The target's fence, if it follows this source."""
    fence = await fence_of(target)
    return fence if fence and (await note(source, LINEAGE) or "").startswith(fence.source) else None
