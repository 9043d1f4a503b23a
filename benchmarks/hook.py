"""How often the prompt hook speaks when it should and when it should not, and how long it takes.

python -m benchmarks.hook locomo10.zip [--among 100000]

Each LoCoMo conversation's facts make one store. Its own questions are the related prompts. The unrelated ones are
the other conversations' questions, and the requests in prompts.txt (model-written) that a coding agent might get.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from benchmarks import corpus, locomo
from benchmarks.backends import Ours, print_header, print_row, service_on
from benchmarks.contenders import Empty, connected
from benchmarks.quality import our_environment
from hanzo_recall.service.reminding import relevant

REQUESTS = Path(__file__).with_name("prompts.txt").read_text().splitlines()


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
    hooks, starts, keywords = [], [], our_environment(home, meaning=False)
    for prompt in islice(corpus.questions(100, among=size), 15):
        command = [sys.executable, "-P", "-m", "hanzo_recall", "hook", "UserPromptSubmit"]
        started = time.perf_counter()
        given = json.dumps({"prompt": prompt}).encode()
        done = subprocess.run(command, input=given, env=keywords, cwd=home, capture_output=True, check=True)
        hooks.append(time.perf_counter() - started)
        assert not done.stderr, done.stderr
        started = time.perf_counter()
        async with connected(Empty(), home):
            starts.append(time.perf_counter() - started)
    hook, start = 1_000 * median(hooks), 1_000 * median(starts)
    print(
        f"\nThe hook takes {hook:.0f} ms, {hook / start:.2f} of the {start:.0f} ms that an empty server takes to start."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="locomo10.zip, or a folder with its files")
    parser.add_argument("--half", choices=locomo.HALVES, default="reported")
    parser.add_argument("--among", type=int, default=100_000)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        asyncio.run(rates(locomo.load(options.data, "facts", options.half), folder))
        asyncio.run(among_many(options.among, Path(folder)))


if __name__ == "__main__":
    main()
