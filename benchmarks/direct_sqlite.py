"""SQLite called directly, as its manual suggests: one FTS5 table, with durable commits."""

import re
from contextlib import asynccontextmanager, closing
from pathlib import Path

import apsw


class Direct:
    def __init__(self, connection):
        self._connection = connection

    async def load(self, texts):
        with self._connection:
            self._connection.executemany("INSERT INTO notes VALUES (?)", [(text,) for text in texts])

    async def store(self, text):
        await self.load([text])

    async def recall(self, query):
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        return self._connection.execute("SELECT text FROM notes(?) ORDER BY rank LIMIT 10", (words,)).fetchall()


@asynccontextmanager
async def direct(settings):
    with closing(apsw.Connection(str(Path(settings["path"]).with_name("direct.db")))) as connection:
        connection.execute(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE VIRTUAL TABLE notes USING fts5(text, tokenize = 'porter unicode61')"
        ).fetchall()
        yield Direct(connection)
