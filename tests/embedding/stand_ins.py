"""An embedder that can be made to misbehave, and what the tests here share."""

import asyncio
import hashlib
import time
from typing import ClassVar

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.embedding.protocol import Embedder
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.writing.adding import Draft, add

SHRIMP = "He gets hives whenever he eats shrimp"
OTHERS = ["The staging database listens on port 5433", "Winter tyres go on in November", "She plays the cello"]


class Fake(Embedder):
    """Only equal texts are close."""

    knows_its_weights = True
    seen: ClassVar[list[str]] = []

    def __init__(self, model="a", dimensions=16, timeout=None, load_seconds=0):
        self.name, self._dimensions, self._load_seconds = model, dimensions, load_seconds

    async def start(self, downloading):
        await asyncio.sleep(self._load_seconds)
        return f"{self.name}/{self._dimensions}"

    async def embed(self, texts, *, query):
        if not query:
            self.seen.extend(texts)
        await self.meanwhile()
        digests = (hashlib.shake_128(f"{self.name}{text}".encode()).digest(self._dimensions) for text in texts)
        return [[byte - 127.5 for byte in digest] for digest in digests]

    async def meanwhile(self):
        await asyncio.sleep(0)


def service_with(**embedding):
    return MemoryService(PluginConfig(embedding=embedding))


async def save_without_vectors(texts):
    async with service_with(enabled=False) as service:
        added = await add(await service.store(), [Draft({"content": text, "scope": "global"}) for text in texts])
    return [each.record.id for each in added]


async def nearest(service, text, limit=1):
    [query] = await service.meaning.of_queries([text])
    store = await service.store()
    hits = await store.nearest(query, Filter(), limit)
    return [unpack(record)["content"] for record in await store.read(ids=[hit.id for hit in hits])]


async def eventually(check):
    """Wait until an async check gives something true, and return that."""
    deadline = time.monotonic() + 90
    while not (result := await check()):
        assert time.monotonic() < deadline, "it never came true"
        await asyncio.sleep(0.02)
    return result


async def embedded(service, count):
    async def check():
        status = await service.meaning.status()
        return status.get("embedded") == status.get("total") == count

    await eventually(check)
