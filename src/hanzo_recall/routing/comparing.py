"""Reading a store's change feed, and finding what one store holds that another lacks."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Changes, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.routing.tasks import cancel, spawn

BULK = 2_000
_FIRST_PAGE = 100
_PAGE_BYTES = 8_000_000


class Page(NamedTuple):
    changes: Changes
    last: bool
    """It was far from full, so it holds all that had changed when it was asked for."""


async def feed(store: Store, cursor: str | None = None, most: int = BULK) -> AsyncGenerator[Page, None]:
    """Pages of bounded size, up to and including an empty one. The next is fetched while one is in use."""
    size = min(_FIRST_PAGE, most)
    coming = spawn(store.changes(cursor, size))
    try:
        while True:
            page = await coming
            count = len(page.records) + len(page.erased)
            if not count:
                yield Page(page, last=True)
                return
            last, weight = count < size // 2, sum(len(record.body) + len(record.terms) for record in page.records)
            size = max(min(most, 4 * size, _PAGE_BYTES * count // (weight + 1)), 16)
            coming = spawn(store.changes(page.cursor, size))
            yield Page(page, last)
    finally:
        await cancel(coming)


async def held(store: Store, records: Sequence[Record]) -> dict[str, Record]:
    """The store's own versions of these records."""
    return {each.id: each for each in await store.read(ids=[record.id for record in records])} if records else {}


class Surplus:
    """The records of `store` that `keeper` lacks, or holds in an earlier version. What it purged, it does not lack."""

    def __init__(self, store: Store, keeper: Store) -> None:
        self._store, self._keeper = store, keeper
        self._cursor: str | None = None
        self._purged: set[str] | None = None

    async def pages(self, *, to_the_end: bool = True) -> AsyncGenerator[list[Record], None]:
        """Each call goes on where the last ended."""
        async with aclosing(feed(self._store, self._cursor)) as pages:
            async for page, last in pages:
                if found := await self.among(page.records):
                    yield found
                self._cursor = page.cursor
                if last and not to_the_end:
                    return

    async def among(self, records: Sequence[Record]) -> list[Record]:
        """Each has the revision with which the keeper would accept it."""
        kept, found = await held(self._keeper, records), []
        for record in records:
            if (own := kept.get(record.id)) is None:
                if record.id not in await self._purged_ids():
                    found.append(record._replace(revision=1))
            elif own.body != record.body and _last_change(record) > _last_change(own):
                found.append(record._replace(revision=own.revision + 1))
        return found

    async def exists(self) -> bool:
        async with aclosing(self.pages(to_the_end=False)) as pages:
            return await anext(pages, None) is not None

    async def _purged_ids(self) -> set[str]:
        if self._purged is None:
            self._purged = set()
            async with aclosing(feed(self._keeper)) as pages:
                async for page, last in pages:
                    self._purged.update(page.erased)
                    if last:
                        break
        return self._purged


def _last_change(record: Record) -> str:
    memory = unpack(record)
    return max(memory.get("updated_at", ""), memory.get("superseded_at", ""), memory.get("forgotten_at", ""))
