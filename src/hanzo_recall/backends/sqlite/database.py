"""The file: opening it, its tables, transactions, and what its errors mean to a user."""

import asyncio
import os
import random
import time
from array import array
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import apsw

from hanzo_recall.errors import BackendError, Unavailable
from hanzo_recall.plugins.protocol import FORMAT

T = TypeVar("T")

BUSY_SECONDS = 30

# Hanzo's own tables may share the file, so ours are prefixed and `user_version` is left alone.
_SCHEMA = f"""
CREATE TABLE recall_header (
    format INTEGER NOT NULL,
    seq INTEGER NOT NULL,      -- the number of the last change
    indexed INTEGER NOT NULL,  -- records with a doc up to this are in recall_postings
    epoch INTEGER NOT NULL,    -- moves at any change but an append, and so ends cached postings
    coded INTEGER NOT NULL     -- changes up to this are in recall_codes
);
INSERT INTO recall_header VALUES ({FORMAT}, 0, 0, 0, 0);
CREATE TABLE recall_records (
    doc INTEGER PRIMARY KEY,   -- the seq of its first write, so never reused
    seq INTEGER NOT NULL UNIQUE,
    id TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    key TEXT NOT NULL,
    slot INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    live_until INTEGER NOT NULL,
    terms TEXT NOT NULL,
    labels TEXT NOT NULL,
    model TEXT,
    dims INTEGER,
    vectors BLOB,
    body TEXT NOT NULL
);
CREATE INDEX recall_by_key ON recall_records (key);
CREATE INDEX recall_by_slot ON recall_records (slot);
CREATE INDEX recall_by_time ON recall_records (created_at, id);
CREATE INDEX recall_by_expiry ON recall_records (live_until) WHERE live_until BETWEEN 1 AND {2**62 - 1};
CREATE TABLE recall_postings (
    block INTEGER NOT NULL,
    token TEXT NOT NULL,
    docs BLOB NOT NULL,        -- a roaring bitmap
    UNIQUE (block, token)
);
CREATE TABLE recall_codes (
    block INTEGER NOT NULL,
    model TEXT NOT NULL,
    dims INTEGER NOT NULL,
    docs BLOB NOT NULL,        -- the doc of each code
    codes BLOB NOT NULL,       -- the signs of each vector
    UNIQUE (block, model, dims)
);
CREATE TABLE recall_erased (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE);
CREATE TABLE recall_state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
"""


def numbers(values: Iterable[int]) -> Any:
    """A value for `carray(?)`. SQLite refuses an empty one, and no doc or slot is negative."""
    return apsw.carray(array("q", values) or array("q", [-1]), flags=apsw.SQLITE_CARRAY_INT64)


class Database:
    """One connection, used on the event loop: a query takes less time than a hop to a thread.

    Nothing waits inside SQLite. When another process holds the lock, the work is tried again.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: apsw.Connection | None = None

    @property
    def connection(self) -> apsw.Connection:
        if self._connection is None:
            raise BackendError(f"The SQLite store {self.path} is closed. Call initialize() first.")
        return self._connection

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return self.connection.execute(sql, values).fetchall()

    async def open(self, schema: str = "") -> None:
        """Open the store. In a new one, create our tables, and those in `schema`."""
        if self._connection is not None:
            return
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Closing a descriptor drops the process's locks on that file, so only a new file is opened here.
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = apsw.Connection(str(self.path), flags=apsw.SQLITE_OPEN_READWRITE)
        except (OSError, apsw.Error) as error:
            raise self._explain(error) from error
        try:
            exists = await self.reading(self._check_format)
            await self.patiently(self._configure)
            if not exists:
                await self.writing(lambda: self._check_format() or self.rows(_SCHEMA + schema))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    async def reading(self, work: Callable[[], T]) -> T:
        return await self.patiently(lambda: self._transaction("BEGIN", work))

    async def writing(self, work: Callable[[], T], undo: Callable[[], None] | None = None) -> T:
        """`undo` drops what `work` did in memory, if the transaction does not commit."""
        return await self.patiently(lambda: self._transaction("BEGIN IMMEDIATE", work, undo))

    async def patiently(self, work: Callable[[], T]) -> T:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                return work()
            except apsw.BusyError as error:
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"Another process has kept the SQLite store {self.path} locked for {BUSY_SECONDS} s."
                        " Let it finish or end it, then try again."
                    ) from error
            except (apsw.Error, UnicodeDecodeError) as error:
                raise self._explain(error) from error
            await asyncio.sleep(random.uniform(0.001, 0.004))

    def _transaction(self, begin: str, work: Callable[[], T], undo: Callable[[], None] | None = None) -> T:
        connection = self.connection
        connection.execute(begin)
        try:
            result = work()
            connection.execute("COMMIT")
        except BaseException:
            if undo:
                undo()
            if connection.in_transaction:
                connection.execute("ROLLBACK")
            raise
        return result

    def _check_format(self) -> bool:
        if not self.rows("SELECT 1 FROM sqlite_schema WHERE name = 'recall_header'"):
            return False
        [(found,)] = self.rows("SELECT format FROM recall_header")
        if found > FORMAT:
            raise BackendError(
                f"The SQLite store {self.path} has format {found}, from a newer hanzo-recall; this one reads"
                f" up to {FORMAT}. Upgrade hanzo-recall. The store was left as it is."
            )
        return True

    def _configure(self) -> None:
        self.rows(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = ON; PRAGMA cache_size = -6000; PRAGMA journal_size_limit = 8388608"
        )

    def _explain(self, error: Exception) -> BackendError:
        elsewhere = "or set backend_configs.sqlite.path to another place"
        match error:
            case apsw.NotADBError():
                advice = f"is not a database. Move the file away, {elsewhere}"
            case apsw.CorruptError() | UnicodeDecodeError():
                advice = "is damaged, and was left as it is. Run `hanzo-recall doctor --recover`"
            case apsw.FullError():
                advice = "cannot grow: the disk is full. Nothing was changed. Free some space and try again"
            case OSError() | apsw.ReadOnlyError() | apsw.CantOpenError() | apsw.PermissionsError():
                reason = getattr(error, "strerror", None) or error
                advice = f"cannot be written ({reason}). Make the file and its folder writable, {elsewhere}"
            case _:
                advice = f"failed ({error}). Check the disk and its free space, then run `hanzo-recall doctor`"
        return BackendError(f"The SQLite store {self.path} {advice}.")
