"""Each backend's speed beside its engine's own, and how closely its answers follow SQLite's.

python -m benchmarks.backends times [--sizes 10000 100000]
python -m benchmarks.backends agreement locomo10.zip

It starts the servers that the tests use, each with durable settings, on loopback.
"""

import argparse
import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import product
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from benchmarks import corpus, locomo
from benchmarks.tables import print_header, print_row
from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.model import times
from hanzo_recall.model.caller import Caller
from hanzo_recall.writing.adding import Draft, add
from tests.servers.postgres import postgres_server
from tests.servers.redis import redis_server

BACKENDS = ("sqlite", "postgres", "redis", "lancedb")
BATCH = 1_000
APART = {"postgres": "schema", "redis": "prefix"}
"""The setting that keeps two stores on one server apart."""


@contextmanager
def empty_store(backend: str) -> Iterator[dict[str, Any]]:
    """The settings of a new store, on a server of its own if it needs one."""
    with TemporaryDirectory() as folder:
        if backend in ("sqlite", "lancedb"):
            yield {"path": f"{folder}/store"}
        else:
            with postgres_server() if backend == "postgres" else redis_server(Path(folder)) as server:
                yield {"url": server.url}


def service_on(backend: str, settings: dict[str, Any], *, meaning: bool = False) -> MemoryService:
    config = PluginConfig(
        enabled_backends=[backend], backend_configs={backend: settings}, embedding={"enabled": meaning}
    )
    return MemoryService(config, caller=Caller("global", ("global",), {}))


class Ours:
    """The service, in the shape of the `Direct` classes."""

    def __init__(self, service: MemoryService) -> None:
        self._service, self.store, self.recall = service, service.remember, service.recall

    async def load(self, texts: Sequence[str]) -> None:
        for at in range(0, len(texts), BATCH):
            drafts = [Draft({"content": text, "scope": "global"}) for text in texts[at : at + BATCH]]
            await add(await self._service.store(), drafts)


async def seconds(call: Callable[[Any], Awaitable[Any]], argument: Any) -> float:
    started = time.perf_counter()
    await call(argument)
    return time.perf_counter() - started


async def timed(system: Any, size: int, calls: int) -> list[float]:
    """Median milliseconds to store and to recall, and seconds to load. No question is asked twice."""
    texts = list(corpus.memories(size + calls))
    load = await seconds(system.load, texts[:size])
    stores = [await seconds(system.store, text) for text in texts[size:]]
    questions = dict.fromkeys(corpus.questions(calls, among=size))
    recalls = [await seconds(system.recall, question) for question in questions]
    return [median(stores) * 1_000, median(recalls) * 1_000, load]


async def print_times(options: argparse.Namespace) -> None:
    print_header(
        "memories", "backend", "store ms", "direct", "recall ms", "direct", "load s", "direct", "recall ÷ SQLite"
    )
    for size in options.sizes:
        recalls = {}
        for backend in options.backends:
            with empty_store(backend) as settings:
                async with service_on(backend, settings) as service:
                    ours = await timed(Ours(service), size, options.calls)
            with empty_store(backend) as settings:
                async with import_module(f"benchmarks.direct_{backend}").direct(settings) as engine:
                    theirs = await timed(engine, size, options.calls)
            recalls[backend] = ours[1]
            cells = [f"{value:.1f}" for pair in zip(ours, theirs, strict=True) for value in pair]
            print_row(f"{size:,}", backend, *cells, f"{ours[1] / recalls['sqlite']:.1f}" if "sqlite" in recalls else "")


async def top_tens(service: MemoryService, conversation: locomo.Conversation, drafts: list[Draft]) -> list[set[str]]:
    await add(await service.store(), drafts)
    replies = [await service.recall(question.text, whole=True) for question in conversation.questions]
    if notices := next(filter(None, (reply.get("notices") for reply in replies)), None):
        raise SystemExit(f"An answer was less than whole: {notices}")
    return [{memory["id"] for memory in reply["memories"]} for reply in replies]


async def drafts_of(service: MemoryService, conversation: locomo.Conversation) -> list[Draft]:
    items = conversation.memories
    vectors = await service.meaning.of_memories([item.content for item in items])
    if service.config.embedding.enabled and not vectors:
        raise SystemExit(f"Search by meaning is off: {await service.meaning.status()}")
    return [
        Draft({**item.arguments(), "created_at": times.canonical(item.created_at), "scope": "global"}, each)
        for item, each in zip(items, vectors or [None] * len(items), strict=True)
    ]


async def answers(servers: dict[str, Any], conversations: list[locomo.Conversation], *, meaning: bool) -> Any:
    """Each backend's top tens. Every conversation gets a fresh store, and every backend the same vectors."""
    found = defaultdict(list)
    for conversation in conversations:
        drafts, name = None, uuid4().hex
        for backend, shared in servers.items():
            own = {APART[backend]: name} if backend in APART else {"path": shared["path"] + name}
            async with service_on(backend, shared | own, meaning=meaning) as service:
                drafts = drafts or await drafts_of(service, conversation)
                found[backend] += await top_tens(service, conversation, drafts)
    return found


async def print_agreement(options: argparse.Namespace) -> None:
    others = [backend for backend in options.backends if backend != "sqlite"]
    print_header("workload", "install", "questions", *others)
    with ExitStack() as stack:
        servers = {backend: stack.enter_context(empty_store(backend)) for backend in ("sqlite", *others)}
        for workload, install in product(options.workloads, options.installs):
            found = await answers(servers, locomo.load(options.data, workload), meaning=install == "memory")
            shares = [
                fmean(len(ten & its) / len(ten) for ten, its in zip(found["sqlite"], found[each], strict=True) if ten)
                for each in others
            ]
            print_row(workload, install, str(len(found["sqlite"])), *(f"{share:.1%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    speed = commands.add_parser("times", help="store, recall and bulk-load times, by keywords")
    speed.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    speed.add_argument("--calls", type=int, default=200, help="stores and recalls to time")
    agreement = commands.add_parser("agreement", help="the share of SQLite's top ten on LoCoMo")
    agreement.add_argument("data", type=Path, help="locomo10.zip, or a folder with its files")
    agreement.add_argument("--workloads", nargs="+", choices=locomo.WORKLOADS, default=locomo.WORKLOADS)
    agreement.add_argument("--installs", nargs="+", choices=["default", "memory"], default=["default", "memory"])
    for command, run in (speed, print_times), (agreement, print_agreement):
        command.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
        command.set_defaults(run=run)
    options = parser.parse_args()
    asyncio.run(options.run(options))


if __name__ == "__main__":
    main()
