"""Redis used in the plainest way: a hash of texts, a set for each term, and a union that counts shared terms."""

from contextlib import asynccontextmanager
from itertools import count, islice

from redis.asyncio import Redis

from hanzo_recall.model.terms import terms_of


class Direct:
    def __init__(self, client):
        self._client, self._ids = client, count()

    async def load(self, texts):
        texts = iter(texts)
        while batch := list(islice(texts, 500)):
            pipeline = self._client.pipeline()
            for text in batch:
                number = next(self._ids)
                pipeline.hset("direct:texts", number, text)
                for key in _keys(text):
                    pipeline.sadd(key, number)
            await pipeline.execute()

    async def store(self, text):
        await self.load([text])

    async def recall(self, query):
        if not (keys := _keys(query)):
            return []
        pipeline = self._client.pipeline().zunionstore("direct:found", keys).zrevrange("direct:found", 0, 9)
        _, numbers = await pipeline.execute()
        return await self._client.hmget("direct:texts", numbers) if numbers else []


def _keys(text):
    return [f"direct:term:{term}" for term in set(terms_of(text).split())]


@asynccontextmanager
async def direct(settings):
    async with Redis.from_url(settings["url"], decode_responses=True) as client:
        yield Direct(client)
