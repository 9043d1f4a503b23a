"""The record protocol as plainly as it can be written. The suite holds every backend to its answers."""

from collections.abc import Sequence

from hanzo_recall.model.record import Changes, Filter, Record
from hanzo_recall.plugins.protocol import FENCE, RECORDS, VECTORS, RecordBackend, check_fence


class ReferenceBackend(RecordBackend):
    """It lives in one process's memory, so it is only for comparing against."""

    name = "reference"

    def __init__(self) -> None:
        self.records: dict[str, Record] = {}
        """In the order in which they were added."""
        self.entries: dict[str, str] = {}
        self.log: list[str] = []

    @property
    def capabilities(self) -> list[str]:
        return [RECORDS, VECTORS]

    async def initialize(self) -> None:
        pass

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        self._check_fence(copy)
        refused = set()
        for record in records:
            if copy or record.revision == self.revision(record.id) + 1:
                self.records[record.id] = record
                self.log.append(record.id)
            else:
                refused.add(record.id)
        return refused

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        self._check_fence(copy)
        self.log += [each for each in ids if self.records.pop(each, None)]

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        wanted_ids, wanted_keys = set(ids), set(keys)
        return [record for record in self.records.values() if record.id in wanted_ids or record.key in wanted_keys]

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        found = [record for record in self.passing(where) if before is None or (record.created_at, record.id) < before]
        return sorted(found, key=lambda record: (record.created_at, record.id), reverse=True)[:limit]

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        start = int(cursor or 0)
        page = self.log[start : start + limit]
        erased = sorted(set(page) - self.records.keys())
        return Changes(await self.read(ids=page), erased, str(start + len(page)))

    async def state(self, prefix: str = "") -> dict[str, str]:
        return {key: value for key, value in self.entries.items() if key.startswith(prefix)}

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        if self.entries.get(key) != old:
            return False
        self.entries.pop(key, None)
        if new is not None:
            self.entries[key] = new
        return True

    def revision(self, record_id: str) -> int:
        return self.records[record_id].revision if record_id in self.records else 0

    def passing(self, where: Filter) -> list[Record]:
        return [record for record in self.records.values() if where.passes(record)]

    async def _newest_first(self, where: Filter) -> list[Record]:
        return self.passing(where)[::-1]

    def _check_fence(self, copy: bool | str) -> None:
        check_fence(self.entries.get(FENCE), copy, "The reference store")
