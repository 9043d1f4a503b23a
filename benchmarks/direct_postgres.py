"""PostgreSQL called directly, as its manual suggests: a stored tsvector with a GIN index, and ts_rank."""

import re
from contextlib import asynccontextmanager

import asyncpg


class Direct:
    def __init__(self, connection):
        self._connection = connection

    async def load(self, texts):
        await self._connection.copy_records_to_table("notes", records=[(text,) for text in texts], columns=["text"])
        await self._connection.execute("ANALYZE notes")

    async def store(self, text):
        await self._connection.execute("INSERT INTO notes (text) VALUES ($1)", text)

    async def recall(self, query):
        return await self._connection.fetch(
            "SELECT text FROM notes, to_tsquery('english', $1) AS query WHERE words @@ query"
            " ORDER BY ts_rank(words, query) DESC LIMIT 10",
            " | ".join(re.findall(r"[^\W_]+", query)),
        )


@asynccontextmanager
async def direct(settings):
    connection = await asyncpg.connect(settings["url"])
    try:
        await connection.execute(
            "CREATE TABLE notes (id serial PRIMARY KEY, text text,"
            " words tsvector GENERATED ALWAYS AS (to_tsvector('english', text)) STORED);"
            "CREATE INDEX ON notes USING gin (words)"
        )
        yield Direct(connection)
    finally:
        await connection.close()
