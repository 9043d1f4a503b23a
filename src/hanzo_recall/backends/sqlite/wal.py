"""Keeping a write-ahead log (WAL) from being applied to the wrong database file.

SQLite pairs `memory.db` with `memory.db-wal` by name alone. If someone puts another file in place of the
database, the old log's pages land in it and damage it (sqlite.org/howtocorrupt.html, section 1.4). So each log
starts with a stamp: a small transaction that records the file's header as it is on disk, and changes the
header's application id, so that no other state of any file has the same header. A log belongs to the file
whose header it has recorded or written. The layouts are those of sqlite.org/fileformat2.html.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from struct import Struct

import apsw

from hanzo_recall.atomic import replacing

STAMP_BYTES = 32 + 2 * (24 + 4096)
"""The size of a log that holds a stamp and nothing else."""

APPLICATION_ID = slice(68, 72)
_HEADER_BYTES = 100
_LOG_HEADER = Struct(">8xI4x8s8x")  # page size, salt
_FRAME_HEADER = Struct(">II8s8x")  # page number, nonzero in the last frame of a transaction, salt
_MARKER = b"\xffwal base\xff"  # Not UTF-8, so no memory can hold it.
_STAMP_FRAMES = 4
_COPY_PAUSE_SECONDS = 1
_LOCKED = "another process is opening the store"


def companions(path: Path) -> tuple[Path, Path]:
    """A database's log, and the index of the log that its connections share."""
    return Path(f"{path}-wal"), Path(f"{path}-shm")


def header_of(connection: apsw.Connection) -> bytes:
    """The header on disk, without the log. Opening and closing the file here would drop this process's locks."""
    return connection.read("main", 0, 0, _HEADER_BYTES)[1]


def application_id(connection: apsw.Connection) -> bytes:
    """As SQLite sees it, with the log."""
    return int(connection.execute("PRAGMA application_id").get).to_bytes(4, signed=True)


def stamp(connection: apsw.Connection) -> bool:
    """In a write transaction: write a stamp if the file has caught up with the last one. If so, commit at once."""
    header = header_of(connection)
    if application_id(connection) != header[APPLICATION_ID]:
        return False
    connection.execute(
        "CREATE TABLE IF NOT EXISTS recall_wal_base (header BLOB NOT NULL);"
        "INSERT OR REPLACE INTO recall_wal_base (rowid, header) VALUES (1, ?);"
        f"PRAGMA application_id = {int.from_bytes(os.urandom(4), signed=True)}",
        (_MARKER + header,),
    )
    return True


def belongs(log: Path, connection: apsw.Connection) -> bool | None:
    """Whether the log belongs to the connection's file. None if there is no log, or no stamp in it to tell by."""
    with suppress(FileNotFoundError), log.open("rb", buffering=0) as file:
        header, start, verdict = header_of(connection), file.read(_LOG_HEADER.size), None
        if len(start) < _LOG_HEADER.size:
            return None
        page_size, salt = _LOG_HEADER.unpack(start)
        frames, base, frame_size = 0, None, _FRAME_HEADER.size + min(page_size, 65_536)
        while len(frame := file.read(frame_size)) == frame_size:
            page, commits, frame_salt = _FRAME_HEADER.unpack_from(frame)
            if frame_salt != salt:  # It is left from before the log last restarted.
                break
            frames, base = frames + 1, frame.partition(_MARKER)[2][:_HEADER_BYTES] or base
            # A stamp inside a large transaction is a copy, as VACUUM makes one.
            is_stamp = commits and base and frames <= _STAMP_FRAMES
            if (is_stamp and base == header) or (page == 1 and frame.startswith(header, _FRAME_HEADER.size)):
                return True
            if is_stamp:
                verdict = False
            if commits:
                frames, base = 0, None
        file.seek(0)
        if (file.read(len(start)), header_of(connection)) != (start, header):
            raise apsw.BusyError("a checkpoint is under way")
        return verdict
    return None


def discard_if_foreign(path: Path) -> None:
    """Remove a log or index that belongs to a file which is no longer at `path`. Hold `folder_lock`."""
    log, index = companions(path)
    if path.exists():
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            _wait_for_copy(path, header_of(connection))
            foreign = belongs(log, connection) is False or (log.exists() and not path.stat().st_size)
        if foreign:
            # If it was overwritten in place, programs that still have the old log open could write that into
            # it. They cannot reach a copy. This fails where the file is a mount point of its own.
            with suppress(OSError), replacing(path) as copy, path.open("rb") as original:
                shutil.copyfileobj(original, copy)
        elif log.exists():
            return
    index.unlink(missing_ok=True)
    log.unlink(missing_ok=True)


@contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    """Keep our other processes from opening or replacing the store."""
    if not path.parent.exists():
        yield
        return
    with _lock(path):
        yield


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _lock(path: Path) -> Iterator[None]:
        """Windows cannot lock a folder, so an empty file stands for it."""
        with path.with_name(f".{path.name}.lock").open("ab") as file:
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            except PermissionError as error:
                raise apsw.BusyError(_LOCKED) from error
            try:
                yield
            finally:
                msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    @contextmanager
    def _lock(path: Path) -> Iterator[None]:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise apsw.BusyError(_LOCKED) from error
            except OSError:
                pass  # This file system has no such locks. SQLite's own still protect every transaction.
            yield
        finally:
            os.close(folder)


def just_written(path: Path) -> bool:
    with suppress(OSError):
        return abs(time.time() - path.stat().st_mtime) < _COPY_PAUSE_SECONDS
    return False


def _wait_for_copy(path: Path, header: bytes) -> None:
    """`cp` empties its target and then fills it, so a file that is too short and was just written may yet grow."""
    expected = int.from_bytes(header[16:18]) * int.from_bytes(header[28:32])  # page size * page count
    if path.stat().st_size < max(expected, 1) and just_written(path):
        raise apsw.BusyError("the file is being copied")
