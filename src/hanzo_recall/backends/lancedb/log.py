"""The store as a log: one table that only grows at its end, in which the last row for an id is the truth.

Lance has no conditional commit, but it numbers appended rows in commit order. So a writer puts in each row the
number that it expects, and a row counts only if it got that number. A commit that another one overtook is void
for every reader, and its writer decides again. That gives compare-and-set, fencing and an ordered feed at once,
on S3 too. And since appends conflict with nothing, compaction runs beside them.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import TypeVar

import lancedb
import pyarrow as pa

from hanzo_recall.backends.lancedb.row_index import COLUMNS, Places, RowIndex
from hanzo_recall.backends.lancedb.rows import FORMAT_KEY, ROW_ID, SCHEMA, Row
from hanzo_recall.backends.lancedb.storage import ENGINE_ERRORS, Storage
from hanzo_recall.errors import BackendError, Unavailable
from hanzo_recall.plugins.protocol import check_format

T = TypeVar("T")

TABLE = "recall_log"
CALL_SECONDS = 60

_RETRIES = 8
_BATCH = 10_000
_REBASE_SECONDS = 0.5
_PAUSE_EVERY_COMMITS = 16


class Log:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.index = RowIndex()
        self.version = 0
        self._table: lancedb.AsyncTable | None = None
        self._lock = asyncio.Lock()
        self._outage: BackendError | None = None
        self._round_trip, self._committed_at, self._backed_off_at = 0.0, 0.0, -1

    @property
    def table(self) -> lancedb.AsyncTable:
        if self._table is None:
            raise BackendError(f"The LanceDB store {self.storage.location} is closed. Call initialize() first.")
        return self._table

    async def open(self) -> None:
        async with self._call():
            if self._table is not None:
                return
            async with self.storage.short_timeout():
                await self.storage.connect()
            table = await self.storage.table(TABLE, SCHEMA)
            if not (found := int(((await table.schema()).metadata or {}).get(FORMAT_KEY, 0))):
                raise BackendError(f"{self.storage.location} has a table {TABLE} that is not ours. Use another path.")
            check_format(found, f"The LanceDB store {self.storage.location}")
            self._table = table

    def close(self) -> None:
        self._table, self.index, self.version = None, RowIndex(), 0

    async def latest(self) -> RowIndex:
        async with self._call():
            return await self._retrying(self._catch_up)

    async def reading(self, work: Callable[[RowIndex], Awaitable[T]]) -> T:
        """Run `work` on the latest version."""

        async def attempt(version: int) -> T:
            return await work(await self._catch_up(version))

        async with self._call():
            return await self._retrying(attempt)

    async def append(self, decide: Callable[[RowIndex], tuple[list[Row], T]]) -> T:
        """Commit the rows that `decide` gives, atomically with what it saw. It may be asked several times."""
        async with self._call(), self.storage.lock("write"):
            for losses in count():
                await self._back_off(losses)
                rows, result = decide(await self._retrying(self._catch_up))
                if not rows or await self._commit(rows):
                    break
        return result

    async def take(self, places: Places, columns: list[str]) -> pa.Table:
        """These rows, in this order. Call it within `reading`."""
        if not len(places):
            return SCHEMA.empty_table()
        rows = await self.table.take_row_ids(self.index["seq"][places].tolist()).select(columns).to_arrow()
        if len(rows) != len(places):
            raise OSError("rows are missing from the table")
        return rows

    @asynccontextmanager
    async def _call(self) -> AsyncIterator[None]:
        """One call at a time. If one meets an outage, those queued behind it fail at once with the same error."""
        earlier = self._outage
        async with self._lock:
            if self._outage is not earlier:
                raise Unavailable(str(self._outage))
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    yield
            except ENGINE_ERRORS as error:
                failure = self.storage.explain(error)
                if isinstance(failure, Unavailable):
                    self._outage = failure
                # The cause may quote a key.
                raise failure from None

    async def _retrying(self, work: Callable[[int], Awaitable[T]]) -> T:
        """Give `work` the latest version, and a later one if a clean-up removes the files that it is reading."""
        version = await self._check_out()
        for attempt in range(_RETRIES):
            try:
                return await work(version)
            except ENGINE_ERRORS:
                failed, version = version, await self._check_out()
                # The vector tables have versions of their own.
                if version == failed and attempt >= 2:
                    raise
        return await work(version)

    async def _check_out(self) -> int:
        async with self.storage.short_timeout():
            checkout: Callable[[], Awaitable[None]] = self.table.checkout_latest
            try:
                await checkout()
            except ENGINE_ERRORS:
                # The version that was listed as the latest can be cleaned up before it is read.
                await checkout()
        return int(await self.table.version())

    async def _catch_up(self, version: int) -> RowIndex:
        if version == self.version:
            return self.index
        if version < self.version or self.index.outdated > _BATCH + len(self.index) // 2:
            self.index = RowIndex()
        query = self.table.query().where(f"{ROW_ID} >= {self.index.next_seq}").select(COLUMNS).with_row_id()
        rows = (await query.to_arrow()).sort_by(ROW_ID)
        for start in range(0, len(rows), _BATCH):
            self.index.extend(rows.slice(start, _BATCH))
            await asyncio.sleep(0)
        self.version = version
        return self.index

    async def _back_off(self, losses: int) -> None:
        """Pause after any writer's void commit. If only the loser paused, a busy writer would starve the others."""
        if losses or self.index.last_void > self._backed_off_at:
            self._backed_off_at = self.index.last_void
            await asyncio.sleep(random.uniform(0, self._round_trip * min(6 + 2 * losses, 20)))
        elif self.storage.remote and self.version % _PAUSE_EVERY_COMMITS == 0:
            # A writer that cannot commit at all leaves no void commit to see, so pause now and then anyway.
            await asyncio.sleep(self._committed_at + 6 * self._round_trip - time.monotonic())

    async def _commit(self, rows: list[Row]) -> bool:
        """Append rows, and say whether they count."""
        first, stamp = self.index.next_seq, time.time_ns() + random.randrange(1000)
        numbered = [row | {"seq": seq, "stamp": stamp} for seq, row in enumerate(rows, first)]
        batch = pa.Table.from_pylist(numbered, SCHEMA)
        began = time.monotonic()
        if not await self._add(batch, first, stamp):
            return False
        self._committed_at = time.monotonic()
        self._round_trip = min(self._committed_at - began, 2 * self._round_trip + 0.02, 0.5)
        won = await self._retrying(lambda _: _stamp_of(self.table, first)) == stamp
        if won and await self.table.version() == self.version + 1:
            # No other commit came between, so these rows need not be read back.
            self.index.extend(batch.append_column(ROW_ID, batch["seq"]))
            self.version += 1
        return won

    async def _add(self, batch: pa.Table, first: int, stamp: int) -> bool:
        """False if it was given up, because another commit has taken its place and it could only be void.

        Lance would keep rebasing it, more slowly than a busy writer commits, and fail after 30 s.
        """
        adding = asyncio.ensure_future(self.table.add(batch, write_parallelism=1))
        try:
            while self.storage.remote and (await asyncio.wait([adding], timeout=_REBASE_SECONDS))[1]:
                with suppress(*ENGINE_ERRORS):
                    if await _stamp_of(await self.storage.table(TABLE), first) not in (None, stamp):
                        return False
            await adding
        finally:
            adding.cancel()
        return True


async def _stamp_of(table: lancedb.AsyncTable, seq: int) -> int | None:
    rows = await table.take_row_ids([seq]).select(["stamp"]).to_arrow()
    return next(iter(rows["stamp"].to_pylist()), None)
