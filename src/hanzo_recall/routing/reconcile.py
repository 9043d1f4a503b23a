"""Finding what one store holds that the primary lacks, and merging it in."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from hanzo_recall.background.runner import cancel, spawn
from hanzo_recall.model.history import events_of
from hanzo_recall.model.memory import marked_id, marker_id
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Changes, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.plugins.state import get_entry, set_entry
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.fence import FORKED_FROM, Fence, fence_of, is_copy_of, lineage_of, set_lineage, swap_fence
from hanzo_recall.writing.merging import merge_records, unmerged

BULK = 2_000
_FIRST_PAGE = 100
_PAGE_BYTES = 8_000_000


async def change_pages(
    store: Store, cursor: str | None = None, largest: int = BULK, *, drain: bool = False
) -> AsyncGenerator[Changes, None]:
    """A store's changes, in pages of bounded size. The next page is fetched while one is in use.

    A busy store always has more changes, so this stops after a short page. With `drain` it stops at an empty one.
    """
    size = min(_FIRST_PAGE, largest)
    next_page = spawn(store.changes(cursor, size))
    try:
        while True:
            page = await next_page
            count = len(page.records) + len(page.erased)
            if not count or (count < size // 2 and not drain):
                yield page
                return
            page_bytes = sum(len(record.body) + len(record.terms) for record in page.records)
            size = max(min(largest, 4 * size, _PAGE_BYTES * count // (page_bytes + 1)), 16)
            next_page = spawn(store.changes(page.cursor, size))
            yield page
    finally:
        await cancel(next_page)


class Difference:
    """Tells which records hold something that the primary lacks."""

    def __init__(self, primary: Store) -> None:
        self._primary = primary
        self._erased: set[str] | None = None

    async def missing(self, records: Sequence[Record]) -> list[Record]:
        """Leaves out what the primary erased with no marker: memories moved to an owner, and format 1 purges."""
        if not (records := await unmerged(self._primary, records)):
            return []
        if self._erased is None:
            self._erased = {each async for page in change_pages(self._primary) for each in page.erased}
        erased = {marker_id(record.id): record.id for record in records if record.id in self._erased}
        for marker in await self._primary.read(ids=list(erased)) if erased else ():
            del erased[marker.id]
        return [record for record in records if marker_id(record.id) not in erased]


async def count_unmerged(store: Store, primary: Store, *, enough: int | None = None) -> int:
    """How many of the store's records hold something that the primary lacks. It may stop at `enough`."""
    difference, count = Difference(primary), 0
    async with aclosing(change_pages(store)) as pages:
        async for page in pages:
            count += len(await difference.missing(page.records))
            if enough and count >= enough:
                break
    return count


async def was_mirror_of(primary: Backend, fence: Fence | None) -> bool:
    """Whether the store with this fence followed this primary, even if the primary has been wiped since."""
    return fence is not None and (
        (fence.name, fence.location) == (primary.name, primary.location) or fence.source in await lineage_of(primary)
    )


async def count_stranded(former: Backend, primary: Backend) -> int:
    """Count what the primary lacks of a former primary.

    If the primary is an old copy of that store, its purges are applied here first, so that the text does not live on.
    """
    if await is_copy_of(primary, await fence_of(former)):
        return 0
    source, _, forked_at = (await get_entry(primary, FORKED_FROM) or "").partition(" ")
    if source in await lineage_of(former):
        async with aclosing(change_pages(former)) as pages:
            async for page in pages:
                await merge_records(primary, [each for each in page.records if marked_id(each.id)])
                # A purge of format 1 left no marker. A memory that has changed here since is wanted, and stays.
                held = map(unpack, await primary.read(ids=page.erased) if page.erased else ())
                if gone := [each["id"] for each in held if events_of(each)[-1]["at"] < forked_at]:
                    await primary.erase(gone)
        await set_entry(primary, FORKED_FROM, None)
    return await count_unmerged(former, primary)


async def merge_store(other: Backend, primary: Backend, store: Store, progress: Progress | None) -> int:
    """Merge a former primary, or a mirror that is ahead, into `store`. Returns how many memories changed.

    Tokens stay behind, since one that the primary lacks may have been revoked.
    """
    if await is_copy_of(primary, fence := await fence_of(other)):
        return 0
    total, lineage, difference = await other.size(), await lineage_of(other), Difference(primary)
    cursor, count = None, 0
    for fenced in False, True:
        if fenced:
            await swap_fence(other, None, Fence(lineage[0], primary.name, primary.location, retired=True))
        async with aclosing(change_pages(other, cursor, drain=fenced)) as pages:
            async for page in pages:
                count += await merge_records(store, await difference.missing(page.records))
                cursor = page.cursor
                if progress:
                    progress(count, max(count, total))
    own = await lineage_of(primary)
    if fence and await was_mirror_of(primary, fence):
        await swap_fence(other, fence, Fence(own[0], primary.name, primary.location, retired=fence.retired))
    await set_lineage(primary, [*own, *lineage])
    return count
