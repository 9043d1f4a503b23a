"""How much of LoCoMo's or BEAM's evidence a memory server finds, through MCP over stdio.

python -m benchmarks.quality locomo10.zip
python -m benchmarks.quality BEAM/chats/100K --workloads messages
python -m benchmarks.quality locomo10.zip --systems mem0 --peers FOLDER
"""

import argparse
import asyncio
import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import Stemmer
from mcp import Client, StdioServerParameters, stdio_client

from benchmarks import beam, locomo
from benchmarks.locomo import Conversation, Item, Question
from benchmarks.peers import PEERS
from benchmarks.tables import print_header, print_row
from hanzo_recall.model.record import idf

DEPTH = 10
OURS = {"default": False, "memory": True}
"""Our two installs, and whether each searches by meaning."""

DATA_SETS = {workload: module for module in (locomo, beam) for workload in module.WORKLOADS}

Answers = list[tuple[Question, Sequence[Item]]]


class Timings(NamedTuple):
    saves: list[float]
    searches: list[float]


async def call(client: Client, tool: str, arguments: dict[str, Any], times: list[float] | None = None) -> str:
    started = time.perf_counter()
    result = await client.call_tool(tool, arguments)
    if times is not None:
        times.append(time.perf_counter() - started)
    text = "\n".join(block.text for block in result.content)
    if result.is_error:
        raise SystemExit(f"{tool} failed: {text}")
    return text


def plain_bm25(conversation: Conversation) -> Answers:
    """The textbook baseline: stemmed words, k1 = 1.2, b = 0.75."""
    stemmer = Stemmer.Stemmer("english")

    def words(text: str) -> Counter[str]:
        return Counter(stemmer.stemWords(re.findall(r"\w+", text.lower())))

    bags = {item: words(item.content) for item in conversation.memories}
    holders = Counter(word for bag in bags.values() for word in bag)
    usual = fmean(bag.total() for bag in bags.values())
    damping = {item: 1.2 * (0.25 + 0.75 * bag.total() / usual) for item, bag in bags.items()}

    def best(question: Question) -> list[Item]:
        weights = {word: idf(holders[word], len(bags)) for word in words(question.text)}
        scores = {
            item: sum(weight * bag[word] / (bag[word] + damping[item]) for word, weight in weights.items())
            for item, bag in bags.items()
        }
        return sorted(filter(scores.get, scores), key=scores.__getitem__, reverse=True)[:DEPTH]

    return [(question, best(question)) for question in conversation.questions]


def our_environment(home: Path, meaning: bool) -> dict[str, str]:
    """Set up a home folder for our own processes. They keep the user's downloaded models."""
    (home / ".hanzo").mkdir(exist_ok=True)
    (home / ".hanzo" / "hanzo_config.json").write_text(json.dumps({"embedding": {"enabled": meaning}}))
    models = os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    return {**os.environ, "HOME": str(home), "USERPROFILE": str(home), "HF_HOME": models, "TZ": "UTC"}


@asynccontextmanager
async def our_server(home: Path, config: Path | None, meaning: bool) -> AsyncIterator[Client]:
    launch = StdioServerParameters(
        command=sys.executable,
        args=["-m", "hanzo_recall", "serve", *(["--config", str(config.resolve())] if config else [])],
        env=our_environment(home, meaning),
        cwd=home,
    )
    async with Client(launch) as client:
        # A notice says that the model is still loading.
        for _ in range(1200):
            if not (notices := json.loads(await call(client, "recall", {"query": "ready"})).get("notices")):
                break
            await asyncio.sleep(0.1)
        else:
            raise SystemExit(f"The server did not become ready: {notices}")
        yield client


async def ours(conversation: Conversation, home: Path, config: Path | None, meaning: bool, took: Timings) -> Answers:
    # A store that the config names outlasts the run, so each conversation gets a scope of its own.
    scope = {"scope": f"benchmark/{home.name}"} if config else {}
    items = {}
    async with our_server(home, config, meaning) as client:
        for item in conversation.memories:
            items[json.loads(await call(client, "remember", item.arguments() | scope, took.saves))["id"]] = item
    answers: Answers = []
    async with our_server(home, config, meaning) as client:
        for question in conversation.questions:
            reply = json.loads(await call(client, "recall", {"query": question.text} | scope, took.searches))
            answers.append((question, [items[memory["id"]] for memory in reply["memories"]]))
        if config:
            await call(client, "forget", {"ids": list(items)})
    return answers


@asynccontextmanager
async def peer_server(name: str, folder: Path, data: Path) -> AsyncIterator[Client]:
    with (data / "stderr.log").open("w") as log:
        launch = stdio_client(PEERS[name].launch(folder.resolve() / name, data), errlog=log)
        async with Client(launch, mode="legacy", validate_tool_results=False) as client:
            yield client


async def theirs(conversation: Conversation, data: Path, name: str, folder: Path, took: Timings) -> Answers:
    peer, items = PEERS[name], {}
    answers: Answers = []
    async with peer_server(name, folder, data) as client:
        for at, item in enumerate(conversation.memories):
            reply = await call(client, *peer.store_dated(item.content, f"m{at}", item.created_at), took.saves)
            items[peer.name_of(f"m{at}", reply)] = item
        peer.finish_indexing(folder.resolve() / name, data)
        for question in conversation.questions:
            reply = await call(client, *peer.search(question.text, DEPTH), took.searches)
            answers.append((question, [items[each] for each in peer.names_in(reply)]))
    return answers


async def measure(system: str, workload: str, options: argparse.Namespace) -> list[str]:
    answers: Answers = []
    took = Timings([], [])
    for conversation in DATA_SETS[workload].load(options.data, workload, options.half):
        with TemporaryDirectory() as folder:
            if system in OURS:
                answers += await ours(conversation, Path(folder), options.config, OURS[system], took)
            elif system in PEERS:
                answers += await theirs(conversation, Path(folder), system, options.peers, took)
            else:
                answers += plain_bm25(conversation)
    groups = [
        answers,
        *([each for each in answers if each[0].category == kind] for kind in DATA_SETS[workload].CATEGORIES),
    ]
    recalls = [
        " / ".join(f"{fmean(question.recall(found[:depth]) for question, found in group):.3f}" for depth in (5, DEPTH))
        for group in groups
    ]
    return [workload, system, str(len(answers)), *recalls, *(f"{median(t) * 1000:.1f}" if t else "" for t in took)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="locomo10.zip or a folder with its files, or BEAM's chats/100K")
    parser.add_argument("--systems", nargs="+", choices=["bm25", *OURS, *PEERS], default=["bm25", "default"])
    parser.add_argument("--workloads", nargs="+", choices=DATA_SETS, default=locomo.WORKLOADS)
    parser.add_argument("--half", choices=locomo.HALVES, default="reported")
    parser.add_argument("--config", type=Path, help="a config file for our server, such as one with another backend")
    parser.add_argument("--peers", type=Path, help="the folder that peers/install.sh filled")
    options = parser.parse_args()
    if not options.peers and PEERS.keys() & options.systems:
        parser.error("a peer needs --peers FOLDER")
    kinds = DATA_SETS[options.workloads[0]].CATEGORIES
    columns = ["workload", "system", "questions", "recall@5 / @10", *kinds, "save ms", "search ms"]
    print_header(*columns)
    for workload in options.workloads:
        for system in options.systems:
            print_row(*asyncio.run(measure(system, workload, options)))


if __name__ == "__main__":
    main()
