"""Hanzo's MEMORY.md, its SQLite store and that store's JSON export."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import apsw

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model.fields import decode_json
from hanzo_recall.model.paths import sqlite_uri
from hanzo_recall.transfer.readers.streaming import has_keys, json_items
from hanzo_recall.transfer.readers.values import metadata_of, name_of, ref_of, tags_of
from hanzo_recall.transfer.reading import Entries, Entry, Problem, Reader, each
from hanzo_recall.transfer.sources import DATABASES, Source

_ENTRY = re.compile(r"^-\s\[(\d{4}-\d\d-\d\d\s\d\d:\d\d)\]", re.MULTILINE)
_WAL_MODE = b"\2\2"
_OTHER_COLUMNS = ("memory_type", "importance", "confidence", "source", "namespace", "key", "role")


def entry_of(place: str, row: dict[str, Any], **changes: Any) -> Entry:
    """A row of any of Hanzo's stores. Its default project is read in every project, so it becomes `global`."""
    project, context = name_of(row.get("project_id")), decode_json(row.get("context"))
    columns = {name: row.get(name) for name in _OTHER_COLUMNS}
    metadata = metadata_of(row.get("metadata"), project=project, context=context, **columns)
    fields = {
        "content": row["content"],
        "scope": f"project/{project}" if project else "global",
        "tags": tags_of(row.get("tags"), metadata.pop("tags", None)),
        "metadata": metadata,
        "created_at": row.get("created_at") or row.get("timestamp"),
        "updated_at": row.get("updated_at"),
        "expires_at": row.get("ttl") or metadata.get("ttl"),
    }
    return Entry(place, fields | changes, ref_of("hanzo", row.get("memory_id")), name_of(row.get("user_id")))


def _with_versions(rows: Callable[[], Iterable[tuple[str, Any] | Problem]]) -> Entries:
    """Rows that share a key are versions, and each supersedes the one before."""
    chains = defaultdict(list)
    for number, record in enumerate(rows()):
        if isinstance(row := record[1], dict) and row.get("key") and row.get("content") and row.get("memory_id"):
            key = tuple(str(row.get(name)) for name in ("user_id", "project_id", "namespace", "key"))
            chains[key].append((str(row.get("created_at") or ""), number, str(row["memory_id"])))
    successors = {old[2]: new for chain in chains.values() for old, new in pairwise(sorted(chain))}

    def convert(place: str, row: dict[str, Any]) -> Entries:
        if newer := successors.get(str(row.get("memory_id"))):
            yield entry_of(place, row, superseded_at=newer[0])._replace(successor=ref_of("hanzo", newer[2]))
        else:
            yield entry_of(place, row)

    return each(rows(), convert)


@contextmanager
def opened(path: Path) -> Iterator[apsw.Connection]:
    """Open a database without changing it or adding a file beside it."""
    wal, shm, journal = (path.with_name(path.name + side) for side in ("-wal", "-shm", "-journal"))
    with ExitStack() as stack:
        if wal.exists() and shm.exists():
            # It is in use, perhaps by this process, whose locks on it would be dropped by a plain open and close.
            uri = f"{sqlite_uri(path)}?mode=ro"
        elif wal.exists() or journal.exists():
            # Its last changes are in a log. Applying that is a write, so it is done on a copy.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            for file in filter(Path.exists, (path, wal, journal)):
                shutil.copyfile(file, folder / file.name)
            uri = sqlite_uri(folder / path.name)
        else:
            # Even a reader makes side files for a database in WAL mode, unless it takes no locks.
            with path.open("rb") as header:
                uri = f"{sqlite_uri(path)}?mode=ro&immutable={int(header.read(20)[18:] == _WAL_MODE)}"
        flags = apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READWRITE
        connection = stack.enter_context(closing(apsw.Connection(uri, flags=flags)))
        connection.set_busy_timeout(5_000)
        connection.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
        yield connection


def columns_of(connection: apsw.Connection) -> list[str]:
    """The columns of Hanzo's table, except its embeddings; none if the database is not Hanzo's."""
    sql = (
        "SELECT c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.name = 'memories' AND t.type = 'table'"
    )
    names = [name for (name,) in connection.execute(sql) if name != "embedding" and name.isidentifier()]
    return names if {"memory_id", "content"} <= set(names) else []


@contextmanager
def _database(source: Source) -> Iterator[apsw.Connection]:
    with ExitStack() as stack:
        path = source.path
        if not path:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "memory.db")
            for member, name in (source, path.name), (source.beside(f"{source.name}-wal"), f"{path.name}-wal"):
                if member:
                    with member.open() as packed, path.with_name(name).open("wb") as copy:
                        shutil.copyfileobj(packed, copy)
        try:
            yield stack.enter_context(opened(path))
        except apsw.Error as error:
            raise ValueError(f"cannot be read as a database ({error})") from error


def _is_database(source: Source) -> bool:
    if source.suffix not in DATABASES and not source.head.startswith("SQLite format 3"):
        return False
    with _database(source) as connection:
        try:
            return bool(columns_of(connection))
        except apsw.NotADBError:
            return False


def _read_database(source: Source) -> Entries:
    with _database(source) as connection:
        if not (names := columns_of(connection)):
            raise InvalidInput("has no table of Hanzo's memories.")
        # Read at once, so that no lock is held while we write to what may be the same file.
        listed = ", ".join(f'"{name}"' for name in names)
        rows = connection.execute(f"SELECT rowid, {listed} FROM memories ORDER BY rowid").fetchall()
    return _with_versions(lambda: ((f"row {row[0]}", dict(zip(names, row[1:], strict=True))) for row in rows))


def _is_log(source: Source) -> bool:
    find = _ENTRY.search if source.name.endswith("/MEMORY.md") else _ENTRY.match
    return source.suffix in (".md", "") and bool(find(source.head))


def _read_log(source: Source) -> Entries:
    from hanzo_recall.transfer.readers.notes import markdown_entries

    before, *parts = _ENTRY.split(source.text())
    everywhere = source.path and source.path.parent == (Path.home() / ".claude").resolve()
    yield from markdown_entries(source, before) if before.strip() else ()

    def records() -> Iterator[tuple[str, tuple[str, str]]]:
        line = before.count("\n") + 1
        for stamp, text in zip(parts[::2], parts[1::2], strict=True):
            yield f"line {line}", (stamp, text.strip())
            line += text.count("\n")

    def convert(place: str, entry: tuple[str, str]) -> Entries:
        local = datetime.fromisoformat(entry[0]).astimezone()
        fields = {"content": entry[1], "created_at": local, "scope": "global" if everywhere else None}
        yield Entry(place, fields, ref_of("hanzo-log", " ".join(entry)))

    yield from each(records(), convert)


LOG = Reader("Hanzo MEMORY.md", _is_log, _read_log, document=True)
DATABASE = Reader("Hanzo SQLite store", _is_database, _read_database)
EXPORT = Reader(
    "Hanzo JSON export",
    lambda source: has_keys(source, "item.memory_id", "item.content"),
    lambda source: _with_versions(lambda: json_items(source)),
)
