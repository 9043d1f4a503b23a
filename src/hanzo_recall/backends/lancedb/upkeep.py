"""When the store is tidied. What is due is read from the store, so any process picks up what another left."""

import asyncio
import logging
import time
from collections.abc import Callable

from hanzo_recall.backends.lancedb.log import Log
from hanzo_recall.backends.lancedb.outline import Outline
from hanzo_recall.backends.lancedb.rows import Row, marks
from hanzo_recall.backends.lancedb.storage import ENGINE_ERRORS
from hanzo_recall.backends.lancedb.tidying import tidy
from hanzo_recall.errors import BackendError

logger = logging.getLogger(__name__)

_COMMITS = 48
_ROWS = 1000
_GRACE_SECONDS = 5
_LEASE_SECONDS = 30
_LONGEST_SECONDS = 600
_TICK_SECONDS = 0.1


class Upkeep:
    def __init__(self, log: Log) -> None:
        self._log, self._storage = log, log.storage
        self._task: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        self._closing = False
        self._lease = 0

    def nudge(self) -> None:
        """Call after a write. It starts what is due in the background."""
        if self._due() and (self._task is None or self._task.done()):
            self._closing = False
            self._task = asyncio.create_task(self._background())

    async def finish(self) -> None:
        """Wait for what is due, so that it gets done for people who only run short commands."""
        if self._task:
            self._closing = True
            await asyncio.wait([self._task])

    async def scrub(self) -> None:
        """Return once no file holds the text of an erased record."""
        if self._log.outline.unscrubbed:
            await self._run(0, wanted=lambda: self._log.outline.unscrubbed)

    def _due(self) -> bool:
        outline = self._log.outline
        commits = self._log.version - outline.marks.get("version", 0)
        return commits >= _COMMITS or outline.next_seq - outline.indexed >= _ROWS or outline.unscrubbed

    async def _background(self) -> None:
        try:
            while self._due():
                if not self._closing:
                    await self._run(_GRACE_SECONDS, wanted=self._due)
                await self._rest()
                if self._closing or not self._due():
                    # The writes have stopped, so no later pass would remove the files that the last one spared.
                    await self._run(0)
                if self._closing:
                    return
        except BackendError as error:
            logger.warning("Compaction is put off until a later write. %s", error)

    async def _rest(self) -> None:
        """For a moment if more is due, else until the spared files are old enough to go."""
        began = time.monotonic()
        while not self._closing and time.monotonic() - began < _GRACE_SECONDS / (10 if self._due() else 1):
            await asyncio.sleep(_TICK_SECONDS)

    async def _run(self, grace: float, wanted: Callable[[], bool] = lambda: True) -> None:
        """One pass, if it is still wanted once its turn has come. Files younger than `grace` seconds are kept."""
        try:
            async with asyncio.timeout(_LONGEST_SECONDS), self._turn, self._storage.lock("upkeep"):
                if await self._claim(wanted):
                    await self._watch(asyncio.create_task(tidy(self._log, grace)))
        except ENGINE_ERRORS as error:
            raise self._storage.explain(error) from None

    async def _claim(self, wanted: Callable[[], bool]) -> bool:
        """Whether to go ahead. Two passes would spoil each other, so on S3 it first takes a lease in the log."""

        def decide(outline: Outline) -> tuple[list[Row], bool | None]:
            now, lease = time.time_ns(), outline.marks.get("lease", 0)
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
