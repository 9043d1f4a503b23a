"""RecallStore's put, get and search beside LangGraph's own SqliteStore, with the calls interleaved in one run.

SqliteStore can rank only by embeddings. It gets made-up vectors of MiniLM's size that cost almost nothing, so its
times leave out the model that a real program would also wait for. Its other calls go to a store with no index.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from zlib import crc32

from langgraph.store.base import BaseStore, PutOp
from langgraph.store.sqlite import SqliteStore

from benchmarks import corpus
from benchmarks.tables import print_header, print_row
from hanzo_recall import PluginConfig, SyncMemoryService
from hanzo_recall.adapters.langgraph import RecallStore

DIMS = 384
ITEMS_PER_USER = 100
TOPICS = 20

_rng = random.Random(0)
_VECTORS = [[_rng.gauss(0, 1) for _ in range(DIMS)] for _ in range(1_000)]


def embed(texts: list[str]) -> list[list[float]]:
    return [_VECTORS[crc32(text.encode()) % len(_VECTORS)] for text in texts]


def operations(size: int, calls: int) -> dict[str, Callable[[BaseStore, int], object]]:
    """Each takes a store and the number of the call."""
    questions, texts = corpus.questions(calls), list(corpus.memories(calls, seed=1))
    picked = random.Random(1).choices(range(size), k=calls)

    def own(call: int) -> tuple[str, str]:
        return "users", f"u{picked[call] // ITEMS_PER_USER}"

    def topic(call: int) -> dict[str, str]:
        return {"topic": f"t{call % TOPICS}"}

    return {
        "get": lambda store, call: store.get(own(call), f"k{picked[call]}"),
        "search one user": lambda store, call: store.search(own(call)),
        "search one user, filter": lambda store, call: store.search(own(call), filter=topic(call)),
        "search one user, query": lambda store, call: store.search(own(call), query=questions[call]),
        "search all": lambda store, call: store.search(("users",)),
        "search all, filter": lambda store, call: store.search(("users",), filter=topic(call)),
        "search all, query": lambda store, call: store.search(("users",), query=questions[call]),
        "put": lambda store, call: store.put(own(call), f"new{call}", {"text": texts[call], **topic(call)}),
    }


def measure(folder: Path, size: int, calls: int, seconds: float) -> None:
    with ExitStack() as stack:
        config = PluginConfig(backend_configs={"sqlite": {"path": str(folder / "a.db")}}, embedding={"enabled": False})
        ours = RecallStore(stack.enter_context(SyncMemoryService(config)), scope="global")
        plain = stack.enter_context(SqliteStore.from_conn_string(str(folder / "b.db")))
        index = {"dims": DIMS, "embed": embed, "fields": ["text"]}
        indexed = stack.enter_context(SqliteStore.from_conn_string(str(folder / "c.db"), index=index))
        puts = [
            PutOp(("users", f"u{n // ITEMS_PER_USER}"), f"k{n}", {"text": text, "topic": f"t{n % TOPICS}"})
            for n, text in enumerate(corpus.memories(size))
        ]
        for store in ours, plain, indexed:
            for at in range(0, size, 1_000):
                store.batch(puts[at : at + 1_000])
        for name, operation in operations(size, calls).items():
            stores = ours, indexed if "query" in name else plain
            wall, cpu, end = ([], []), ([], []), time.monotonic() + seconds
            for call in range(calls):
                for side, store in enumerate(stores):
                    started = time.perf_counter(), time.process_time()
                    result = operation(store, call)
                    wall[side].append(time.perf_counter() - started[0])
                    cpu[side].append(time.process_time() - started[1])
                    assert result or name == "put", f"{name} found nothing"
                if call >= 10 and time.monotonic() > end:
                    break
            cells = [f"{size:,}", name]
            for taken in wall, cpu:
                mine, theirs = (1_000 * median(side) for side in taken)
                cells += f"{mine:.2f}", f"{theirs:.2f}", f"{theirs / mine:.2f}×"
            print_row(*cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 100_000])
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=5, help="after 11 calls, the most to spend on one row")
    given = parser.parse_args()
    print_header(
        "Items", "Call", "Ours, ms", "SqliteStore, ms", "Our speed", "Ours, CPU ms", "SqliteStore, CPU ms", "Our speed"
    )
    for size in given.sizes:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), size, given.calls, given.seconds)


if __name__ == "__main__":
    main()
