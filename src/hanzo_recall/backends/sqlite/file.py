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

_CHECKPOINT_PAGES = 1_000
_SETTINGS = (
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
    "PRAGMA secure_delete = ON; PRAGMA cache_size = -6000; PRAGMA journal_size_limit = 8388608"
)

Accept = Callable[[apsw.Connection], object]


class _Status(NamedTuple):
    """All zero for a file that is missing."""

    inode: int = 0
    size: int = 0
    modified: int = 0


def _status(path: Path) -> _Status:
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return _Status()
    return _Status(found.st_ino, found.st_size, found.st_mtime_ns)


def is_read_only(path: Path) -> bool:
    """SQLite needs to write the folder too, for the log."""
    return path.exists() and not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK))


class StoreFile:
    """Hold `lock` and call `verify` before each use of `connection`.

    A thread moves the log into the file each second, so that a copy of the file alone is whole. It is no
    asyncio task, since a program may stop its event loop and keep the store open.
    """

    def __init__(self, path: Path, accept: Accept, drop_caches: Callable[[], None] = lambda: None) -> None:
        """`accept` raises if the file must be left untouched. `drop_caches` is called if it may be another one."""
        self.lock = threading.RLock()
        self._path, self._real, self._drop_caches = path, path.resolve(), drop_caches
        self._log, self._index = wal.companions(self._real)
        self._closed = threading.Event()
        self._log_pages = 0
        self._real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with wal.folder_lock(self._real):
            self._prepare_files()
            self.connection = apsw.Connection(str(self._real), flags=apsw.SQLITE_OPEN_READWRITE)
            try:
                accept(self.connection)
                self.connection.execute(_SETTINGS).fetchall()
                self._seen = self._look()
                self._stamped = wal.belongs(self._log, self.connection)
            except BaseException:
                self.connection.close()
                raise
            self._companions = self._companion_inodes()
        # The hook takes the place of SQLite's automatic checkpoints, which no stamp would follow.
        self.connection.set_wal_hook(self._count_log_pages)
        atexit.register(self.close)
        threading.Thread(target=self._checkpoint_regularly, name="sqlite checkpoints", daemon=True).start()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def verify(self, *, writing: bool = False) -> None:
        """Close and raise `StoreReplaced` unless the connection's files are still the ones at the store's path."""
        if not self.closed and not self._is_current(writing):
            self._abandon()
        if self.closed:
            raise StoreReplaced(f"The SQLite store {self._path} was removed or replaced. Call initialize() again.")

    def begin_write(self) -> None:
        while True:
            self.connection.execute("BEGIN IMMEDIATE")
            # `backup --restore` replaces the file while it holds the write lock, so only now is the answer final.
            self.verify(writing=True)
            if not wal.stamp(self.connection):
                return
            self.connection.execute("COMMIT")
            self._stamped = True

    def after_write(self) -> None:
        if self._log_pages >= _CHECKPOINT_PAGES:
            with suppress(apsw.Error, OSError, StoreReplaced):  # The write is durable, and the thread tries again.
                self.checkpoint(apsw.SQLITE_CHECKPOINT_FULL)

    def checkpoint(self, mode: int = apsw.SQLITE_CHECKPOINT_TRUNCATE) -> None:
        """Move the log into the file, and by default empty it. Raises `BusyError` while others are using it."""
        self.verify(writing=True)
        self.connection.wal_checkpoint(mode=mode)
        self._log_pages, self._seen = 0, self._look()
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
            shutil.copymode(self._real, file)

    def _look(self) -> tuple[int, _Status, bytes]:
        """SQLite's count of other connections' changes, then the file's status and header."""
        return self._data_version(), _status(self._path), wal.header_of(self.connection)

    def _data_version(self) -> int:
        return int(self.connection.execute("PRAGMA data_version").get)

    def _companion_inodes(self) -> tuple[int, int]:
        return _status(self._log).inode, _status(self._index).inode

    def _is_current(self, writing: bool) -> bool:
        version, status, header = self._seen
        now = _status(self._path)
        if now == status and wal.header_of(self.connection) == header:
            return not writing or self._companion_inodes() == self._companions
        if now.inode != status.inode or not now.size or self._companion_inodes() != self._companions:
            return False
        # The file was written in place: by another process's checkpoint, or by something like `cp`.
        try:
            seen, stamped = self._look(), wal.belongs(self._log, self.connection)
            if stamped is False or (stamped is None and seen[2] != header and self._data_version() == version):
                return False
        except (apsw.CorruptError, apsw.NotADBError, apsw.IOError):
            return False
        if not (stamped and self._stamped and seen[2] != header):  # Nothing proves that it was a checkpoint.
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
                log, moved = _status(self._log).inode, _status(self._real).inode != status.inode
                log_is_private = not log or (moved and log != self._companions[0])
                if log_is_private and wal.header_of(self.connection) == header:
                    self.connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_FULL)
        finally:
            self._release()

    def _release(self) -> None:
        self._closed.set()
        self.connection.close()
        atexit.unregister(self.close)

    def _count_log_pages(self, _connection: apsw.Connection, _schema: str, pages: int) -> int:
        self._log_pages = pages
        return apsw.SQLITE_OK

    def _checkpoint_regularly(self) -> None:
        while not self._closed.wait(CHECKPOINT_SECONDS):
            with self.lock:
                self._catch_up()

    def _catch_up(self) -> None:
        """Checkpoint whatever any process has left in the log. A failure loses nothing: the log keeps it."""
        with suppress(apsw.Error, OSError, StoreReplaced):
            self.verify(writing=True)
            if _status(self._log).size > wal.STAMP_BYTES:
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
