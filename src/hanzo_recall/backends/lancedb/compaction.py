"""One pass of compaction: drop replaced rows, merge files, bring the indexes up to date, remove old versions.

It uses table handles of its own, so calls go on meanwhile. After an erasure the pass is *full*: it rewrites every
file that has a deleted row, rebuilds the indexes, and keeps no old version.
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
from hanzo_recall.backends.lancedb.row_index import Places
from hanzo_recall.backends.lancedb.rows import ROW_ID, Kind, marks
from hanzo_recall.backends.lancedb.storage import Storage

_FILE_ROWS = 32_768


async def compact(log: Log, grace: float) -> None:
    """Old versions younger than `grace` seconds are kept, for the processes that are reading them."""
    storage, index = log.storage, await log.latest()
    # The row index may change at any await, so copy what the pass needs now.
    version, start, end, full = log.version, index.indexed, index.next_seq, index.holds_erased_text
    seqs, current = index["seq"], index["current"]
    kept = seqs[current]
    erased = [index.ids[at] for at in np.flatnonzero(current & (index["kind"] == Kind.ERASED) & (seqs >= start))]
    embedded = {model: seqs[current & (index["model"] == number)] for model, number in index.models.items()}
    embedded = {model: held for model, held in embedded.items() if len(held)}
    table = await storage.table(TABLE)

    await storage.keep_only(vectors.PREFIX, [vectors.table_name(*model) for model in embedded])
    for (model, dims), held in embedded.items():
        copy = await storage.table(vectors.table_name(model, dims), vectors.schema(dims))
        copied = (await copy.query().select(["seq"]).to_arrow())["seq"].to_numpy()
        await vectors.add(copy, table, np.setdiff1d(held, copied), dims)
        await _drop(copy, "seq", np.setdiff1d(copied[copied < end], held))
        await vectors.train_index(copy, afresh=full)
        await _merge_files(storage, copy, grace, full)

    rows = await table.query().where(f"{ROW_ID} < {end}").select(["id", "stamp"]).with_row_id().to_arrow()
    if storage.remote:
        # A writer reads its row back to learn whether it counts, so a replaced row stays until that call is over.
        settled = pc.field("stamp") < time.time_ns() - CALL_SECONDS * 10**9
        rows = rows.filter(settled | pc.field("id").isin(pa.array(erased, pa.string())))
    await _drop(table, ROW_ID, np.setdiff1d(rows[ROW_ID].to_numpy().astype(np.int64), kept, assume_unique=True))
    if full or not await table.list_indices():
        # An index that is merely updated keeps the terms of deleted rows.
        await table.create_index("terms", config=keywords.INDEX)
    await _merge_files(storage, table, grace, full)

    await log.append(lambda latest: (marks(indexed=max(end, latest.indexed), version=version, lease=0), None))


async def _drop(table: AsyncTable, column: str, numbers: Places) -> None:
    if len(numbers):
        await table.delete(f"{column} IN ({', '.join(map(str, numbers.tolist()))})")


async def _merge_files(storage: Storage, table: AsyncTable, grace: float, full: bool) -> None:
    async def optimize(*, orphans: bool = False) -> None:
        await table.optimize(
            cleanup_older_than=timedelta(seconds=0 if full else grace, milliseconds=1),
            delete_unverified=orphans,
            compaction_options={
                "target_rows_per_fragment": _FILE_ROWS,
                "materialize_deletions_threshold": 0.0 if full else 0.2,
                "num_threads": 1,
            },
        )

    await optimize()
    if grace and not full:
        return
    # Lance cleans up before it indexes, and keeps the last millisecond, so one round leaves files behind.
    await asyncio.sleep(0.002)
    if full and not storage.remote:
        # While no write is under way, a file that no version names is one that a killed process left.
        async with storage.lock("write"):
            await optimize(orphans=True)
            storage.remove_unfinished(table.name)
    else:
        await optimize()
