"""A full backend: the whole store is one JSON file, replaced at each change. It suits a few thousand memories."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock

from hanzo_recall.atomic import replacing
from hanzo_recall.model.record import Changes, Filter, Record, Vectors
from hanzo_recall.plugins.protocol import FENCE, FORMAT, RecordBackend, check_fence, check_format


class JournalPlugin(RecordBackend):
    name = "journal"

    def __init__(self, path: str = "~/.hanzo/journal") -> None:
        self._file = Path(path).expanduser() / "journal.json"

    @property
    def location(self) -> str:
        return str(self._file)

    async def initialize(self) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._load()

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        refused = set()
        async with self._changing(copy) as store:
            for record in records:
                stored = store["records"].get(record.id)
                if copy or record.revision == (stored["revision"] if stored else 0) + 1:
                    store["records"][record.id] = _to_json(record)
                    store["seq"] = store["changed"][record.id] = store["seq"] + 1
                else:
                    refused.add(record.id)
        return refused

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        async with self._changing(copy) as store:
            for each in ids:
                if store["records"].pop(each, None):
                    store["seq"] = store["changed"][each] = store["seq"] + 1

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        by_id, by_key = set(ids), set(keys)
        records = map(_from_json, self._load()["records"].values())
        return [record for record in records if record.id in by_id or record.key in by_key]

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        records = map(_from_json, self._load()["records"].values())
        dated = {(record.created_at, record.id): record for record in records if where.passes(record)}
        return [dated[place] for place in sorted(dated, reverse=True) if not before or place < before][:limit]

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        store, after = self._load(), int(cursor or 0)
        page = sorted((seq, each) for each, seq in store["changed"].items() if seq > after)[:limit]
        records = [_from_json(store["records"][each]) for _, each in page if each in store["records"]]
        erased = [each for _, each in page if each not in store["records"]]
        return Changes(records, erased, str(page[-1][0] if page else after))

    async def state(self, prefix: str = "") -> dict[str, str]:
        return {key: value for key, value in self._load()["state"].items() if key.startswith(prefix)}

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        async with self._changing(copy=True) as store:
            if store["state"].get(key) != old:
                return False
            store["state"][key] = new
            if new is None:
                del store["state"][key]
        return True

    def _load(self) -> dict[str, Any]:
        store = json.loads(self._file.read_bytes()) if self._file.exists() else {}
        check_format(store.get("format", FORMAT), self.location)
        return store or {"format": FORMAT, "seq": 0, "records": {}, "changed": {}, "state": {}}

    @asynccontextmanager
    async def _changing(self, copy: bool | str) -> AsyncIterator[dict[str, Any]]:
        """One lock covers the fence, the revisions and the numbering of changes, so no writer comes between."""
        async with AsyncFileLock(self._file.with_suffix(".lock"), timeout=30, poll_interval=0.005):
            store = self._load()
            check_fence(store["state"].get(FENCE), copy, self.location)
            yield store
            with replacing(self._file) as file:
                file.write(json.dumps(store).encode())


def _to_json(record: Record) -> dict[str, Any]:
    return record._asdict() | {"vectors": record.vectors and [*record.vectors[:2], record.vectors.data.hex()]}


def _from_json(fields: dict[str, Any]) -> Record:
    vectors = fields["vectors"]
    return Record(**fields | {"vectors": vectors and Vectors(vectors[0], vectors[1], bytes.fromhex(vectors[2]))})
