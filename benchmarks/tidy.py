"""How many corrections `tidy` lists on the notes, how many pairs that takes, and its time on a large store.

python -m benchmarks.tidy [--count 100000]
"""

import argparse
import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import corpus
from benchmarks.notes import SETS, corrections, load
from hanzo_recall import MemoryService, PluginConfig


def service_in(folder: str, name: str) -> MemoryService:
    store = {"sqlite": {"path": Path(folder, f"{name}.db")}}
    return MemoryService(PluginConfig(backend_configs=store, embedding={"enabled": False}))


async def listed(folder: str, name: str) -> tuple[list[bool], int]:
    """For each pair in the order listed, whether it is a labelled correction; and how many of those there are."""
    project = load(name)
    notes = [{field: note[field] for field in ("content", "created_at", "tags")} for note in project["memories"]]
    async with service_in(folder, name) as service:
        saved = (await service.remember_many(notes))["saved"]
        findings = (await service.tidy())["findings"]
    keys = {each["id"]: note["key"] for each, note in zip(saved, project["memories"], strict=True)}
    corrected = corrections(project)
    pairs = [each["subjects"] for each in findings if each["kind"] in ("correction", "duplicate")]
    return [corrected.get(keys[newer]) == keys[older] for older, newer in pairs], len(corrected)


async def main(count: int) -> None:
    with TemporaryDirectory() as folder:
        print("| Notes | Corrections | Pairs looked at | Share of corrections found |\n|---|--:|--:|--:|")
        for title, names in SETS.items():
            projects = [await listed(folder, name) for name in names]
            total = sum(labelled for _, labelled in projects)
            for depth in 20, None:
                seen = [right for pairs, _ in projects for right in pairs[:depth]]
                which = f"first {depth} each" if depth else "all"
                print(f"| {title} | {total} | {len(seen)} ({which}) | {sum(seen) / total:.2f} |")
        async with service_in(folder, "large") as service:
            texts = list(corpus.memories(count))
            for start in range(0, count, 1_000):
                await service.remember_many([{"content": text} for text in texts[start : start + 1_000]])
            began, cpu = time.perf_counter(), time.process_time()
            counts = (await service.tidy())["counts"]
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
            print(f"{count:,} notes: {seconds:.1f} s ({cpu:.1f} s of CPU), {counts}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    asyncio.run(main(parser.parse_args().count))
