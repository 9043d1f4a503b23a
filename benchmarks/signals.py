"""What each ranking signal adds to recall@10 on LoCoMo, and what scoring only a pool of candidates costs.

python -m benchmarks.signals locomo10.zip [--meaning]
python -m benchmarks.signals locomo10.zip --among 100000

Both call the service in this process. `--among` hides each conversation among that many other memories.
"""

import argparse
import asyncio
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from itertools import islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks import corpus, locomo
from benchmarks.locomo import Conversation, Item
from benchmarks.tables import print_header, print_row
from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.recall import results
from hanzo_recall.recall.signals import SIGNALS
from hanzo_recall.writing.adding import Draft, add

_NOISE = Item("", "", "", frozenset())

Loaded = tuple[MemoryService, Conversation, dict[str, Item]]


def service_at(file: Path, meaning: bool) -> MemoryService:
    return MemoryService(PluginConfig(backend_configs={"sqlite": {"path": str(file)}}, embedding={"enabled": meaning}))


async def fill(service: MemoryService, memories: Iterable[dict[str, str]]) -> list[str]:
    store, ids = await service.store(), []
    drafts = (Draft({**memory, "scope": "global"}) for memory in memories)
    while some := list(islice(drafts, 5_000)):
        ids += [each.record.id for each in await add(store, some)]
    await service.meaning.catch_up()
    return ids


async def recall_at_10(stores: list[Loaded], every: int) -> float:
    shares = []
    for service, conversation, items in stores:
        for question in conversation.questions[::every]:
            found = (await service.recall(question.text, scope="global"))["memories"]
            shares.append(question.recall([items.get(memory["id"], _NOISE) for memory in found]))
    return fmean(shares)


def variants(options: argparse.Namespace) -> dict[str, AbstractContextManager[object]]:
    """Ways to rank, each as a change to the shipped one."""
    ways: dict[str, AbstractContextManager[object]] = {"as shipped": nullcontext()}
    ways["every match scored"] = patch.object(results, "FIRST_DEPTH", 10**7)
    # LoCoMo has no pins, and no question that is a memory word for word.
    idle = {"pinned", "exact", "latest", "rule"} | (set() if options.meaning else {"meaning", "passage"})
    for name, (signal, _) in SIGNALS.items():
        if not options.among and name not in idle:
            ways[f"without {name}"] = patch.dict(SIGNALS, {name: (signal, 0.0)})
    return ways


async def measure(options: argparse.Namespace, folder: Path) -> None:
    async with service_at(folder / "others", options.meaning) as others:
        await fill(others, ({"content": text} for text in corpus.memories(options.among)))
    async with AsyncExitStack() as stack:
        workloads: dict[str, list[Loaded]] = {workload: [] for workload in locomo.WORKLOADS}
        for workload, stores in workloads.items():
            for conversation in locomo.load(options.data, workload, options.half):
                file = shutil.copy(folder / "others", folder / f"{workload}{conversation.number}")
                service = await stack.enter_async_context(service_at(Path(file), options.meaning))
                ids = await fill(service, map(Item.arguments, conversation.memories))
                stores.append((service, conversation, dict(zip(ids, conversation.memories, strict=True))))
        print_header("recall@10", *workloads)
        for name, change in variants(options).items():
            with change:
                figures = [f"{await recall_at_10(stores, options.every):.3f}" for stores in workloads.values()]
            print_row(name, *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="locomo10.zip, or a folder with its files")
    parser.add_argument("--half", choices=locomo.HALVES, default="reported")
    parser.add_argument("--meaning", action="store_true", help="search by meaning too")
    parser.add_argument("--among", type=int, default=0, help="how many other memories share the scope")
    parser.add_argument("--every", type=int, default=1, help="ask only one question in this many")
    with TemporaryDirectory() as folder:
        asyncio.run(measure(parser.parse_args(), Path(folder)))


if __name__ == "__main__":
    main()
