"""Checking a store's file for damage, and saving what can still be read from it."""

import json
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import apsw

from hanzo_recall.backends.sqlite.file import is_read_only
from hanzo_recall.backends.sqlite.wal import companions
from hanzo_recall.backends.sqlite_plugin import SQLiteBackendPlugin
from hanzo_recall.errors import BackendError
from hanzo_recall.migrations import ensure_format, format1
from hanzo_recall.model.packing import pack
from hanzo_recall.model.paths import sqlite_uri
from hanzo_recall.model.record import Record
from hanzo_recall.plugins.protocol import FORMAT, FORMAT_1_FENCE

_DAMAGE = (apsw.CorruptError, apsw.IOError, UnicodeDecodeError)


def damage(path: Path) -> str | None:
    """What SQLite's own check finds wrong. It reads the whole file."""
    try:
        with closing(open_to_read(path)) as connection:
            verdict = str(connection.execute("PRAGMA integrity_check(1)").get)
    except (apsw.Error, UnicodeDecodeError) as error:
        verdict = str(error)
    return None if verdict == "ok" else " ".join(verdict.split())


async def recover(path: Path, target: Path) -> int:
    """Copy every readable memory into a new store, and return how many. The old file is only read."""
    if target.exists():
        raise BackendError(f"{target} is there already. Move it away and try again.")
    count, store = 0, SQLiteBackendPlugin(str(target))
    try:
        with closing(open_to_read(path)) as connection:
            # With this set, SQLite reads on in a file that has been cut short.
            connection.execute("PRAGMA writable_schema = ON")
            entries = dict(_readable(connection, "SELECT key, value FROM recall_state"))
            migrated = json.loads(entries.get(FORMAT_1_FENCE, "{}")) == {"format": FORMAT}
            records = filter(None, (_record(body, migrated) for body in _bodies(connection)))
            while batch := {record.id: record for record in islice(records, 2_000)}:
                if not count:
                    await store.initialize()
                    await ensure_format(store, str(target), allowed=True)
                await store.write(list(batch.values()), copy=True)
                count += len(batch)
            for key, value in entries.items():
                if count and key.startswith("shared/"):
                    await store.swap_state(key, None, value)
    except apsw.Error as error:
        raise BackendError(f"Nothing in {path} can be read ({error}). Import your last export.") from error
    finally:
        await store.shutdown()
    if not count:
        raise BackendError(f"No memory in {path} can be read. Import your last export.")
    return count


def open_to_read(path: Path) -> apsw.Connection:
    # A file with no log is whole. Where it is read-only too, SQLite must be told not to create one.
    immutable = is_read_only(path) and not companions(path.resolve())[0].exists()
    address = f"{sqlite_uri(path)}?immutable={immutable:d}"
    connection = apsw.Connection(address, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)
    connection.set_busy_timeout(5_000)
    return connection


def _readable(connection: apsw.Connection, sql: str, *values: int) -> Iterator[Any]:
    """The rows up to the first damaged page."""
    try:
        yield from connection.execute(sql, values)
    except _DAMAGE:
        return


def _bodies(connection: apsw.Connection) -> Iterator[str]:
    """Read in order; at a damaged page, try each later number until rows come again."""
    pages = connection.execute("PRAGMA page_count").get
    last = next(_readable(connection, "SELECT seq FROM recall_header"), (100 * pages,))[0]
    doc = 0
    while doc <= last:
        start = doc
        for doc, body in _readable(connection, "SELECT doc, body FROM recall_records WHERE doc >= ?", start):
            start = max(start, doc)
            yield body
        doc = start + 1


def _record(body: str, migrated: bool) -> Record | None:
    try:
        return pack(json.loads(body) if migrated else format1.upgrade(json.loads(body)))
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
