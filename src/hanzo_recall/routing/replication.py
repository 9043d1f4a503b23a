"""Copying a primary's changes to a mirror.

One process does so at a time. Each write carries the text of the mirror's fence as a fencing token, so the mirror
refuses a process that stalled and lost its lease meanwhile.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from math import inf
from time import monotonic, time_ns

from hanzo_recall.background.lease import Busy, Lease, file_lock
from hanzo_recall.background.runner import cancel, spawn
from hanzo_recall.errors import BackendError, ConfigError, Unavailable
from hanzo_recall.model import times
from hanzo_recall.model.record import Changes, Filter, Record
from hanzo_recall.plugins.protocol import FENCE
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.plugins.state import get_entry
from hanzo_recall.routing.backend import Backend, local_file
from hanzo_recall.routing.fence import (
    CHECKPOINT,
    LINEAGE,
    SHARED,
    Fence,
    fence_of,
    is_copy_of,
    lineage_of,
    machine,
    new_identity,
    parse,
)
from hanzo_recall.routing.reconcile import BULK, change_pages, count_unmerged, was_mirror_of

LEASE_SECONDS = 30
COPIER_WAIT_SECONDS = 45
"""How long a command waits for another copier: longer than the lease of one that died on another machine."""


class Occupied(ConfigError):
    """The store holds memories that the primary lacks, which copying would destroy."""

    def __init__(self, message: str, ahead_by: int = 0) -> None:
        super().__init__(message)
        self.ahead_by = ahead_by
        """How many such memories it holds, if it is a mirror of this primary. Otherwise 0."""


async def refusal(source: Backend, target: Backend, fence: Fence | None) -> Occupied | None:
    """Why the target, which has this fence, cannot be made equal to the source."""
    if await is_copy_of(source, fence):
        return None
    ahead = await was_mirror_of(source, fence)
    if not (count := await count_unmerged(target, source, enough=None if ahead else 1)):
        return None
    place, use = f"{target.name} at {target.location}", f"hanzo-recall use {target.name}"
    if ahead:
        return Occupied(
            f"The mirror {place} holds memories that {source.name} has lost, as after a restore from a backup, so it"
            f" was left as it is. To bring them back, run `hanzo-recall use {source.name}`.",
            count,
        )
    return Occupied(
        f"{place} holds other memories, so it cannot become a copy of {source.name}, and was left as it is. Set an"
        f" empty place for it. Or make it the primary as it is with `{use} --force`; `{use}` then adds the memories"
        f" of {source.name} to it."
    )


def copy_lock(name: str, location: str, *, wait: float) -> AbstractAsyncContextManager[None]:
    return file_lock(local_file(name, location).with_suffix(".lock"), f"copying to {name}", wait=wait)


@asynccontextmanager
async def copier(source: Backend, target: Backend, *, wait: float) -> AsyncIterator["Copier"]:
    """Make `target` a mirror of `source` if it is none yet, and be the one process that writes to it."""
    await asyncio.gather(source.open(), target.open())
    async with copy_lock(target.name, target.location, wait=wait):
        lease = Lease(target, FENCE, LEASE_SECONDS, machine())
        if not await lease.is_free(wait=wait):
            raise Busy(f"copying to {target.name}")
        copy = Copier(source, target, lease, await _claim(source, target, lease))
        yield copy
        await lease.release(**copy.fence.fields())


async def _claim(source: Backend, target: Backend, lease: Lease) -> Fence:
    """Take the mirror's lease, and return its fence, which says where copying resumes."""
    old = parse(lease.entry) if lease.entry else None
    # The source is checked second, so that one which has just handed over cannot make the new primary its mirror.
    if await fence_of(source) or (old and old.until):
        raise Unavailable(f"The primary is changing, so nothing was copied to {target.name}. Try again.")
    identity = (await lineage_of(source))[0]
    if not old and (await get_entry(target, LINEAGE) or "").startswith(identity):
        raise ConfigError(f"{target.name} at {target.location} is the same store as {source.name}. Set another place.")
    if not (rewritten := source.local_file.with_suffix(".rewritten")).exists():
        rewritten.touch()
    fence = Fence(identity, source.name, source.location, retired=bool(old and old.retired), mirror_id=new_identity())
    if old and old.source == identity and await is_copy_of(source, old):
        fence = old._replace(name=source.name, location=source.location, mirror_id=old.mirror_id or fence.mirror_id)
    elif error := await refusal(source, target, old):
        raise error
    if not await lease.renew(**fence.fields()):
        raise Busy(f"copying to {target.name}")
    # Only the fence stops others from writing there, so a store that had none is checked again.
    if not old and (error := await refusal(source, target, None)):
        await lease.release()
        raise error
    return fence


