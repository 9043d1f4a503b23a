"""The costs that are LanceDB's own: starting, vector search, purging and disk. Vectors are made up, in clusters."""

import argparse
import asyncio
import time
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import corpus
from hanzo_recall.backends.lancedb_plugin import LanceDBBackendPlugin
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Filter, Vectors

DIMS, LIMIT, QUERIES = 384, 50, 20


def unit_bytes(count):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((500, DIMS), np.float32)[rng.integers(500, size=count)]
    points += 1.5 * rng.standard_normal((count, DIMS), np.float32)
    return np.round(127 * points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.int8)


async def timed(call):
    began = time.perf_counter()
    result = await call
    return 1000 * (time.perf_counter() - began), result


async def load(store, points):
    batch = []
    for number, (text, point) in enumerate(zip(corpus.memories(len(points)), points, strict=True)):
        memory = {"id": str(number), "content": text, "scope": "global", "created_at": "2026-01-01T00:00:00.000000Z"}
        batch.append(pack(memory, vectors=Vectors("made-up", DIMS, point.tobytes())))
        if len(batch) == 1000 or number == len(points) - 1:
            await store.write(batch)
            batch = []


async def measure(folder, count):
    queries, points = np.split(unit_bytes(QUERIES + count), [QUERIES])
    store = LanceDBBackendPlugin(str(folder))
    await store.initialize()
    await load(store, points)
    await store.shutdown()
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]

    await store.initialize()
    first, _ = await timed(store.state())
    waits, shares, exact = [], [], points.astype(np.float32)
    exact /= np.linalg.norm(exact, axis=1, keepdims=True)
    for query in queries:
        wait, hits = await timed(store.nearest(Vectors("made-up", DIMS, query.tobytes()), Filter(), LIMIT))
        best = np.argsort(-np.einsum("ij,j->i", exact, query.astype(np.float32)))[:LIMIT]
        waits.append(wait)
        shares.append(np.isin(best, [int(hit.id) for hit in hits]).mean())
    purge, _ = await timed(store.erase(["0"]))
    await store.shutdown()
    return (
        f"| {count:,} | {first:.0f} | {median(waits):.1f} | {mean(shares):.1%} | {purge / 1000:.1f}"
        f" | {len(sizes)} | {sum(sizes) / 1e6:.0f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    print(f"| memories | first call ms | nearest {LIMIT} ms | of the true {LIMIT} | purge s | files | MB |")
    print("|---:" * 7 + "|")
    for count in parser.parse_args().sizes:
        with TemporaryDirectory() as folder:
            print(asyncio.run(measure(Path(folder), count)), flush=True)


if __name__ == "__main__":
    main()
