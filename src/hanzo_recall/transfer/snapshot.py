"""Every memory as it stood at one moment, from any backend, while others write."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing

import apsw
from pydantic_core import from_json

from hanzo_recall.errors import BackendError, Unavailable
from hanzo_recall.model import labels
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Changes, Filter, Record
from hanzo_recall.notices import gathering
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import Progress, pages

_PAGE = 1_000
_SHORT_PAGES = 3
_MOST_EXTRA_PAGES = 2_000


async def snapshot(
    store: Store, where: Filter, group: Callable[[Memory], str] | None = None, progress: Progress | None = None
) -> AsyncIterator[Memory]:
    """The memories whose labels pass, ordered by `group`, then oldest first.

    The change feed is played into a temporary database, where the last state of each id wins.
    """
    try:
        # SQLite makes a database with no name private, and deletes it even if we are killed.
        with closing(apsw.Connection("")) as spool:
            spool.execute("CREATE TABLE spool (id TEXT PRIMARY KEY, part TEXT, created_at INTEGER, body TEXT)")
            async for records, erased, _ in _up_to_now(store, progress):
                passing = {r.id: r for r in records if where.accepts(r.labels.split())}
                rows = [(r.id, group(unpack(r)) if group else "", r.created_at, r.body) for r in passing.values()]
                gone = [(each,) for each in (*erased, *(r.id for r in records if r.id not in passing))]
                with spool:
                    spool.executemany("INSERT OR REPLACE INTO spool VALUES (?, ?, ?, ?)", rows)
                    spool.executemany("DELETE FROM spool WHERE id = ?", gone)
            for memory in _in_order(spool):
                yield memory
    except apsw.Error as error:
        raise BackendError(f"The export's temporary file failed ({error}). Point TMPDIR at more room.") from error


def _in_order(spool: apsw.Connection) -> Iterator[Memory]:
    spool.execute("CREATE INDEX ordered ON spool (part, created_at, id)")
    return (from_json(body) for (body,) in spool.execute("SELECT body FROM spool ORDER BY part, created_at, id"))


async def _up_to_now(store: Store, progress: Progress | None) -> AsyncIterator[Changes]:
    """The feed, up to its end.

    Under constant writes no page is ever empty. So once more records have come than the store held at the start,
    a few short pages in a row count as the end. With scope owners, one busy backend can keep another's changes out
    of their joint feed, so the store is also scanned once before that.
    """
    total = sum((await store.tally([labels.STATES], Filter())).values())
    cursor, seen, short, extra = None, 0, 0, 0
    scanned = False
    while short < _SHORT_PAGES or not scanned:
        if short == _SHORT_PAGES:
            async for records in _scanned(store):
                yield Changes(records, [], "")
            scanned, short = True, 0
        page = await store.changes(cursor, _PAGE)
        size = len(page.records) + len(page.erased)
        if not size:
            return
        yield page
        cursor, seen = page.cursor, seen + len(page.records)
        if progress:
            progress(min(seen, total), total)
        if seen > total:
            short, extra = short + 1 if size < _PAGE // 2 else 0, extra + 1
        if extra > _MOST_EXTRA_PAGES:
            raise Unavailable("Others write faster than the export can read. Let them finish, then export again.")


async def _scanned(store: Store) -> AsyncIterator[list[Record]]:
    scan = pages(store, Filter())
    while True:
        with gathering() as outages:
            records = await anext(scan, None)
        if outages:
            raise Unavailable(f"The export would not be whole. {outages[0]}")
        if not records:
            return
        yield records
