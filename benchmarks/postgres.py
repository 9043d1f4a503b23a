"""PostgreSQL beyond the table of backends: many clients, vector search with and without its index, and a purge.

python -m benchmarks.postgres [--size 100000] [--keep FOLDER]

Embedding takes most of the time, so `--keep FOLDER` keeps the vectors for the next run.
"""

import argparse
import asyncio
import time
from pathlib import Path
from statistics import fmean, median, quantiles
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import corpus
from benchmarks.backends import BATCH, empty_store, seconds, service_on
from benchmarks.stores import embedded
from benchmarks.tables import print_header, print_row
from hanzo_recall.backends.postgres_plugin import PostgresBackendPlugin
from hanzo_recall.model.record import Filter, Vectors
from hanzo_recall.writing.adding import Draft, add

CLIENTS = 64
CALLS = 50


async def crowd(service, size):
    """Every tenth call is a store."""
    questions = corpus.questions(CLIENTS * CALLS, among=max(size, CLIENTS * CALLS))
    calls = iter(enumerate(zip(questions, corpus.memories(len(questions), seed=1), strict=True)))

    async def client():
        return [
            await (seconds(service.recall, question) if at % 10 else seconds(service.remember, text))
            for at, (question, text) in calls
        ]

    started = time.perf_counter()
    waits = [wait for each in await asyncio.gather(*(client() for _ in range(CLIENTS))) for wait in each]
    rate, slow = len(waits) / (time.perf_counter() - started), quantiles(waits, n=100)[-1]
    print_row(f"{CLIENTS} clients, one call in ten a store", f"{rate:,.0f} calls/s, 99% within {slow * 1_000:.0f} ms")


async def nearest(name, plugin, queries, rows):
    unit = rows / np.linalg.norm(rows.astype(np.float32), axis=1, keepdims=True)
    waits, shares = [], []
    for query in queries:
        started = time.perf_counter()
        found = {hit.vectors for hit in await plugin.nearest(query, Filter().having("scope:global"), 24)}
        waits.append(time.perf_counter() - started)
        best = np.argsort(unit @ np.frombuffer(query.data, np.int8))[-10:]
        shares.append(fmean(rows[at].tobytes() in found for at in best))
    print_row(name, f"{median(waits) * 1_000:.0f} ms, {fmean(shares):.1%} of the exact top ten")


async def measure(size, folder):
    model, rows = await embedded(folder, size)
    async with service_on("sqlite", {"path": str(folder / "empty.db")}, meaning=True) as embedder:
        await embedder.meaning.catch_up()
        queries = await embedder.meaning.of_queries(corpus.questions(100, among=size))
    drafts = [
        Draft({"content": text, "scope": "global"}, Vectors(model, len(row), row.tobytes()))
        for text, row in zip(corpus.memories(size), rows, strict=True)
    ]
    print_header(f"{size:,} memories", "")
    with empty_store("postgres") as settings:
        plugin = PostgresBackendPlugin(**settings, timeout=60)
        service = service_on("postgres", settings)
        service.registry.register_plugin(plugin)
        async with service:
            for at in range(0, size, BATCH):
                [(last, _), *_] = await add(await service.store(), drafts[at : at + BATCH])
            await crowd(service, size)
            search = plugin._vectors
            pgvector, search.pgvector = search.pgvector, None
            await nearest("Vector search without an index", plugin, queries, rows)
            search.pgvector = pgvector
            await plugin.nearest(queries[0], Filter(), 1)
            print_row("Building the index", f"{await seconds(lambda builds: builds.wait(), search.builds):.0f} s")
            await nearest("Vector search with it", plugin, queries, rows)
            [(used,)] = await plugin._server.rows("SELECT pg_database_size(current_database())")
            print_row("The database", f"{used / 2**20:.0f} MB")
            print_row("A purge that rewrites the tables", f"{await seconds(plugin.erase, [last.id]):.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        asyncio.run(measure(options.size, folder))


if __name__ == "__main__":
    main()
