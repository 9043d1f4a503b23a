"""Letting one process at a time do a job.

On one machine a file lock is best: it ends with its process, and never sooner. Between machines, a lease in the
shared store does the same, but outlives a dead holder until its term ends.
"""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Protocol

from hanzo_recall.errors import ConfigError, Unavailable
from hanzo_recall.model import times
from hanzo_recall.retrying import Attempts


class Busy(Unavailable):
    """Another process has the lock or the lease."""

    def __init__(self, doing: str) -> None:
        super().__init__(f"Another process is {doing}. If it is suspended, resume or end it; then try again.")


class StateStore(Protocol):
    """The part of a store that a lease needs."""

    async def state(self, prefix: str = "") -> dict[str, str]: ...

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool: ...


@asynccontextmanager
async def file_lock(file: Path, doing: str, *, wait: float) -> AsyncIterator[None]:
    """Raises `Busy` after `wait` seconds. `doing` completes the sentence "Another process is ..."."""
    from filelock import FileLock, Timeout

    lock = FileLock(file, mode=0o600, thread_local=False)
    async for _ in Attempts(pause=0.005, seconds=wait):
        try:
            for folder in file.parent.parent, file.parent:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock.acquire(blocking=False)
            break
        except Timeout:
            continue
        except OSError as error:
            raise ConfigError(f"No lock can be made in {file.parent} ({error.strerror}). Make it writable.") from error
    else:
        raise Busy(doing)
    try:
        yield
    finally:
        lock.release()


class Lease:
    """It is kept in an entry of the store's state: a JSON object with `holder`, `lease` and any fields of the caller's.

    `lease` is the end of the term, in nanoseconds. Processes that also take a file lock can share a `holder` name,
    so that they need not wait out the term of one that died.
    """

    def __init__(self, store: StateStore, key: str, seconds: float, holder: str | None = None) -> None:
        self.entry: str | None = None
        """The entry's text, as this process last read or wrote it."""
        self._store, self._key = store, key
        self._term = int(seconds * 10**9)
        self._holder = holder or os.urandom(8).hex()
        self._renewed: int | None = None

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.entry or "{}"))

    async def is_free(self, *, wait: float = 0) -> bool:
        """Read the entry, for up to `wait` seconds, until no other holder has the lease."""
        self._renewed = None
        async for _ in Attempts(pause=0.05, seconds=wait):
            self.entry = (await self._store.state(self._key)).get(self._key)
            left = self.fields.get("lease", 0) - _now()
            # An end that is too far off was written by a wrong clock.
            if self.fields.get("holder") == self._holder or not 0 < left < 2 * self._term:
                return True
        return False

    async def acquire(self, *, wait: float = 0, **fields: Any) -> bool:
        """Take the lease, or keep it. While most of the term is left, this makes no call to the store."""
        if self._renewed is not None and abs(_now() - self._renewed) < self._term // 3:
            return True
        while await self.is_free(wait=wait):
            if await self.renew(**fields):
                return True
        return False

    async def renew(self, **fields: Any) -> bool:
        """Start a new term. False if another process has changed the entry since this one read or wrote it."""
        now = _now()
        swapped = await self._swap(json.dumps(fields | {"holder": self._holder, "lease": now + self._term}))
        self._renewed = now if swapped else None
        return swapped

    async def release(self, **fields: Any) -> bool:
        """Give the lease up, if this process has it. The entry keeps these fields, or is deleted if there are none."""
        held, self._renewed = self._renewed is not None, None
        return held and await self._swap(json.dumps(fields | {"holder": "", "lease": 0}) if fields else None)

    async def _swap(self, entry: str | None) -> bool:
        if swapped := await self._store.swap_state(self._key, self.entry, entry):
            self.entry = entry
        return swapped


def _now() -> int:
    return times.now() * 1000
