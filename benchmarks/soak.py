"""Kill concurrent writers at random moments, and check that no acknowledged write is lost."""

import argparse
import asyncio
import os
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.backends.sqlite.recovery import damage
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.scanning import pages


def service_at(path):
    return MemoryService(PluginConfig(backend_configs={"sqlite": {"path": str(path)}}, embedding={"enabled": False}))


async def write_for_ever(path, name, pipe):
    async with service_at(path) as service:
        for n in range(10**9):
            saved = await service.remember(f"draft {name}x{n}", thread=name)
            if n % 3 == 0:
                await service.update(saved["id"], content=f"final {name}x{n}")
            os.write(pipe, f"{saved['id']} {'draft' if n % 3 else 'final'} {name}x{n}\n".encode())


def one_round(path, number, writers, rng):
    """The writes that were acknowledged before each writer was killed."""
    source, sink = os.pipe()
    pids = []
    for writer in range(writers):
        if not (pid := os.fork()):
            try:
                asyncio.run(write_for_ever(path, f"r{number}w{writer}", sink))
            finally:
                traceback.print_exc()
                os._exit(1)
        pids.append(pid)
    os.close(sink)
    with os.fdopen(source) as lines:
        first = lines.readline()
        for pid in rng.sample(pids, len(pids)):
            time.sleep(rng.uniform(0, 0.04))
            os.kill(pid, 9)
        assert all(os.WIFSIGNALED(os.waitpid(pid, 0)[1]) for pid in pids), "a writer failed by itself"
        return dict(line.strip().split(" ", 1) for line in [first, *lines])


async def lost(path, acknowledged):
    """The acknowledged writes that are not stored, or that the index does not find."""
    async with service_at(path) as service:
        store = await service.store()
        stored = {record.id: unpack(record)["content"] async for page in pages(store, Filter()) for record in page}
        missing = []
        for memory_id, content in acknowledged.items():
            hits = (await store.match([content.split()[1]], Filter(), 5)).hits
            if stored.get(memory_id) != content or [hit.id for hit in hits] != [memory_id]:
                missing.append(content)
        return missing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, acknowledged = random.Random(options.seed), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "memory.db"
        for number in range(options.rounds):
            acknowledged |= one_round(path, number, options.writers, rng)
        missing, found = asyncio.run(lost(path, acknowledged)), damage(path)
    print(f"{options.rounds} rounds: {len(acknowledged):,} acknowledged, {len(missing)} lost, damage: {found}")
    sys.exit(bool(missing or found))


if __name__ == "__main__":
    main()
