"""What an exchange through a sync folder costs, between two stores on this machine.

python -m benchmarks.folder_sync --memories 100000 --rounds 50
"""

import argparse
import asyncio
import os
import random
import statistics
import tempfile
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path

from benchmarks import corpus
from hanzo_recall import MemoryService, PluginConfig


def files_of(folder: Path) -> set[tuple[Path, int, int]]:
    return {(file, file.stat().st_mtime_ns, file.stat().st_size) for file in folder.glob("*/*")}


async def measured(service: MemoryService, folder: Path) -> tuple[float, float, float]:
    """Milliseconds, those on the CPU, and the kilobytes of every file that a carrier would have to copy."""
    before, began, cpu = files_of(folder), time.perf_counter(), time.process_time()
    await service.sync(str(folder))
    wall, cpu = time.perf_counter() - began, time.process_time() - cpu
    return wall * 1e3, cpu * 1e3, sum(size for _, _, size in files_of(folder) - before) / 1e3


async def run(home: Path, count: int, rounds: int) -> None:
    def machine(name: str) -> MemoryService:
        store = {"sqlite": {"path": home / f"{name}.db"}}
        return MemoryService(PluginConfig(embedding={"enabled": False}, backend_configs=store))

    folder, texts, ids, rng = home / "folder", corpus.memories(count + 10 * rounds), [], random.Random(0)
    costs = defaultdict(list)
    async with machine("a") as a, machine("b") as b:
        while some := list(islice(texts, min(1_000, count - len(ids)))):
            ids += (each["id"] for each in (await a.remember_many([{"content": text} for text in some]))["saved"])
        costs["first, sending"].append(await measured(a, folder))
        costs["first, receiving"].append(await measured(b, folder))
        costs["first, reading the other's copy"].append(await measured(a, folder))
        for _ in range(rounds):
            for memory_id in rng.sample(ids, 5):
                await a.update(memory_id, content=next(texts))
                await a.remember(next(texts))
            costs["ten changes, sending"].append(await measured(a, folder))
            costs["ten changes, receiving"].append(await measured(b, folder))
            costs["no change"].append(await measured(b, folder))
        assert (await b.status())["memories"] == (await a.status())["memories"] == count + 5 * rounds
        began = time.perf_counter()
        await a.forget(ids[:1], purge=True)
        print(f"A purge: {(time.perf_counter() - began) * 1e3:,.0f} ms")
    print(f"{'Median / most':32} {'ms':>18} {'CPU ms':>18} {'KB':>18}")
    for name, rows in costs.items():
        cells = (f"{statistics.median(column):,.1f} / {max(column):,.1f}" for column in zip(*rows, strict=True))
        print(f"{name:32}", *(f"{cell:>18}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        asyncio.run(run(Path(home), options.memories, options.rounds))


if __name__ == "__main__":
    main()
