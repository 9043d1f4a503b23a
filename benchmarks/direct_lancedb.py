"""LanceDB called directly, with its defaults: one text column and a full-text index. It does not flush to disk."""

from contextlib import asynccontextmanager

import lancedb
import pyarrow as pa
from lancedb.index import FTS


class Direct:
    def __init__(self, table):
        self._table = table

    async def load(self, texts):
        await self._table.add(pa.table({"text": list(texts)}))
        await self._table.create_index("text", config=FTS())

    async def store(self, text):
        await self._table.add([{"text": text}])

    async def recall(self, query):
        return await self._table.query().nearest_to_text(query).select(["text", "_score"]).limit(10).to_list()


@asynccontextmanager
async def direct(settings):
    with await lancedb.connect_async(settings["path"], storage_options=settings.get("storage_options")) as database:
        yield Direct(await database.create_table("notes", schema=pa.schema([("text", pa.string())])))
