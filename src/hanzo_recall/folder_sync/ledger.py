"""What this machine knows of one sync folder: an index of its lines, which holds no text.

It lets an exchange read and write only what changed. If it is lost, the next exchange builds it again.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from hanzo_recall.errors import BackendError

# A line in this machine's files is CURRENT if it matches the store, STALE if it may wait for compaction, and WITHDRAWN
# if it must go at once, as after a purge. In other machines' files, all lines are STALE.
CURRENT, STALE, WITHDRAWN = 1, 0, -1

_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL, problem TEXT,
    own INTEGER NOT NULL,      -- this machine may rewrite it
    kept INTEGER NOT NULL      -- it is own, and no conflicted copy, so its lines need not be written again
);
CREATE TABLE IF NOT EXISTS lines (
    id TEXT, digest INTEGER, file INTEGER, size INTEGER NOT NULL, state INTEGER NOT NULL, PRIMARY KEY (id, digest, file)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lines_by_file ON lines (file, state, size);
CREATE TABLE IF NOT EXISTS purges (id TEXT PRIMARY KEY, marker TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS held (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS progress (checkpoint TEXT, cursor TEXT);
"""
_IDS = "(SELECT value FROM json_each(?))"


class Line(NamedTuple):
    id: str
    digest: int
    size: int


class File(NamedTuple):
    name: str
    stamp: str
    problem: str | None = None
    own: bool = True
    kept: bool = True

    @property
    def size(self) -> int:
        return int(self.stamp.split()[0])


@contextmanager
def opened(path: Path) -> Iterator["Ledger"]:
    """The block is one transaction. The caller holds the folder's lock."""
    try:
        with closing(apsw.Connection(str(path))) as connection:
            # After a power cut a ledger that is behind does no harm: its checkpoint is not the store's.
            connection.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL").fetchall()
            with connection:
                connection.execute(_SCHEMA)
                yield Ledger(connection)
    except apsw.Error as error:
        raise BackendError(f"The sync's index {path} failed ({error}). Check the disk, or delete the file.") from error


class Ledger:
    def __init__(self, connection: apsw.Connection) -> None:
        self._db = connection

    def progress(self) -> tuple[str | None, str | None]:
        """A checkpoint that the store holds too, and the place in the store's change feed."""
        return next(iter(self._rows("SELECT checkpoint, cursor FROM progress")), (None, None))

    def set_progress(self, checkpoint: str, cursor: str | None) -> None:
        self._rows("DELETE FROM progress; INSERT INTO progress VALUES (?, ?)", checkpoint, cursor)

    def reset(self) -> None:
        self._rows("DELETE FROM files; DELETE FROM lines; DELETE FROM held")

    def files(self) -> dict[str, File]:
        return {row[0]: File(*row) for row in self._rows("SELECT name, stamp, problem, own, kept FROM files")}

    def set_file(self, file: File, lines: Iterable[Line], state: int) -> None:
        self.drop_file(file.name)
        [(number,)] = self._rows("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?) RETURNING number", *file)
        rows = ((line.id, line.digest, number, line.size, state) for line in lines)
        self._db.executemany("INSERT OR IGNORE INTO lines VALUES (?, ?, ?, ?, ?)", rows)

    def drop_file(self, name: str) -> None:
        self._rows("DELETE FROM lines WHERE file = (SELECT number FROM files WHERE name = ?)", name)
        self._rows("DELETE FROM files WHERE name = ?", name)

    def current_lines(self, name: str) -> list[Line]:
        sql = "SELECT id, digest, size FROM files JOIN lines ON file = number WHERE name = ? AND state = ?"
        return [Line(*row) for row in self._rows(sql, name, CURRENT)]

    def sizes(self, name: str) -> dict[int, int]:
        """The bytes of a file's lines, by their state."""
        sql = "SELECT state, sum(size) FROM files JOIN lines ON file = number WHERE name = ? GROUP BY state"
        return dict(self._rows(sql, name))

    def lines_with(self, ids: Sequence[str]) -> list[tuple[str, int, str]]:
        """The id, digest and file of every line that has one of these ids."""
        sql = f"SELECT id, digest, name FROM lines JOIN files ON file = number WHERE id IN {_IDS}"
        return self._rows(sql, json.dumps(ids))

    def set_states(self, lines: Iterable[tuple[int, str, int, str]]) -> None:
        """Each is a state, and then a line as `lines_with` gives it."""
        where = "id = ? AND digest = ? AND file = (SELECT number FROM files WHERE name = ?)"
        self._db.executemany(f"UPDATE lines SET state = ? WHERE {where}", lines)

    def purges(self, ids: Sequence[str]) -> dict[str, Any]:
        """Others' markers for these memories. A sync that is limited to scopes keeps them out of the store."""
        found = self._rows(f"SELECT id, marker FROM purges WHERE id IN {_IDS}", json.dumps(ids))
        return {memory_id: json.loads(marker) for memory_id, marker in found}

    def set_purge(self, memory_id: str, marker: object) -> None:
        self._rows("INSERT OR REPLACE INTO purges VALUES (?, ?)", memory_id, json.dumps(marker))

    def set_held(self, checked: Sequence[str], held: Sequence[str]) -> None:
        """Note which of the `checked` memories are held back for a credential."""
        self._rows(f"DELETE FROM held WHERE id IN {_IDS}", json.dumps(checked))
        self._rows("INSERT INTO held SELECT value FROM json_each(?)", json.dumps(held))

    def held(self) -> int:
        return int(self._rows("SELECT count(*) FROM held")[0][0])

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        return self._db.execute(sql, values).fetchall()
