"""Moving memories between stores that share no transaction.

A move merges the memory into its new store, marks the old copy as moved with a compare-and-set, and erases it. An
edit that lands on the old copy meanwhile is merged too. One process moves at a time, under a lease that lists the
ids, so the next process can finish the move of one that died.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import reduce

from hanzo_recall.background.lease import Busy, Lease, file_lock
from hanzo_recall.errors import RecallError
from hanzo_recall.model import labels
from hanzo_recall.model.merge import merge
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.state import get_entry
from hanzo_recall.routing.fence import machine
from hanzo_recall.routing.primary import Primary
from hanzo_recall.writing.merging import merge_records

MOVED = "is:moved"
"""The label of an old copy that is about to be erased. Reads leave it out."""

_LEASE = "lease/move"
_LEASE_SECONDS = 30
_FINISH_SECONDS = 3
_DOING = "moving memories between backends"


def is_moved(record: Record) -> bool:
    return MOVED in record.labels.split()


class Mover:
    """`home` gives the store in which a record with these labels belongs."""

    def __init__(self, primary: Primary, stores: Sequence[Store], home: Callable[[Sequence[str]], Store]) -> None:
        self._primary, self._stores, self._home = primary, stores, home

    async def move(self, old: Store, new: Store, records: Sequence[Record]) -> set[str]:
        """Write the next revisions of records of `old` to `new`. Returns the ids that another writer changed first."""
        ids = [record.id for record in records]
        await new.read(ids=ids[:1])  # If it is down, fail before there is a move for every later process to finish.
        async with self._leased(ids, wait=_LEASE_SECONDS + 5):
            stored = {each.id: each for each in await old.read(ids=ids) if not is_moved(each)}
            valid = [each for each in records if each.id in stored and each.revision == stored[each.id].revision + 1]
            await _deliver(new, valid)
            changed = await _erase_unchanged(old, [stored[each.id] for each in valid])
            await self._consolidate(list(changed), [old, new])
        return set(ids).difference(each.id for each in valid)

    async def finish_interrupted(self) -> None:
        with suppress(RecallError, TimeoutError):
            if await get_entry(self._primary, _LEASE):
                async with asyncio.timeout(_FINISH_SECONDS), self._leased([], wait=0):
                    pass

    @asynccontextmanager
    async def _leased(self, ids: list[str], *, wait: float) -> AsyncIterator[None]:
        """After a failure the lease keeps its ids, for the next holder to finish."""
        lease = Lease(self._primary, _LEASE, _LEASE_SECONDS, machine())
        async with file_lock(self._primary.roles.primary.local_file.with_suffix(".move"), _DOING, wait=wait):
            while await lease.is_free(wait=wait):
                unfinished = lease.fields.get("ids", [])
                if await lease.renew(ids=[*unfinished, *ids]):
                    await self._consolidate(unfinished, self._stores)
                    yield
                    await lease.release()
                    return
            raise Busy(_DOING)

    async def _consolidate(self, ids: list[str], stores: Sequence[Store]) -> None:
        """Merge all copies of these memories into the store of their scope, and erase the others."""
        while ids:
            copies = {store: await store.read(ids=ids) for store in stores}
            live: defaultdict[str, list[Record]] = defaultdict(list)
            for record in (each for records in copies.values() for each in records if not is_moved(each)):
                live[record.id].append(record)
            merged = {key: reduce(merge, map(unpack, records)) for key, records in live.items()}
            homes = {key: self._home(labels.of_memory(memory)) for key, memory in merged.items()}
            ids = []
            for store, records in copies.items():
                if left_over := [each.id for each in records if is_moved(each)]:
                    await store.erase(left_over)
                misplaced = [each for each in records if not is_moved(each) and homes[each.id] is not store]
                for home in {homes[each.id] for each in misplaced}:
                    await _deliver(home, [each for each in misplaced if homes[each.id] is home])
                ids += await _erase_unchanged(store, misplaced)


async def _deliver(store: Store, records: Sequence[Record]) -> None:
    if records:
        if left_over := [each.id for each in await store.read(ids=[each.id for each in records]) if is_moved(each)]:
            await store.erase(left_over)
        await merge_records(store, records)


async def _erase_unchanged(store: Store, records: Sequence[Record]) -> set[str]:
    """Erase these copies, except any that has changed since it was read. Returns the ids of those."""
    marked = [each._replace(revision=each.revision + 1, labels=f"{each.labels} {MOVED}") for each in records]
    changed = await store.write(marked) if marked else set()
    if done := [each.id for each in records if each.id not in changed]:
        await store.erase(done)
    return changed
