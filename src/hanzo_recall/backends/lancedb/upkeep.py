"""Keeping files and disk proportional to the data: drop replaced rows, merge files, index, remove old versions.

What is due is read from the store, so any process picks up what another left. The work runs in the background
on handles of its own, and calls go on meanwhile.
"""

import asyncio
import logging
import random
import time
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lancedb import AsyncTable

from hanzo_recall.backends.lancedb import keywords, vectors
from hanzo_recall.backends.lancedb.log import GRACE_SECONDS, TABLE, Log
from hanzo_recall.backends.lancedb.outline import Outline, Places
from hanzo_recall.backends.lancedb.rows import ROW_ID, Kind, Row
from hanzo_recall.backends.lancedb.storage import ENGINE_ERRORS
from hanzo_recall.errors import BackendError

logger = logging.getLogger(__name__)

_COMMITS = 48
_ROWS = 1000
_FILE_ROWS = 32_768
_ATTEMPTS = 5
_PAUSE_SECONDS = 0.5
_LONGEST_SECONDS = 600


class Upkeep:
    def __init__(self, log: Log) -> None:
        self._log, self._storage = log, log.storage
        self._task: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._turn = asyncio.Lock()

    def nudge(self) -> None:
        """Call after a write."""
        if self._due() and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._background())

    async def finish(self) -> None:
        """Wait for what is due, so that it gets done for people who only run short commands."""
        task, self._task = self._task, None
        if task:
            self._closing.set()
            await task
            self._closing.clear()

    async def scrub(self) -> None:
        """Return once no file holds the text of an erased record."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                return await self._run(0, only_if_due=True) if _unscrubbed(self._log.outline) else None
            except BackendError as error:
                # On S3 another process's upkeep can overtake ours.
                if attempt == _ATTEMPTS or "conflict" not in str(error).lower():
                    raise
            await asyncio.sleep(random.uniform(0, attempt * _PAUSE_SECONDS))

    def _due(self) -> bool:
        outline = self._log.outline
        commits = self._log.version - int(outline.marks.get("version", 0))
        return commits >= _COMMITS or outline.next_seq - outline.indexed >= _ROWS or _unscrubbed(outline)

    async def _background(self) -> None:
        try:
            while self._due():
                while self._due() and not self._closing.is_set():
                    await self._run(GRACE_SECONDS, only_if_due=True)
                    await self._pause(_PAUSE_SECONDS)
                rest_until = time.monotonic() + GRACE_SECONDS
                while not (self._due() or self._closing.is_set()) and time.monotonic() < rest_until:
                    await self._pause(_PAUSE_SECONDS)
                if self._closing.is_set() or not self._due():
                    # The writes have stopped, so no later pass would remove what the last one had to keep.
                    await self._run(0, only_if_due=False)
                if self._closing.is_set():
                    return
        except BackendError as error:
            logger.info("Compaction is put off until a later write. %s", error)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), seconds)

    async def _run(self, grace: float, *, only_if_due: bool) -> None:
        try:
            async with asyncio.timeout(_LONGEST_SECONDS), self._turn, self._storage.lock("upkeep"):
                await self._log.reading(_itself)
                if self._due() or not only_if_due:
                    await self._tidy(grace)
        except ENGINE_ERRORS as error:
            raise self._storage.explain(error) from None

    async def _tidy(self, grace: float) -> None:
        # Marked first, so that other processes no longer find the work due.
        await self._mark("version", self._log.version)
        outline = await self._log.reading(_itself)
        start, end, scrub = outline.indexed, outline.next_seq, _unscrubbed(outline)
        seqs, current = outline["seq"], outline["current"].copy()
        kept = seqs[current]
        erasures = np.flatnonzero(current & (outline["kind"] == Kind.ERASED) & (seqs >= start))
        models = {model: np.array(places) for model, places in outline.models.items()}
        table = await self._storage.table(TABLE)

        for (model, dims), places in models.items():
            copy = await self._storage.table(vectors.table_name(model, dims), vectors.schema(dims))
            new = seqs[places[current[places] & (seqs[places] >= start)]]
            await vectors.add(copy, table, new, dims)
            copied = (await copy.query().where(f"seq < {end}").select(["seq"]).to_arrow())["seq"].to_numpy()
            await _drop(copy, "seq", np.setdiff1d(copied, kept))
            await vectors.index(copy, afresh=scrub)
            await _compact(copy, grace, scrub)

        rows = await table.query().where(f"{ROW_ID} < {end}").select(["id", "stamp"]).with_row_id().to_arrow()
        if self._storage.remote:
            # Without a lock, a writer may yet look for the row that it has just sent.
            settled = pc.field("stamp") < time.time_ns() - GRACE_SECONDS * 10**9
            erased = pa.array([outline.ids[place] for place in erasures], pa.string())
            rows = rows.filter(settled | pc.field("id").isin(erased))
        await _drop(table, ROW_ID, np.setdiff1d(rows[ROW_ID].to_numpy().astype(np.int64), kept, assume_unique=True))
        if scrub or not await table.list_indices():
            # An index that is merely updated keeps the terms of deleted rows.
            await table.create_index("terms", config=keywords.INDEX)
        await _compact(table, grace, scrub)
        await self._mark("indexed", end)

    async def _mark(self, name: str, value: int) -> None:
        def decide(outline: Outline) -> tuple[list[Row], None]:
            return [{"kind": Kind.MARK, "id": name, "note": str(max(value, int(outline.marks.get(name, 0))))}], None

        await self._log.append(decide)


async def _itself(outline: Outline) -> Outline:
    return outline


def _unscrubbed(outline: Outline) -> bool:
    return outline.last_erasure >= outline.indexed


async def _drop(table: AsyncTable, column: str, numbers: Places) -> None:
    if len(numbers):
        await table.delete(f"{column} IN ({', '.join(map(str, numbers.tolist()))})")


async def _compact(table: AsyncTable, grace: float, scrub: bool) -> None:
    async def optimize(age: float) -> None:
        await table.optimize(
            cleanup_older_than=timedelta(seconds=age, milliseconds=1),
            compaction_options={
                "target_rows_per_fragment": _FILE_ROWS,
                "materialize_deletions_threshold": 0.0 if scrub else 0.2,
                "num_threads": 1,
            },
        )

    await optimize(0 if scrub else grace)
    if scrub or not grace:
        # Lance cleans up before it indexes, and spares the last millisecond, so one pass leaves files behind.
        await asyncio.sleep(0.002)
        await optimize(0)
