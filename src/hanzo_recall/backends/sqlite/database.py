"""The store's tables and transactions, and what SQLite's errors mean to a user."""

import sys
from array import array
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import apsw

from hanzo_recall.backends.sqlite.file import ReadOnlyCopy, StoreFile, is_read_only
from hanzo_recall.backends.sqlite.wal import just_written
from hanzo_recall.errors import BackendError, Unavailable
from hanzo_recall.model.times import FOREVER
from hanzo_recall.notices import notice
from hanzo_recall.plugins.protocol import FORMAT, check_format
from hanzo_recall.retrying import Attempts

T = TypeVar("T")

BUSY_SECONDS = 30
_BUSY_PAUSE = 0.0025
_SCRUB_SECONDS = 2
_BRIEF_FAULT_TRIES = 200

# Hanzo's own tables may share the file, so ours are prefixed and `user_version` is left alone.
_SCHEMA = f"""
CREATE TABLE recall_header (
    format INTEGER NOT NULL,
    seq INTEGER NOT NULL,      -- the number of the last change
    indexed INTEGER NOT NULL,  -- records with a doc up to this are in recall_postings
    epoch INTEGER NOT NULL,    -- grows at any change but an append, which invalidates cached postings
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
CREATE INDEX recall_by_expiry ON recall_records (live_until) WHERE live_until BETWEEN 1 AND {FOREVER - 1};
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

    def __init__(self, path: Path, drop_caches: Callable[[], None] = lambda: None) -> None:
        """`drop_caches` is called whenever what the caller keeps in memory may no longer match the file."""
        self.path = path
        self._drop_caches = drop_caches
        self._file: StoreFile | None = None
        self._read_only = self._scrub_blocked = False
        self._schema_version = 0

    @property
    def file(self) -> StoreFile:
        if self._file is None:
            raise BackendError(f"The SQLite store {self.path} is closed. Call initialize() first.")
        return self._file

    @property
    def connection(self) -> apsw.Connection:
        return self.file.connection

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return self.file.connection.execute(sql, values).fetchall()

    async def open(self, upgrade_copy: Callable[[], Awaitable[object]] | None = None) -> None:
        """Open the store, also again after `StoreReplaced`, and create our tables in a new one.

        A read-only store is read through a private copy, which takes writes only until `upgrade_copy` returns.
        """

        def connect() -> None:
            if self._file is None:
                kind = ReadOnlyCopy if is_read_only(self.path) else StoreFile
                self._file = kind(self.path, lambda opened: has_tables(opened, self.path), self._drop_caches)

        if self._file and not self._file.closed:
            return
        self.close()
        try:
            await retrying(self.path, connect)
            if not await self.reading(lambda: has_tables(self.connection, self.path)):
                await self.writing(lambda: has_tables(self.connection, self.path) or self.rows(_SCHEMA))
            if isinstance(self._file, ReadOnlyCopy):
                if upgrade_copy:
                    await upgrade_copy()
                self._read_only = True
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._read_only = None, False
        self._drop_caches()

    async def query(self, work: Callable[[], T]) -> T:
        """Run work that is one statement, or that makes its own transaction."""

        def verified(file: StoreFile) -> T:
            file.verify()
            return work()

        return await retrying(self.path, partial(self._locked, self.file, verified))

    async def reading(self, work: Callable[[], T]) -> T:
        def transaction(file: StoreFile) -> T:
            file.verify()
            file.connection.execute("BEGIN")
            try:
                self._check_schema_version(file)
                return work()
            finally:
                file.roll_back()

        return await retrying(self.path, partial(self._locked, self.file, transaction))

    async def writing(self, work: Callable[[], T]) -> T:
        def transaction(file: StoreFile) -> T:
            if self._read_only:
                raise apsw.ReadOnlyError("it is read-only")
            try:
                file.begin_write()
                self._check_schema_version(file)
                result = work()
                file.connection.execute("COMMIT")
            except BaseException as error:
                if not isinstance(error, apsw.BusyError):  # Only the start can be busy, before any work.
                    self._drop_caches()
                file.roll_back()
                raise
            file.after_write()
            return result

        return await retrying(self.path, partial(self._locked, self.file, transaction))

    def _check_schema_version(self, file: StoreFile) -> None:
        """Another program can replace the content through SQLite, as the shell's `.restore` does. That changes it."""
        if (version := file.connection.execute("PRAGMA schema_version").get) != self._schema_version:
            self._schema_version = version
            self._drop_caches()

    def _locked(self, file: StoreFile, work: Callable[[StoreFile], T]) -> T:
        """Every try of one call gets the same `file`, so that none slips into a replacement before it is checked."""
        with file.lock:
            try:
                return work(file)
            except apsw.Error:
                file.verify()  # If the file has been replaced, that is the real cause.
                raise

    async def scrub(self) -> None:
        """Remove erased text from the file and the log. A reader's snapshot delays that until the reader leaves."""

        def checkpoint() -> bool:
            try:
                self.file.checkpoint()
            except apsw.BusyError:
                return False
            return True

        # A large purge calls this for each batch, and waits for a lasting reader only once.
        async for _ in Attempts(_BUSY_PAUSE, 0 if self._scrub_blocked else _SCRUB_SECONDS):
            self._scrub_blocked = not await self.query(checkpoint)
            if not self._scrub_blocked:
                return
        notice(f"Another program is reading {self.path}. The erased text leaves the file once that has finished.")


def has_tables(connection: apsw.Connection, path: Path) -> bool:
    """Whether the file holds a store. One of a newer format is refused."""
    if not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'recall_header'").get:
        return False
    check_format(connection.execute("SELECT format FROM recall_header").get, f"The SQLite store {path}")
    return True


async def retrying(path: Path, work: Callable[[], T]) -> T:
    """Run work on the file at `path`, again while another process has it locked, and explain any failure."""
    async for attempt in Attempts(_BUSY_PAUSE, BUSY_SECONDS):
        try:
            return work()
        except apsw.BusyError:
            continue
        except (apsw.Error, OSError, UnicodeDecodeError) as error:
            if attempt < _BRIEF_FAULT_TRIES and _may_pass(error, path):
                continue
            raise BackendError(f"The SQLite store {path} {_advice(error)}.") from error
    raise Unavailable(
        f"Another process has kept the SQLite store {path} locked for {BUSY_SECONDS} s."
        " Let it finish or end it, then try again."
    )


def _may_pass(error: Exception, path: Path) -> bool:
    """A file looks damaged while `cp` is filling it. Windows denies access to a log that another process is closing."""
    if isinstance(error, PermissionError):
        return sys.platform == "win32"
    return isinstance(error, apsw.CorruptError | apsw.NotADBError) and just_written(path)


def _advice(error: Exception) -> str:
    elsewhere = "or set backend_configs.sqlite.path to another place"
    match error:
        case apsw.NotADBError():
            return f"is not a database. Move the file away, {elsewhere}"
        case apsw.CorruptError() | UnicodeDecodeError():
            return "is damaged, and was left as it is. Run `hanzo-recall doctor --recover`"
        case apsw.FullError():
            return "cannot grow: the disk is full. Nothing was changed. Free some space and try again"
        case OSError() | apsw.ReadOnlyError() | apsw.CantOpenError() | apsw.PermissionsError():
            reason = getattr(error, "strerror", None) or error
            return f"cannot be written ({reason}). Make the file and its folder writable, {elsewhere}"
    return f"failed ({error}). Check the disk and its free space, then run `hanzo-recall doctor`"
