"""What the Redis backend costs on each kind of server: python -m benchmarks.redis_servers [--vectors]

It calls the backend below the service. A vector is the sum of a random one for each term, so that texts
which share terms are close, and no model is needed.
"""

import argparse
import asyncio
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from statistics import mean, median
from zlib import crc32

import numpy as np

from benchmarks import corpus
from benchmarks.tables import print_header, print_row
from hanzo_recall.backends.redis_plugin import RedisBackendPlugin
from hanzo_recall.model import labels, times
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Filter, Vectors
from hanzo_recall.model.terms import terms_of
from tests.servers.redis import Cluster, command, redis_server

SERVERS = {"redis": redis_server, "valkey": partial(redis_server, name="valkey-server"), "cluster": Cluster}
DIMS = 384


@cache
def direction(term):
    return np.random.default_rng(crc32(term.encode())).standard_normal(DIMS, np.float32)


def embed(text):
    vector = sum(map(direction, terms_of(text).split()))
    return Vectors("sum", DIMS, np.round(vector * 127 / np.linalg.norm(vector)).astype(np.int8).tobytes())


async def timed(calls):
    """The median milliseconds, and the results."""
    seconds, results = [], []
    for call in calls:
        start = time.perf_counter()
        results.append(await call())
        seconds.append(time.perf_counter() - start)
    return median(seconds) * 1000, results


async def measure(server, records, questions):
    backend, nodes = RedisBackendPlugin(server.url), getattr(server, "nodes", [server])
    where = Filter(live_at=times.now()).having(labels.scope("global"))
    await backend.initialize()
    load, _ = await timed([partial(backend.write, records)])
    memory = sum(command(node, "INFO", "memory")["used_memory"] for node in nodes)
    slow = [entry["duration"] for node in nodes for entry in command(node, "SLOWLOG GET", 128)]
    asked = [list(set(terms_of(question).split())) for question in questions]
    match, _ = await timed(partial(backend.match, terms, where, 200) for terms in asked)
    row = [f"{load / 1000:.1f} s", f"{median(slow or [0]) / 1000:.0f} ms", f"{memory / 1e6:.0f} MB", f"{match:.1f} ms"]
    if records[0].vectors:
        queries = list(map(embed, questions))
        nearest, found = await timed(partial(backend.nearest, query, where, 50) for query in queries)
        row += f"{nearest:.1f} ms", f"{share_found(records, queries, found):.1%}"
    await backend.shutdown()
    return row


def share_found(records, queries, found):
    rows = np.array([np.frombuffer(record.vectors.data, np.int8) for record in records], np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    closest = (np.argsort(rows @ np.frombuffer(query.data, np.int8))[-10:] for query in queries)
    ids = ({hit.id for hit in hits} for hits in found)
    return mean(records[at].id in given for best, given in zip(closest, ids, strict=True) for at in best)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=list(SERVERS))
    parser.add_argument("--vectors", action="store_true")
    options = parser.parse_args()
    heads = ["Server", "Memories", "Load", "One batch", "Server memory", "`match`, 200 hits"]
    heads += ["`nearest`, 50 hits", "True top ten found"] if options.vectors else []
    print_header(*heads)
    now = times.now()
    for size in options.sizes:
        records = [
            pack(
                {"id": labels.digest(text), "content": text, "scope": "global", "created_at": times.to_text(now + at)},
                vectors=embed(text) if options.vectors else None,
            )
            for at, text in enumerate(corpus.memories(size))
        ]
        for name in options.servers:
            with tempfile.TemporaryDirectory() as folder, SERVERS[name](Path(folder)) as server:
                row = asyncio.run(measure(server, records, corpus.questions(100, size)))
            print_row(name, f"{size:,}", *row)


if __name__ == "__main__":
    main()
