"""A connection to the store's file, which people may copy, delete, replace or make read-only at any time."""

import atexit
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from hanzo_recall.backends.sqlite import wal
from hanzo_recall.errors import StoreReplaced

CHECKPOINT_SECONDS = 1.0

_ROUNDS_WITHOUT_PAUSE = 5
_CHECKPOINT_PAGES = 1_000
_SETTINGS = (
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
    "PRAGMA secure_delete = ON; PRAGMA cache_size = -6000; PRAGMA journal_size_limit = 8388608"
)

Accept = Callable[[apsw.Connection], object]


_Status = tuple[int, int, int]
"""A file's inode, size and time of change. All are zero if it is missing."""


class _Observed(NamedTuple):
    data_version: int
    """It changes when another connection commits."""
    status: _Status
    header: bytes


def _status(path: Path | str) -> _Status:
    try:
        found = os.stat(path)  # noqa: PTH116 (this runs in every transaction, and Path.stat is slower)
    except (FileNotFoundError, NotADirectoryError):
        return 0, 0, 0
    return found.st_ino, found.st_size, found.st_mtime_ns


def is_read_only(path: Path) -> bool:
    """SQLite needs to write the folder too, for the log."""
    return path.exists() and not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK))


class StoreFile:
    """Hold `lock` and call `verify` before each use of `connection`.

    A thread moves the log into the file within seconds, so that a copy of the file alone is whole. It is not an
    asyncio task, since a program may stop its event loop and keep the store open.
    """

    def __init__(self, path: Path, accept: Accept, drop_caches: Callable[[], None] = lambda: None) -> None:
        """`accept` raises if the file must be left untouched. `drop_caches` is called if it may be another one."""
        self.lock = threading.RLock()
        self._path, self._real, self._drop_caches = path, path.resolve(), drop_caches
        self._path_text = str(path)
        self._log, self._index = wal.companions(self._real)
        self.closed, self._stop = False, threading.Event()
        self._log_pages = 0
        self._stamped_header = b""  # No new stamp is due while the file has this header.
        self._real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with wal.folder_lock(self._real):
            self._prepare_files()
            self.connection = apsw.Connection(str(self._real), flags=apsw.SQLITE_OPEN_READWRITE)
            try:
                accept(self.connection)
                self.connection.execute(_SETTINGS).fetchall()
                self._seen = self._observe()
                self._stamped = wal.belongs(self._log, self.connection)
            except BaseException:
                self.connection.close()
                raise
            self._companions = self._companion_inodes()
        # The hook takes the place of SQLite's automatic checkpoints, which no stamp would follow.
        self.connection.set_wal_hook(self._count_log_pages)
        atexit.register(self.close)
        threading.Thread(target=self._checkpoint_regularly, name="sqlite checkpoints", daemon=True).start()

    def verify(self, *, writing: bool = False) -> None:
        """Close and raise `StoreReplaced` unless the connection's files are still the ones at the store's path."""
        if not self.closed and not self._is_current(writing):
            self._abandon()
        if self.closed:
            raise StoreReplaced(f"The SQLite store {self._path} was removed or replaced. Call initialize() again.")

    def begin_write(self) -> None:
        """This verifies too, once it has the write lock: `backup --restore` holds that while it replaces the file."""
        while True:
            self.connection.execute("BEGIN IMMEDIATE")
            self.verify(writing=True)
            if self._stamped_header == self._seen.header or not wal.stamp(self.connection):
                self._stamped_header = self._seen.header
                return
            self.connection.execute("COMMIT")
            self._stamped = True

    def after_write(self) -> None:
        if self._log_pages >= _CHECKPOINT_PAGES:
            with suppress(apsw.Error, OSError, StoreReplaced):  # The write is durable, and the thread tries again.
                self.checkpoint(empty_log=False)

    def checkpoint(self, *, empty_log: bool = True) -> None:
        """Move the log into the file. Raises `BusyError` while others are using the log."""
        # Two steps, so that the log is still there to tell by if the file is overwritten during the slow first one.
        for mode in (apsw.SQLITE_CHECKPOINT_FULL, apsw.SQLITE_CHECKPOINT_TRUNCATE)[: 1 + empty_log]:
            self.verify(writing=True)
            expected = wal.application_id(self.connection)
            self.connection.wal_checkpoint(mode=mode)
            if (seen := self._observe()).header[wal.APPLICATION_ID] == expected:
                self._seen = seen
        self._log_pages = 0
        # Stamp the new log at once, so that a process that opens a replaced file sees that the log is foreign.
        try:
            with suppress(apsw.BusyError):
                self.begin_write()
        finally:
            self.roll_back()

    def roll_back(self) -> None:
        if not self.closed and self.connection.in_transaction:
            self.connection.execute("ROLLBACK")

    def close(self) -> None:
        with self.lock:
            self.roll_back()
            self._catch_up()
            self._release()

    def _prepare_files(self) -> None:
        wal.discard_if_foreign(self._real)
        # Closing a descriptor drops the process's locks on that file, so only a new file is opened here.
        if not self._real.exists():
            os.close(os.open(self._real, os.O_CREAT | os.O_WRONLY, 0o600))
        # A program that read the store while it was read-only has left these read-only too.
        for file in filter(is_read_only, (self._log, self._index)):
            with suppress(FileNotFoundError):  # A process that is closing the store has just removed it.
                shutil.copymode(self._real, file)

    def _observe(self) -> _Observed:
        return _Observed(self._data_version(), _status(self._path), wal.header_of(self.connection))

    def _data_version(self) -> int:
        return int(self.connection.execute("PRAGMA data_version").get)

    def _companion_inodes(self) -> tuple[int, int]:
        return _status(self._log)[0], _status(self._index)[0]

    def _is_current(self, writing: bool) -> bool:
        version, status, header = self._seen
        now = _status(self._path_text)
        if now == status and not writing:
            return True
        # Two changes within one tick of the clock get the same time, so a write compares the header as well.
        if now == status and wal.header_of(self.connection) == header:
            # A new log comes with a new index. `stat` on the log itself would make its next fsync slower on Linux.
            return os.access(self._log, os.F_OK) and _status(self._index)[0] == self._companions[1]
        inode, size, _ = now
        if inode != status[0] or not size or self._companion_inodes() != self._companions:
            return False
        # The file was written in place: by another process's checkpoint, or by something like `cp`.
        try:
            seen, stamped = self._observe(), wal.belongs(self._log, self.connection)
            if stamped is False or (stamped is None and seen.header != header and self._data_version() == version):
                return False
        except (apsw.CorruptError, apsw.NotADBError, apsw.IOError):
            return False
        if not (stamped and self._stamped and seen.header != header):  # Nothing proves that it was a checkpoint.
            self.connection.release_memory()
            self._drop_caches()
        self._seen, self._stamped = seen, stamped
        return True

    def _abandon(self) -> None:
        """Close without harm to the file that is at the path now. A file that was moved away gets its last writes."""
        _, status, header = self._seen
        self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        try:
            self.roll_back()
            with suppress(apsw.Error, OSError), wal.folder_lock(self._real):
                wal.discard_if_foreign(self._real)
                log, moved = _status(self._log)[0], _status(self._real)[0] != status[0]
                log_is_private = not log or (moved and log != self._companions[0])
                if log_is_private and wal.header_of(self.connection) == header:
                    self.connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_FULL)
        finally:
            self._release()

    def _release(self) -> None:
        self.closed = True
        self._stop.set()
        self.connection.close()
        atexit.unregister(self.close)

    def _count_log_pages(self, _connection: apsw.Connection, _schema: str, pages: int) -> int:
        self._log_pages = pages
        return apsw.SQLITE_OK

    def _checkpoint_regularly(self) -> None:
        """Wait for a pause in the writes, or a few rounds: growing an emptied log is slower than overwriting it."""
        last, postponed = None, 0
        while not self._stop.wait(CHECKPOINT_SECONDS):
            with self.lock, suppress(OSError):
                before, last = last, _status(self._log)
                postponed = (postponed + 1) % _ROUNDS_WITHOUT_PAUSE if before != last else 0
                if not postponed:
                    self._catch_up()

    def _catch_up(self) -> None:
        """Checkpoint whatever any process has left in the log. A failure loses nothing: the log keeps it."""
        with suppress(apsw.Error, OSError, StoreReplaced):
            self.verify(writing=True)
            _, log_size, _ = _status(self._log)
            if log_size > wal.STAMP_BYTES:
                self.checkpoint()


class ReadOnlyCopy(StoreFile):
    """A private copy of a store that cannot be written, which SQLite can open and we can migrate."""

    def __init__(self, path: Path, accept: Accept, drop_caches: Callable[[], None] = lambda: None) -> None:
        from tempfile import TemporaryDirectory

        self._original, self._folder = path, TemporaryDirectory(prefix="hanzo-recall-")
        self._copied = self._original_state()
        copy = Path(self._folder.name) / path.name
        try:
            shutil.copyfile(path, copy)
            with suppress(FileNotFoundError):
                shutil.copyfile(wal.companions(path.resolve())[0], wal.companions(copy)[0])
            if self._original_state() != self._copied:
                raise apsw.BusyError("the store changed while it was copied")
            super().__init__(copy, accept, drop_caches)
        except BaseException:
            self._folder.cleanup()
            raise

    def _original_state(self) -> tuple[_Status, _Status, bool]:
        path = self._original
        return _status(path), _status(wal.companions(path.resolve())[0]), is_read_only(path)

    def _is_current(self, writing: bool) -> bool:
        return self._original_state() == self._copied

    def _release(self) -> None:
        super()._release()
        self._folder.cleanup()