class Copier:
    def __init__(self, source: Backend, target: Backend, lease: Lease, fence: Fence) -> None:
        self.source, self.target, self.lease = source, target, lease
        self.fence = fence
        """The mirror's fence. A change to it is stored when the lease is next renewed or released."""
        self.verifying = False
        """Whether each record is read back and compared."""
        self._unverified: list[Record] = []

    def start_over(self) -> None:
        """Compare everything again. Until that is done, the mirror serves no reads."""
        self.fence = self.fence._replace(cursor=None, synced=0)

    async def renew(self) -> str:
        """Store the fence with a new term. Returns the fencing token."""
        if not await self.lease.renew(**self.fence.fields()) or not self.lease.entry:
            raise Unavailable(f"{self.target.name} changed while it was being copied to. Try again.")
        return self.lease.entry

    async def catch_up(
        self, progress: Progress | None = None, *, page_size: int = BULK, seconds: float = inf, drain: bool = False
    ) -> bool:
        """Copy what has changed. False if the time ran out first."""
        deadline, began = monotonic() + seconds, time_ns()
        comparing = not self.fence.synced and bool(await self.target.size())
        done, total = 0, await self.source.size() if progress else 0
        async with aclosing(change_pages(self.source, self.fence.cursor, page_size, drain=drain)) as pages:
            async for page in pages:
                await self._apply(page, await self._differing(page.records) if comparing else page.records)
                self.fence = self.fence._replace(cursor=page.cursor)
                if progress:
                    progress(done := done + len(page.records), max(done, total))
                if monotonic() > deadline:
                    return False
        await self._verify(self._unverified)
        self._unverified = []
        if comparing and not await same_size(self.source, self.target):
            await self._remove_extras()
        wanted, there = await asyncio.gather(self.source.state(SHARED), self.target.state(SHARED))
        for key in {key for key, _ in wanted.items() ^ there.items()}:
            await self.renew()
            await self.target.swap_state(key, there.get(key), wanted.get(key))
        self.fence = self.fence._replace(synced=began)
        return True

    async def _apply(self, page: Changes, records: list[Record]) -> None:
        """Write one page, while the page before is read back."""
        if not (page.records or page.erased):
            return
        changing = {*page.erased, *(record.id for record in page.records)}
        checking = spawn(self._verify([record for record in self._unverified if record.id not in changing]))
        try:
            token = await self._checkpoint()
            if records:
                await self.target.write(records, copy=token)
            if page.erased:
                await self.target.erase(page.erased, copy=token)
            await checking
        finally:
            await cancel(checking)
        self._unverified = records if self.verifying else []

    async def _checkpoint(self) -> str:
        """Increment the checkpoint in the primary, then in the mirror's fence. Returns the fencing token."""
        old = await get_entry(self.source, key := CHECKPOINT + self.fence.mirror_id)
        count = int(old or 0) + 1
        replaced = count <= self.fence.checkpoint or (
            not old and self.fence.source not in await lineage_of(self.source)
        )
        if replaced or not await self.source.swap_state(key, old, str(count)):
            raise Unavailable(f"{self.source.name} was replaced while it was being copied. Try again.")
        self.fence = self.fence._replace(checkpoint=count)
        return await self.renew()

    async def _verify(self, records: Sequence[Record]) -> None:
        if wrong := await self._differing(records):
            raise BackendError(
                f"{self.target.name} did not give back memory {wrong[0].id} as it was written, so {self.source.name}"
                " stays the primary. Run `hanzo-recall doctor`, or choose another backend."
            )

    async def _differing(self, records: Sequence[Record]) -> list[Record]:
        there = set(await self.target.read(ids=[record.id for record in records])) if records else set()
        return [record for record in records if record not in there]

    async def _remove_extras(self) -> None:
        """Erase what only the mirror holds. An erasure under an earlier primary is not in this one's feed."""
        async with aclosing(change_pages(self.target)) as pages:
            async for page in pages:
                extras = await absent_from(self.source, [record.id for record in page.records])
                token = await self._checkpoint()
                if extras:
                    await self.target.erase(extras, copy=token)


async def same_size(source: Backend, target: Backend, *, settled: bool = False) -> bool:
    """`settled` leaves out the last seconds' memories, so that the answer can be yes while others write."""
    where = Filter(until=times.now() - 2 * times.SECOND if settled else None)
    ours, theirs = await asyncio.gather(source.size(where), target.size(where))
    return ours == theirs


async def absent_from(store: Backend, ids: Sequence[str]) -> list[str]:
    return list(set(ids).difference(record.id for record in await store.read(ids=ids))) if ids else []
