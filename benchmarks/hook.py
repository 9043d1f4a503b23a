"""How often the prompt hook speaks when it should and when it should not, and how long it takes.

python -m benchmarks.hook [locomo10.zip] [--among 100000]

Without the data, it only times the hook.
Each LoCoMo conversation's facts make one store. Its own questions are the related prompts. The unrelated ones are
the other conversations' questions, and the requests in prompts.txt (model-written) that a coding agent might get.
"""

import argparse
import asyncio
import json
import resource
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from benchmarks import contenders, corpus, locomo
from benchmarks.backends import Ours, service_on
from benchmarks.contenders import environment
from benchmarks.tables import print_header, print_row
from hanzo_recall import PluginConfig
from hanzo_recall.embedding.loading import starts_quickly
from hanzo_recall.service.reminding import relevant

REQUESTS = Path(__file__).with_name("prompts.txt").read_text().splitlines()
HOOK = [sys.executable, "-P", "-m", "hanzo_recall", "hook", "UserPromptSubmit"]
RUNS = 15
SETUPS = {
    "SQLite": {},
    "with a LanceDB mirror": {"enabled_backends": ["sqlite", "lancedb"]},
    "with `memory`": {"embedding": {"enabled": True}},
}


async def rates(conversations, folder):
    spoke, hit, quiet_on_others, quiet_on_requests = [], [], [], []
    for conversation in conversations:
        async with service_on("sqlite", {"path": f"{folder}/{conversation.number}.db"}) as service:
            saved = {(await service.remember(**item.arguments()))["id"]: item for item in conversation.memories}
            for question in conversation.questions:
                context = await relevant(service, question.text)
                spoke.append(bool(context))
                hit.append(any(item.covers & question.evidence for key, item in saved.items() if key in context))
            others = [each.text for other in conversations if other is not conversation for each in other.questions]
            quiet_on_others += [not await relevant(service, text) for text in others]
            quiet_on_requests += [not await relevant(service, text) for text in REQUESTS]
    print_header("prompts", "count", "outcome", "share")
    for prompts, outcome, results in [
        ("related", "adds something", spoke),
        ("related", "adds the evidence", hit),
        ("other conversations' questions", "silent", quiet_on_others),
        ("coding requests", "silent", quiet_on_requests),
    ]:
        print_row(prompts, str(len(results)), outcome, f"{fmean(results):.1%}")


async def among_many(size, home):
    async with service_on("sqlite", {"path": f"{home}/.hanzo/memory.db"}) as service:
        await Ours(service).load(list(corpus.memories(size)))
        quiet = [not await relevant(service, text) for text in REQUESTS]
    print_row(f"coding requests, among {size:,} notes", str(len(quiet)), "silent", f"{fmean(quiet):.1%}")


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


async def timings(size, folder):
    """The setups take turns, so that a change in the machine's load reaches them all."""
    homes = {name: folder / f"home{at}" for at, name in enumerate(SETUPS)}
    for name, home in homes.items():
        home.mkdir()
        await contenders.Ours(meaning="embedding" in SETUPS[name]).fill(home, size, 0)
        (home / ".hanzo" / "hanzo_config.json").write_text(json.dumps({"embedding": {"enabled": False}} | SETUPS[name]))
    assert starts_quickly(PluginConfig()), "The cached model is too large for a hook, which would leave it out."
    took = defaultdict(list)
    for prompt in corpus.questions(RUNS, among=size):
        for name, home in homes.items():
            launch = {"input": json.dumps({"prompt": prompt}).encode(), "env": environment(home), "cwd": home}
            started, used = time.perf_counter(), children_cpu()
            done = subprocess.run(HOOK, **launch, capture_output=True, check=True)
            took[name].append((time.perf_counter() - started, children_cpu() - used))
            assert not done.stderr, done.stderr
    print_header(f"The prompt hook among {size:,} notes", "Time, ms", "CPU, ms")
    for name, runs in took.items():
        print_row(name, *(f"{1_000 * median(column):.0f}" for column in zip(*runs, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="locomo10.zip, or a folder with its files")
    parser.add_argument("--half", choices=locomo.HALVES, default="reported")
    parser.add_argument("--among", type=int, default=100_000)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.data:
            asyncio.run(rates(locomo.load(options.data, "facts", options.half), folder))
            asyncio.run(among_many(options.among, Path(folder)))
            print()
        asyncio.run(timings(options.among, Path(folder)))


if __name__ == "__main__":
    main()
