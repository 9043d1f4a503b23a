"""Bringing copies of memories from elsewhere into a store, by the one merge rule."""

from collections.abc import Sequence
from typing import NamedTuple

from hanzo_recall.model import merge
from hanzo_recall.model.memory import marked_id, marker_id
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.model.record import Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.writing.retiring import break_cycles, erase


class _Plan(NamedTuple):
    writes: list[Record]
    purges: list[str]


async def merge_records(store: Store, records: Sequence[Record]) -> int:
    """Merge records with distinct ids, purge markers included, and return how many memories that changed."""
    count = 0
    # Markers first, so that each memory meets the marker that came with it.
    for wanted in True, False:
        for pending in batches([record for record in records if bool(marked_id(record.id)) is wanted]):
            while pending:
                writes, purges = await _plan(store, pending)
                refused = await store.write(writes) if writes else set()
                await erase(store, purges)
                written = [record for record in writes if record.id not in refused and not marked_id(record.id)]
                await break_cycles(store, [record.id for record in written if '"superseded_by"' in record.body])
                count += len(written) + len(purges)
                pending = [record for record in pending if refused & {record.id, marked_id(record.id)}]
    return count


async def unmerged(store: Store, records: Sequence[Record]) -> list[Record]:
    """The records that hold something which the store lacks."""
    plan = await _plan(store, records)
    ids = {*(record.id for record in plan.writes), *map(marker_id, plan.purges)}
    return [record for record in records if record.id in ids]


async def _plan(store: Store, records: Sequence[Record]) -> _Plan:
    ids = [each for record in records for each in (record.id, marked_id(record.id) or marker_id(record.id))]
    stored = {record.id: record for record in await store.read(ids=ids)} if ids else {}
    plan = _Plan([], [])
    for record in records:
        own, memory_id = stored.get(record.id), marked_id(record.id)
        if own and own.body == record.body and not memory_id:
            continue
        if not (own or memory_id or marker_id(record.id) in stored):
            plan.writes.append(record._replace(revision=1))
            continue
        old, offered = own and unpack(own), unpack(record)
        merged = merge.merge(old, offered) if old else offered
        if memory_id and (marked := stored.get(memory_id)):
            if (left := merge.survivor(memory := unpack(marked), merged)) is None:
                plan.purges.append(memory_id)
            elif left is not memory:
                plan.writes.append(pack(left, marked.revision + 1, marked.vectors))
        elif marker := stored.get(marker_id(record.id)):
            if (left := merge.survivor(merged, unpack(marker))) is None:
                continue
            merged = left
        if merged is not old:
            same_text = (each for each in (own, record) if each and unpack(each)["content"] == merged["content"])
            vectors = next((each.vectors for each in same_text if each.vectors), None)
            plan.writes.append(pack(merged, own.revision + 1 if own else 1, vectors))
    return plan
