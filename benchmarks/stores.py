"""SQLite stores of generated memories, with vectors, filled faster than the model could."""

from itertools import islice

import numpy as np

from benchmarks import corpus
from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.model import times
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Vectors

# Embedding a million texts takes twenty minutes, so for timing, the memories past these get blends of their vectors.
REAL = 10_000


def settings(path):
    return {"backend_configs": {"sqlite": {"path": str(path)}}}


async def embedded(folder, count):
    """The model's identity, and the vectors of the first `count` memories."""
    async with MemoryService(PluginConfig(**settings(folder / "empty.db"))) as service:
        await service.meaning.catch_up()
        [(model, dims, _)] = await service.meaning.of_memories(["probe"])
        file = folder / f"{model}.int8"
        known = file.stat().st_size // dims if file.exists() else 0
        if known < count:
            more = await service.meaning.of_memories(list(islice(corpus.memories(count), known, None)))
            with file.open("ab") as stream:
                stream.writelines(each.data for each in more)
    return model, np.fromfile(file, np.int8).reshape(-1, dims)[:count]


def blends(model, real):
    yield from (Vectors(model, len(row), row.tobytes()) for row in real)
    rng = np.random.default_rng(0)
    while True:
        mixed = 2.0 * real + real[rng.permutation(len(real))]
        mixed = np.rint(mixed * 127 / np.linalg.norm(mixed, axis=1, keepdims=True)).astype(np.int8)
        yield from (Vectors(model, len(row), row.tobytes()) for row in mixed)


async def fill(path, count, vectors):
    """A store of the first `count` memories, a minute apart. It goes on where an earlier run stopped."""
    async with MemoryService(PluginConfig(**settings(path), embedding={"enabled": False})) as service:
        store, stored = await service.store(), (await service.status())["memories"]
        rows = islice(enumerate(zip(corpus.memories(count), vectors, strict=False)), stored, None)
        while stored < count and (batch := list(islice(rows, 10_000))):
            await store.write([record(at, *row) for at, row in batch])


def record(number, text, vectors):
    created_at = times.to_text((1_700_000_000 + 60 * number) * times.SECOND)
    return pack({"id": f"m{number}", "content": text, "scope": "global", "created_at": created_at}, vectors=vectors)
