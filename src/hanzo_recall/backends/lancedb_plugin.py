"""The LanceDB backend: a local folder or an S3 prefix, shared by any number of processes."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from hanzo_recall.backends.lancedb import vectors
from hanzo_recall.backends.lancedb.keywords import Keywords, contenders, strongest
from hanzo_recall.backends.lancedb.log import Log
from hanzo_recall.backends.lancedb.outline import Outline, Places
from hanzo_recall.backends.lancedb.rows import Kind, Row, row_of
from hanzo_recall.backends.lancedb.storage import Storage
from hanzo_recall.backends.lancedb.upkeep import Upkeep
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
        self._upkeep = Upkeep(self._log)

    @property
    def capabilities(self) -> list[str]:
        return [RECORDS, VECTORS]

    @property
    def location(self) -> str:
        return self._log.storage.location

    async def initialize(self) -> None:
        await self._log.open()

    async def shutdown(self) -> None:
        try:
            await self._upkeep.finish()
        finally:
            self._log.close()

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        def decide(outline: Outline) -> tuple[list[Row], set[str]]:
            rows: list[Row] = []
            refused = set()
            for record in records:
                revision, born = 0, outline.next_seq + len(rows)
                if (place := outline.place_of(record.id)) is not None:
                    revision, born = outline["revision"][place], int(outline["born"][place])
                if copy or record.revision == revision + 1:
                    rows.append(row_of(record, born))
                else:
                    refused.add(record.id)
            return rows, refused

        refused = await self._changing(decide, copy)
        self._upkeep.nudge()
        return refused

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        def decide(outline: Outline) -> tuple[list[Row], None]:
            return [{"kind": Kind.ERASED, "id": each} for each in ids if outline.place_of(each) is not None], None

        await self._changing(decide, copy)
        await self._upkeep.scrub()

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        async def work(outline: Outline) -> list[Record]:
            places = {place for place in map(outline.place_of, ids) if place is not None}
            if keys:
                keyed = outline.holding("key", list(map(hash, keys))) & outline.select(Filter())
                places.update(np.flatnonzero(keyed).tolist())
            return await self._records(np.array(sorted(places), np.intp))

        # The outline has only hashes of the keys.
        wanted_ids, wanted_keys = set(ids), set(keys)
        return [each for each in await self._log.reading(work) if each.id in wanted_ids or each.key in wanted_keys]

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        async def work(outline: Outline) -> list[Record]:
            allowed, times, ids = outline.select(where), outline["created_at"], outline.ids
            if before:
                allowed &= times <= before[0]
                tied = np.flatnonzero(allowed & (times == before[0])).tolist()
                allowed[[place for place in tied if ids[place] >= before[1]]] = False
            places = contenders(np.flatnonzero(allowed), times, limit).tolist()
            newest = heapq.nlargest(
                limit, zip(times[places].tolist(), map(ids.__getitem__, places), places, strict=True)
            )
            return await self._records(np.array([place for _, _, place in newest], np.intp))

        return await self._log.reading(work)

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        async def work(outline: Outline) -> dict[str, int]:
            allowed = outline.select(where)
            labelled = (each for prefix in prefixes for each in outline.labels_from(prefix))
            return {label: count for label, places in labelled if (count := int(np.count_nonzero(allowed[places])))}

        return await self._log.reading(work)

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        async def work(outline: Outline) -> Matches:
            allowed = outline.select(where)
            counts, places = strongest(await self._keywords.holders(terms), allowed, outline["born"], limit)
            return Matches(int(np.count_nonzero(allowed)), counts, await self._hits(places, model))

        return await self._log.reading(work)

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        async def work(outline: Outline) -> list[Hit]:
            return await self._hits(np.flatnonzero(outline.holding("slot", slots) & outline.select(where)), model)

        return await self._log.reading(work)

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        async def work(outline: Outline) -> list[Hit]:
            return await self._hits(await vectors.nearest(self._log, query, outline.select(where), limit), query.model)

        return await self._log.reading(work)

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        async def work(outline: Outline) -> Changes:
            start, kinds = outline.place_from(int(cursor or 0)), outline["kind"]
            page = start + np.flatnonzero(outline["current"][start:] & (kinds[start:] <= Kind.ERASED.value))[:limit]
            erased = [outline.ids[place] for place in page[kinds[page] == Kind.ERASED]]
            after = str(outline["seq"][page[-1]] + 1) if len(page) else cursor or "0"
            return Changes(await self._records(page[kinds[page] == Kind.RECORD]), erased, after)

        return await self._log.reading(work)

    async def state(self, prefix: str = "") -> dict[str, str]:
        async def work(outline: Outline) -> dict[str, str]:
            return {key: value for key, value in outline.notes.items() if key.startswith(prefix)}

        return await self._log.reading(work)

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        def decide(outline: Outline) -> tuple[list[Row], bool]:
            found = outline.notes.get(key)
            return [{"kind": Kind.NOTE, "id": key, "note": new}] if found == old != new else [], found == old

        swapped = await self._log.append(decide)
        self._upkeep.nudge()
        return swapped

    async def _changing(self, decide: Callable[[Outline], tuple[list[Row], T]], copy: bool | str) -> T:
        def checked(outline: Outline) -> tuple[list[Row], T]:
            check_fence(outline.notes.get(FENCE), copy, f"The LanceDB store {self.location}")
            return decide(outline)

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
            Hit._make((*fields, data if maker and maker[0] == model else None))
            for *fields, maker, data in zip(*columns, strict=True)
        ]

    async def _columns(self, places: Places, names: list[str], *, with_vectors: bool) -> list[list[Any]]:
        """These columns, then the vectors. Lance's time goes by the column, so it gives only what the outline lacks."""
        outline = self._log.outline
        stored = [name for name in names if name in ("key", "terms", "labels", "body")]
        if with_vectors and outline["model"][places].any():
            stored.append("vectors")
        taken = (await self._log.take(places, stored)).to_pydict()
        columns = [taken[name] if name in stored else outline.values(name, places) for name in names]
        return [*columns, taken.get("vectors", [None] * len(places))]
