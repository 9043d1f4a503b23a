"""Vector search. Lance indexes one size of vector in a column, so each model has a table of its own.

Those tables are copies, a row for each part of a text, that compaction fills from the log. They only suggest
candidates: the filter and the order come from the log.
"""

import numpy as np
import pyarrow as pa
from lancedb import AsyncTable
from lancedb.index import IvfSq
from numpy.typing import NDArray

from hanzo_recall.backends.lancedb.log import Log
from hanzo_recall.backends.lancedb.row_index import Places
from hanzo_recall.model.labels import digest
from hanzo_recall.model.record import Vectors

PREFIX = "recall_vectors_"

_INDEX_FROM = 1000
_PARTITION_ROWS = 4096
_PROBES = 24
_BATCH = 5000


def table_name(model: str, dims: int) -> str:
    return PREFIX + digest(model, str(dims))


def schema(dims: int) -> pa.Schema:
    return pa.schema([("seq", pa.int64()), ("vector", pa.list_(pa.float16(), dims))])


def parts_of(rows: pa.Table, dims: int) -> tuple[NDArray[np.float32], Places]:
    """The vectors of these rows at unit length, and for each the number of its row."""
    blobs = rows["vectors"].to_pylist()
    parts = np.frombuffer(b"".join(blobs), np.int8).reshape(-1, dims).astype(np.float32)
    parts /= np.sqrt(np.einsum("ij,ij->i", parts, parts)).clip(min=1)[:, None]
    return parts, np.repeat(np.arange(len(blobs)), [len(blob) // dims for blob in blobs])


async def add(table: AsyncTable, log: AsyncTable, seqs: Places, dims: int) -> None:
    """Copy the vectors of these rows of the log."""
    for start in range(0, len(seqs), _BATCH):
        rows = await log.take_row_ids(seqs[start : start + _BATCH].tolist()).select(["seq", "vectors"]).to_arrow()
        parts, owners = parts_of(rows, dims)
        vectors = pa.FixedSizeListArray.from_arrays(parts.astype(np.float16).ravel(), dims)
        await table.add(pa.table([rows["seq"].take(owners), vectors], schema=schema(dims)))


async def train_index(table: AsyncTable, *, afresh: bool) -> None:
    """Train the index once the table is large enough, and again whenever it has outgrown its partitions."""
    rows, names = await table.count_rows(), [each.name for each in await table.list_indices()]
    partitions = 2 ** (rows // _PARTITION_ROWS).bit_length()
    wanted = f"vector_{partitions}" if rows >= _INDEX_FROM else None
    if wanted and (afresh or wanted not in names):
        config = IvfSq(distance_type="l2", num_partitions=partitions, max_iterations=10, sample_rate=64)
        await table.create_index("vector", config=config, name=wanted)  # type: ignore[arg-type]
    for name in set(names) - {wanted}:
        await table.drop_index(name)


async def nearest(log: Log, query: Vectors, allowed: Places, limit: int) -> Places:
    from hanzo_recall.backends.similarity import rescore

    index = log.index
    of_model = index["current"] & (index["model"] == index.models.get((query.model, query.dims), -1))
    places: Places = allowed[of_model[allowed]]
    if len(places) <= limit:
        return places
    [target], _ = parts_of(pa.table({"vectors": [query.data]}), query.dims)
    indexed, newer = np.split(places, [places.searchsorted(index.place_from(index.indexed))])
    # Ask for enough that `limit` should pass the filter. Once that is more than pass at all, compare them all.
    wanted = (limit + limit // 4 + 10) * int(of_model.sum()) // len(places)
    while 2 * wanted < len(indexed):
        table = await log.storage.table(table_name(query.model, query.dims))
        search = table.vector_search(target).minimum_nprobes(_PROBES).maximum_nprobes(0).limit(wanted)
        seqs = (await search.select(["seq", "_distance"]).to_arrow())["seq"].to_numpy()
        passing = indexed[np.isin(index["seq"][indexed], seqs)]
        if len(passing) >= limit:
            indexed = passing
            break
        wanted *= 4
    places = np.append(indexed, newer)
    best: list[tuple[int, bytes]] = []
    for batch in np.split(places, range(_BATCH, len(places), _BATCH)):
        found = dict(best) | dict(zip(batch.tolist(), (await log.take(batch, ["vectors"]))[0].to_pylist(), strict=True))
        best = [(place, found[place]) for place in rescore(query, list(found.items()), limit)]
    return np.array([place for place, _ in best], np.intp)
