"""The right to write to a mirror, which one process has at a time.

On one machine a file lock decides: it ends with its process and never sooner, so a copier that was paused
cannot wake up to overwrite newer data. Between machines a lease in the mirror's fence decides.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from time import monotonic, time_ns
from typing import Any

from filelock import FileLock, Timeout

from hanzo_recall.errors import BackendError, ConfigError, Unavailable
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.fence import Fence, fence_of, machine, swap_fence
from hanzo_recall.routing.tasks import cancel, running, spawn

LEASE_NS = 30 * 10**9
RENEW_NS = 10**9
_LANDING_SECONDS = 2


class Busy(Unavailable):
    """Another process is copying to this store."""

    def __init__(self, name: str) -> None:
        super().__init__(f"Another process is copying to {name}. If it is suspended, resume or end it; then try again.")


@asynccontextmanager
async def locked(name: str, trace: Path, seconds: float) -> AsyncIterator[None]:
    lock, deadline = FileLock(trace.with_suffix(".lock"), thread_local=False), monotonic() + seconds
    while not lock.is_locked:
        try:
            trace.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            trace.parent.mkdir(mode=0o700, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            if monotonic() >= deadline:
                raise Busy(name) from None
            await asyncio.sleep(0.02)
        except OSError as error:
            raise ConfigError(
                f"Copying needs a lock in {trace.parent} ({error.strerror}). Make it writable."
            ) from error
    try:
        yield
    finally:
        lock.release()


def held_elsewhere(fence: Fence) -> bool:
    return fence.holder not in ("", machine()) and fence.lease > time_ns()


class Lease:
    """Made under the file lock. `fence` is changed freely, and reaches the store at the next renewal."""

    def __init__(self, target: Backend, stored: Fence, wanted: Fence) -> None:
        self.fence = wanted
        self._target = target
        self._stored: Fence | None = stored
        self._renewed = 0
        self._writing: asyncio.Task[Any] | None = None

    async def renew(self) -> None:
        now = time_ns()
        await self._store(self.fence._replace(holder=machine(), lease=now + LEASE_NS))
        self._renewed = now

    async def keep(self) -> None:
        if not 0 <= time_ns() - self._renewed < RENEW_NS:
            await self.renew()

    async def write(self, change: Coroutine[Any, Any, Any]) -> None:
        """Make a change that skips the fence. It starts only while most of the lease is left."""
        try:
            await self.keep()
        except BaseException:
            change.close()
            raise
        self._writing = spawn(change)
        await asyncio.shield(self._writing)
        if time_ns() - self._renewed > LEASE_NS:
            await self._check_late_write()

    async def give_up_fence(self) -> None:
        """The store is no longer a mirror. A writer that was sent here may have been first to say so."""
        await swap_fence(self._target, self._stored, None)
        self._stored = None

    async def release(self) -> None:
        if self._stored:
            await self._store(self.fence._replace(holder="", lease=0))

    async def land(self) -> None:
        """A write must not be on its way when the lock is let go."""
        if writing := running(self._writing):
            await asyncio.wait([writing], timeout=_LANDING_SECONDS)
            await cancel(writing)

    async def _store(self, fence: Fence) -> None:
        if not await swap_fence(self._target, self._stored, fence):
            self._stored = None
            raise Unavailable(f"{self._target.name} changed while it was being copied to. Try again.")
        self._stored = fence

    async def _check_late_write(self) -> None:
        """If another machine took over meanwhile, the write may have replaced newer data: have all compared again."""
        try:
            await self.renew()
        except Unavailable:
            with suppress(BackendError):
                while fence := await fence_of(self._target):
                    if await swap_fence(self._target, fence, fence._replace(cursor=None, synced=0)):
                        break
            raise
