"""The LanceDB backend: a local folder or an S3 prefix, shared by any number of processes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from pyroaring import BitMap

from hanzo_recall.backends import can_compare_vectors
from hanzo_recall.backends.bitmaps import count_labels, shortest, top_k
from hanzo_recall.backends.lancedb import vectors
from hanzo_recall.backends.lancedb.keywords import Keywords
from hanzo_recall.backends.lancedb.log import Log
from hanzo_recall.backends.lancedb.row_index import Places, RowIndex, places_of
from hanzo_recall.backends.lancedb.rows import Kind, Row, row_of
from hanzo_recall.backends.lancedb.scheduling import Compactor
from hanzo_recall.backends.lancedb.storage import Storage
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors
from hanzo_recall.plugins.catalog import DEFAULTS
from hanzo_recall.plugins.protocol import FENCE, RECORDS, VECTORS, RecordBackend, check_fence

T = TypeVar("T")


class LanceDBBackendPlugin(RecordBackend):
    name = "lancedb"

    def __init__(
        self, path: str = DEFAULTS["lancedb"]["path"], storage_options: Mapping[str, object] | None = None
    ) -> None:
        self._log = Log(Storage(str(path), storage_options or {}))
        self._keywords = Keywords(self._log)
        self._compactor = Compactor(self._log)

    @property
    def capabilities(self) -> list[str]:
        return [RECORDS, VECTORS] if can_compare_vectors() else [RECORDS]

    @property
    def location(self) -> str:
        return self._log.storage.location

    async def initialize(self) -> None:
        await self._log.open()

    async def shutdown(self) -> None:
        try:
            await self._compactor.finish()
        finally:
            self._log.close()

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        def decide(index: RowIndex) -> tuple[list[Row], set[str]]:
            rows: list[Row] = []
            refused = set()
            for record in records:
                revision, born = 0, index.next_seq + len(rows)
                if (place := index.place_of(record.id)) is not None:
                    revision, born = index["revision"][place], int(index["born"][place])
                if copy or record.revision == revision + 1:
                    rows.append(row_of(record, born))
                else:
                    refused.add(record.id)
            return rows, refused

        refused = await self._changing(decide, copy)
        self._compactor.start_if_due()
        return refused

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        def decide(index: RowIndex) -> tuple[list[Row], None]:
            return [{"kind": Kind.ERASED, "id": each} for each in ids if index.place_of(each) is not None], None

        await self._changing(decide, copy)
        await self._compactor.clear_erased()

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        async def work(index: RowIndex) -> list[Record]:
            places = BitMap(place for place in map(index.place_of, ids) if place is not None)
            if keys:
                places |= index.holding("key", list(map(hash, keys))) & index.records
            return await self._records(places_of(places))

        # The row index has only hashes of the keys.
        wanted_ids, wanted_keys = set(ids), set(keys)
        return [each for each in await self._log.reading(work) if each.id in wanted_ids or each.key in wanted_keys]

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        async def work(index: RowIndex) -> list[Record]:
            places, times = places_of(index.select(where)), index["created_at"]
            if before:
                tied = [place for place in places[times[places] == before[0]] if index.ids[place] < before[1]]
                places = np.append(places[times[places] < before[0]], np.array(tied, np.intp))
            if 0 < limit < len(places):  # Only the newest, and those of the same time as the last, need sorting.
                places = places[times[places] >= np.partition(times[places], -limit)[-limit]]
            newest = sorted(zip(times[places].tolist(), index.values("id", places), places, strict=True), reverse=True)
            return await self._records(np.array([place for _, _, place in newest[:limit]], np.intp))

        return await self._log.reading(work)

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        async def work(index: RowIndex) -> dict[str, int]:
            postings = (each for prefix in shortest(prefixes) for each in index.labels_from(prefix))
            return count_labels(postings, index.select(where))

        return await self._log.reading(work)

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        async def work(index: RowIndex) -> Matches:
            allowed = index.select(where)
            holders = [docs & allowed for docs in await self._keywords.holders(terms)]
            places = np.array(top_k(holders, len(allowed), limit, index.oldest_first), np.intp)
            return Matches(len(allowed), [len(each) for each in holders], await self._hits(places, model))

        return await self._log.reading(work)

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> set[str]:
        return await self._log.reading(lambda _: self._keywords.vocabulary(prefixes))

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        async def work(index: RowIndex) -> list[Hit]:
            return await self._hits(places_of(index.holding("slot", slots) & index.select(where)), model)

        return await self._log.reading(work)

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        async def work(index: RowIndex) -> list[Hit]:
            allowed = places_of(index.select(where))
            return await self._hits(await vectors.nearest(self._log, query, allowed, limit), query.model)

        return await self._log.reading(work) if can_compare_vectors() else []

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        async def work(index: RowIndex) -> Changes:
            start, kinds = index.place_from(int(cursor or 0)), index["kind"]
            page = start + np.flatnonzero(index["current"][start:] & (kinds[start:] <= Kind.ERASED.value))[:limit]
            erased = [index.ids[place] for place in page[kinds[page] == Kind.ERASED]]
            after = str(index["seq"][page[-1]] + 1) if len(page) else cursor or "0"
            return Changes(await self._records(page[kinds[page] == Kind.RECORD]), erased, after)

        return await self._log.reading(work)

    async def state(self, prefix: str = "") -> dict[str, str]:
        async def work(index: RowIndex) -> dict[str, str]:
            return {key: value for key, value in index.state.items() if key.startswith(prefix)}

        return await self._log.reading(work)

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        def decide(index: RowIndex) -> tuple[list[Row], bool]:
            found = index.state.get(key)
            return [{"kind": Kind.STATE, "id": key, "note": new}] if found == old != new else [], found == old

        swapped = await self._log.append(decide)
        self._compactor.start_if_due()
        return swapped

    async def _changing(self, decide: Callable[[RowIndex], tuple[list[Row], T]], copy: bool | str) -> T:
        def checked(index: RowIndex) -> tuple[list[Row], T]:
            check_fence(index.state.get(FENCE), copy, f"The LanceDB store {self.location}")
            return decide(index)

        return await self._log.append(checked)

    async def _records(self, places: Places) -> list[Record]:
        columns = await self._columns(places, [*Record._fields[:-1], "model"], with_vectors=True)
        return [
            Record._make((*fields, model and Vectors(model[0], model[1], data)))
            for *fields, model, data in zip(*columns, strict=True)
        ]

    async def _hits(self, places: Places, model: str | None) -> list[Hit]:
        columns = await self._columns(np.sort(places), [*Hit._fields[:-1], "model"], with_vectors=model is not None)
        return [
            Hit._make((*fields, data if space and space[0] == model else None))
            for *fields, space, data in zip(*columns, strict=True)
        ]

    async def _columns(self, places: Places, names: list[str], *, with_vectors: bool) -> list[list[Any]]:
        """These columns, then the vectors. Each column costs time in Lance, so it is asked only for the large ones."""
        index = self._log.index
        stored = [name for name in names if name in ("key", "terms", "labels", "body")]
        if with_vectors and index["model"][places].any():
            stored.append("vectors")
        taken = (await self._log.take(places, stored)).to_pydict()
        columns = [taken[name] if name in stored else index.values(name, places) for name in names]
        return [*columns, taken.get("vectors", [None] * len(places))]
