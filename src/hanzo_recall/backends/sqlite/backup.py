"""Copying the store to a file, and putting such a file back, while servers use the store."""

import shutil
import sys
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import apsw

from hanzo_recall.atomic import replacing
from hanzo_recall.backends.sqlite import wal
from hanzo_recall.backends.sqlite.database import Database, has_tables, retrying
from hanzo_recall.backends.sqlite.file import StoreFile
from hanzo_recall.backends.sqlite.recovery import damage, open_to_read
from hanzo_recall.errors import InvalidInput

_BACKUP_ID = b"hrbk"  # The application id of a backup. A store's changes at its first write.
_ACCESS_ENTRIES = "recall_state WHERE key GLOB 'shared/token/*' OR key = 'shared/salt'"
_DAMAGED = (apsw.CorruptError, apsw.NotADBError)


async def back_up(store: Path, target: Path) -> None:
    """Write a consistent copy of the store, as one file. Only an earlier backup is overwritten."""
    if not store.exists():
        raise InvalidInput(f"There is no store at {store} yet, so there is nothing to back up.")
    if target.exists() and not (target.is_file() and not target.samefile(store) and _is_backup(target)):
        raise InvalidInput(f"{target} is there already, and is not a backup of ours. Choose another name.")
    database = Database(store)
    await database.open()
    try:
        await database.query(lambda: _write_backup(database.connection, target))
    finally:
        database.close()


async def restore(store: Path, source: Path) -> Path | None:
    """Make the store a copy of `source`. Returns the file that keeps what the store held, if there was a store."""
    if not source.is_file() or (store.exists() and source.samefile(store)):
        raise InvalidInput(f"{source} is not a backup. Name a file that `hanzo-recall backup` wrote.")
    if found := damage(source):
        raise InvalidInput(f"{source} is not a whole SQLite file ({found}). Nothing was changed. Use another backup.")
    store = store.resolve()
    moment = datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")
    kept = store.with_stem(f"{store.stem}-replaced-{moment}") if store.exists() else None
    with closing(open_to_read(source)) as backup:
        if not has_tables(backup, source):
            raise InvalidInput(f"{source} holds no hanzo-recall store. To add another program's file, use `import`.")
        await retrying(store, lambda: _replace(store, backup, kept))
    return kept


def _replace(store: Path, backup: apsw.Connection, kept: Path | None) -> None:
    with ExitStack() as write_lock:
        access_entries = []
        try:
            live = write_lock.enter_context(closing(StoreFile(store, lambda opened: has_tables(opened, store))))
            # From here until the file is replaced, servers wait to write, so `kept` misses nothing.
            live.begin_write()
            if kept:
                with closing(open_to_read(store)) as current:
                    _write_backup(current, kept)
                with suppress(apsw.SQLError):  # The file has no tables of ours.
                    access_entries = live.connection.execute(f"SELECT * FROM {_ACCESS_ENTRIES}").fetchall()
        except _DAMAGED:
            if kept:
                shutil.copy(store, kept)
                with suppress(FileNotFoundError):
                    shutil.copy(wal.companions(store)[0], wal.companions(kept)[0])
        with wal.folder_lock(store):
            if sys.platform == "win32":
                write_lock.close()
                if _is_in_use(store):
                    if kept:
                        kept.unlink()
                    raise InvalidInput(
                        f"Another program has {store} open, and Windows cannot replace an open file."
                        " Nothing was changed. Close the clients and servers that use it, and try again."
                    )
            with replacing(store) as draft, closing(_copy(backup, draft.name)) as copy:
                if access_entries:  # A token that was revoked must not come back.
                    copy.execute(f"DELETE FROM {_ACCESS_ENTRIES}")
                    copy.executemany("INSERT INTO recall_state VALUES (?, ?)", access_entries)
            for file in wal.companions(store):
                file.unlink(missing_ok=True)


def _is_in_use(store: Path) -> bool:
    """Windows refuses to rename an open file, even to the name that it has."""
    try:
        with suppress(FileNotFoundError):
            store.rename(store)
    except PermissionError:
        return True
    return False


def _write_backup(source: apsw.Connection, target: Path) -> None:
    try:
        with replacing(target) as draft, closing(_copy(source, draft.name)) as copy:
            copy.pragma("application_id", int.from_bytes(_BACKUP_ID))
    except (OSError, apsw.FullError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidInput(f"{target} cannot be written ({reason}). Check its folder and the free space.") from error


def _copy(source: apsw.Connection, target: str) -> apsw.Connection:
    """An open copy, made in one read transaction, that needs no log beside it."""
    copy = apsw.Connection(target)
    with copy.backup("main", source, "main") as backup:
        backup.step()
    copy.pragma("journal_mode", "DELETE")
    return copy


def _is_backup(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(100)[wal.APPLICATION_ID] == _BACKUP_ID and not wal.companions(file)[0].exists()
