"""A full backend: the whole store is one JSON file, replaced at each change. It suits a few thousand memories."""

import json
import os
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock, Timeout

from hanzo_recall.errors import BackendError, Fenced, Unavailable
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors, hit_of, rarity
from hanzo_recall.plugins.protocol import FENCE, FORMAT, RecordBackend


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

    async def shutdown(self) -> None:
        pass

    async def write(self, records: Sequence[Record], *, copy: bool = False) -> set[str]:
        refused = set()
        async with self._changing(heed_fence=not copy) as store:
            for record in records:
                stored = store["records"].get(record.id)
                if copy or record.revision == (stored["revision"] if stored else 0) + 1:
                    store["records"][record.id] = _to_json(record)
                    store["seq"] = store["changed"][record.id] = store["seq"] + 1
                else:
                    refused.add(record.id)
        return refused

    async def erase(self, ids: Sequence[str], *, copy: bool = False) -> None:
        async with self._changing(heed_fence=not copy) as store:
            for each in ids:
                if store["records"].pop(each, None):
                    store["seq"] = store["changed"][each] = store["seq"] + 1

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        by_id, by_key = set(ids), set(keys)
        return [record for record in self._passing(Filter()) if record.id in by_id or record.key in by_key]

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        dated = {(record.created_at, record.id): record for record in self._passing(where)}
        return [dated[place] for place in sorted(dated, reverse=True) if not before or place < before][:limit]

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        counts = Counter(label for record in self._passing(where) for label in record.labels.split())
        return {label: count for label, count in counts.items() if label.startswith(tuple(prefixes))}

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        records, asked = self._passing(where), set(terms)
        held = {record.id: asked.intersection(record.terms.split()) for record in records}
        counts = Counter(term for each in held.values() for term in each)
        # The file lists records as they were added, and the sort is stable, so of equals the last added win.
        found = [record for record in reversed(records) if held[record.id]]
        found.sort(key=lambda record: -sum(sorted(rarity(counts[term], len(records)) for term in held[record.id])))
        return Matches(len(records), [counts[term] for term in terms], [hit_of(each, model) for each in found[:limit]])

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        return [hit_of(record, model) for record in self._passing(where) if record.slot in slots]

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        store, after = self._load(), int(cursor or 0)
        page = sorted((seq, each) for each, seq in store["changed"].items() if seq > after)[:limit]
        records = [_from_json(store["records"][each]) for _, each in page if each in store["records"]]
        erased = [each for _, each in page if each not in store["records"]]
        return Changes(records, erased, str(page[-1][0] if page else after))

    async def state(self, prefix: str = "") -> dict[str, str]:
        return {key: value for key, value in self._load()["state"].items() if key.startswith(prefix)}

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        async with self._changing(heed_fence=False) as store:
            if store["state"].get(key) != old:
                return False
            store["state"][key] = new
            if new is None:
                del store["state"][key]
        return True

    def _passing(self, where: Filter) -> list[Record]:
        return list(filter(where.passes, map(_from_json, self._load()["records"].values())))

    def _load(self) -> dict[str, Any]:
        try:
            store: dict[str, Any] = json.loads(self._file.read_bytes())
        except FileNotFoundError:
            return {"format": FORMAT, "seq": 0, "records": {}, "changed": {}, "state": {}}
        except (OSError, ValueError) as error:
            raise BackendError(f"{self._file} cannot be read ({error}). Restore it from a backup.") from error
        if store["format"] > FORMAT:
            raise BackendError(f"{self._file} is from a newer hanzo-recall. Upgrade hanzo-recall.")
        return store

    @asynccontextmanager
    async def _changing(self, *, heed_fence: bool) -> AsyncIterator[dict[str, Any]]:
        """One lock covers the fence, the revisions and the numbering of changes, so no writer comes between."""
        try:
            async with AsyncFileLock(self._file.with_suffix(".lock"), timeout=30, poll_interval=0.005):
                store = self._load()
                if heed_fence and FENCE in store["state"]:
                    raise Fenced(f"{self._file} has handed over to another backend.")
                yield store
                with self._file.with_suffix(".draft").open("w") as draft:
                    draft.write(json.dumps(store))
                    draft.flush()
                    os.fsync(draft.fileno())
                Path(draft.name).replace(self._file)
                _sync_folder(self._file.parent)
        except Timeout as error:
            raise Unavailable(f"Another process keeps {self._file} locked. Try again.") from error
        except OSError as error:
            raise BackendError(f"{self._file} cannot be written ({error}). Check the disk.") from error


def _sync_folder(folder: Path) -> None:
    """On POSIX, a rename is durable only once its folder is."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _to_json(record: Record) -> dict[str, Any]:
    return record._asdict() | {"vectors": record.vectors and [*record.vectors[:2], record.vectors.data.hex()]}


def _from_json(fields: dict[str, Any]) -> Record:
    vectors = fields["vectors"] and Vectors(*fields["vectors"][:2], bytes.fromhex(fields["vectors"][2]))
    return Record(**fields | {"vectors": vectors})
