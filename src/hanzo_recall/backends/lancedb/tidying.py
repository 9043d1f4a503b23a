"""One pass of upkeep: drop replaced rows, merge files, bring the indexes up to date, remove old versions.

It works on handles of its own, so calls go on meanwhile. After an erasure the pass is a *scrub*: it rewrites every
file that has a deleted row, builds the indexes afresh, and spares no old version.
"""

import asyncio
import time
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lancedb import AsyncTable

from hanzo_recall.backends.lancedb import keywords, vectors
from hanzo_recall.backends.lancedb.log import CALL_SECONDS, TABLE, Log
from hanzo_recall.backends.lancedb.outline import Places
from hanzo_recall.backends.lancedb.rows import ROW_ID, Kind, marks
from hanzo_recall.backends.lancedb.storage import Storage

_FILE_ROWS = 32_768


async def tidy(log: Log, grace: float) -> None:
    """Old versions younger than `grace` seconds are spared, for the processes that are reading them."""
    storage, outline = log.storage, await log.latest()
    # The outline moves on at each await, so take now what the pass needs of it.
    version, start, end, scrub = log.version, outline.indexed, outline.next_seq, outline.unscrubbed
    seqs, current = outline["seq"], outline["current"]
    kept = seqs[current]
    erased = [outline.ids[at] for at in np.flatnonzero(current & (outline["kind"] == Kind.ERASED) & (seqs >= start))]
    embedded = {model: seqs[current & (outline["model"] == number)] for model, number in outline.models.items()}
    embedded = {model: held for model, held in embedded.items() if len(held)}
    table = await storage.table(TABLE)

    await storage.keep_only(vectors.PREFIX, [vectors.table_name(*model) for model in embedded])
    for (model, dims), held in embedded.items():
        copy = await storage.table(vectors.table_name(model, dims), vectors.schema(dims))
        copied = (await copy.query().select(["seq"]).to_arrow())["seq"].to_numpy()
        await vectors.add(copy, table, np.setdiff1d(held, copied), dims)
        await _drop(copy, "seq", np.setdiff1d(copied[copied < end], held))
        await vectors.index(copy, afresh=scrub)
        await _compact(storage, copy, grace, scrub)

    rows = await table.query().where(f"{ROW_ID} < {end}").select(["id", "stamp"]).with_row_id().to_arrow()
    if storage.remote:
        # With no lock to hold off the others, a writer may yet look for a row that they have replaced.
        settled = pc.field("stamp") < time.time_ns() - CALL_SECONDS * 10**9
        rows = rows.filter(settled | pc.field("id").isin(pa.array(erased, pa.string())))
    await _drop(table, ROW_ID, np.setdiff1d(rows[ROW_ID].to_numpy().astype(np.int64), kept, assume_unique=True))
    if scrub or not await table.list_indices():
        # An index that is merely updated keeps the terms of deleted rows.
        await table.create_index("terms", config=keywords.INDEX)
    await _compact(storage, table, grace, scrub)

    await log.append(lambda latest: (marks(indexed=max(end, latest.indexed), version=version, lease=0), None))


async def _drop(table: AsyncTable, column: str, numbers: Places) -> None:
    if len(numbers):
        await table.delete(f"{column} IN ({', '.join(map(str, numbers.tolist()))})")


async def _compact(storage: Storage, table: AsyncTable, grace: float, scrub: bool) -> None:
    async def optimize(*, orphans: bool = False) -> None:
        await table.optimize(
            cleanup_older_than=timedelta(seconds=0 if scrub else grace, milliseconds=1),
            delete_unverified=orphans,
            compaction_options={
                "target_rows_per_fragment": _FILE_ROWS,
                "materialize_deletions_threshold": 0.0 if scrub else 0.2,
                "num_threads": 1,
            },
        )

    await optimize()
    if grace and not scrub:
        return
    # Lance cleans up before it indexes, and spares the last millisecond, so one round leaves files behind.
    await asyncio.sleep(0.002)
    if scrub and not storage.remote:
        # While no write is under way, a file that no version names is one that a killed process left.
        async with storage.lock("write"):
            await optimize(orphans=True)
            storage.remove_unfinished(table.name)
    else:
        await optimize()
