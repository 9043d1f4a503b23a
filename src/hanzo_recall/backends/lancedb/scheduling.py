"""When the store is compacted. What is due is read from the store, so any process picks up what another left."""

import asyncio
import logging
import time
from collections.abc import Callable

from hanzo_recall.backends.lancedb.compaction import compact
from hanzo_recall.backends.lancedb.log import Log
from hanzo_recall.backends.lancedb.row_index import RowIndex
from hanzo_recall.backends.lancedb.rows import Row, marks
from hanzo_recall.backends.lancedb.storage import ENGINE_ERRORS
from hanzo_recall.background.runner import Runner
from hanzo_recall.errors import BackendError

logger = logging.getLogger(__name__)

# A pass is due after this many commits, or this many rows that are not indexed.
_COMMITS = 48
_ROWS = 1000
_GRACE_SECONDS = 5
_LEASE_SECONDS = 30
_LONGEST_SECONDS = 600
_TICK_SECONDS = 0.1


class Compactor:
    def __init__(self, log: Log) -> None:
        self._log, self._storage = log, log.storage
        self._runner, self._lock = Runner(), asyncio.Lock()
        self._closing, self._last_pass, self._lease = False, 0.0, 0

    def start_if_due(self) -> None:
        if self._due():
            self._runner.start("LanceDB's compaction", self._round)

    async def finish(self) -> None:
        """Wait for what is due, so that it gets done for people who only run short commands."""
        self._closing = True
        await self._runner.wait()
        self._closing = False

    async def clear_erased(self) -> None:
        """Return once no file holds the text of an erased record."""
        if self._log.index.holds_erased_text:
            await self._run(0, wanted=lambda: self._log.index.holds_erased_text)

    def _due(self) -> bool:
        index = self._log.index
        commits = self._log.version - index.marks.get("version", 0)
        return commits >= _COMMITS or index.next_seq - index.indexed >= _ROWS or index.holds_erased_text

    async def _round(self) -> float | None:
        """While writes go on, a pass keeps recent versions for their readers. A last pass removes those."""
        idle = time.monotonic() - self._last_pass
        try:
            if self._closing or (idle >= _GRACE_SECONDS and not self._due()):
                await self._run(0)
                return _TICK_SECONDS if self._due() and not self._closing else None
            if idle >= _GRACE_SECONDS / 10 and self._due():
                await self._run(_GRACE_SECONDS, wanted=self._due)
                self._last_pass = time.monotonic()
        except BackendError as error:
            logger.warning("Compaction is put off until a later write. %s", error)
            return None
        return _TICK_SECONDS

    async def _run(self, grace: float, wanted: Callable[[], bool] = lambda: True) -> None:
        """One pass, if it is still wanted once it has the lock. Files younger than `grace` seconds are kept."""
        try:
            # The lock has the name under which servers of format 1 take it.
            async with asyncio.timeout(_LONGEST_SECONDS), self._lock, self._storage.lock("upkeep"):
                if await self._claim(wanted):
                    await self._watch(asyncio.create_task(compact(self._log, grace)))
        except ENGINE_ERRORS as error:
            raise self._storage.explain(error) from None

    async def _claim(self, wanted: Callable[[], bool]) -> bool:
        """Whether to go ahead. Two passes at once would conflict, and S3 has no locks, so there it takes a lease.

        That is a timestamp in the log and no `Lease`, because servers of format 1 compact too and heed only this.
        """

        def decide(index: RowIndex) -> tuple[list[Row], bool | None]:
            now, lease = time.time_ns(), index.marks.get("lease", 0)
            if not wanted():
                return [], False
            if self._storage.remote and lease != self._lease and abs(now - lease) < _LEASE_SECONDS * 10**9:
                return [], None
            self._lease = now
            return marks(lease=now) if self._storage.remote else [], True

        while (claimed := await self._log.append(decide)) is None:
            await asyncio.sleep(2 * _TICK_SECONDS)
        return claimed

    async def _watch(self, work: asyncio.Task[None]) -> None:
        """Wait for long work, but only while the store still answers."""
        try:
            while not (await asyncio.wait([work], timeout=2))[0]:
                await self._log.latest()
            work.result()
        finally:
            work.cancel()
