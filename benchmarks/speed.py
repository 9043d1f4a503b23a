"""Time us, the peers and an empty server on the MCP SDK, side by side over stdio. Linux only.

python -m benchmarks.speed --keep FOLDER --peers FOLDER

Filling a peer with 10,000 memories takes up to half an hour; `--keep` saves the stores for the next run.
"""

import argparse
import asyncio
import json
import shutil
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import corpus
from benchmarks.contenders import Empty, Ours, Theirs, connected
from benchmarks.peers import PEERS
from benchmarks.quality import OURS, call

PEERS_LARGEST = 10_000
LAUNCHES = 5
# The servers take turns, so that a slow minute of the machine falls on all alike.
TURNS, CALLS = 5, 30


async def stocked(name, contender, size, keep):
    """A folder that holds the contender's store of `size` memories."""
    folder, draft = keep / f"{name}-{size}", keep / f"{name}-draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        smaller = size // 10 if name in PEERS and (keep / f"{name}-{size // 10}").exists() else 0
        shutil.copytree(keep / f"{name}-{smaller}", draft) if smaller else draft.mkdir()
        await contender.fill(draft, size, smaller)
        draft.rename(folder)
    return folder


async def measure(contenders, size, keep):
    """Each contender's medians in ms, and its peak memory in MB."""
    times = {name: defaultdict(list) for name in contenders}
    questions = corpus.questions(TURNS * CALLS, among=size)
    texts = list(corpus.memories(TURNS * CALLS, seed=1))
    with TemporaryDirectory(dir=keep) as scratch:
        data = {name: Path(scratch, name) for name in contenders}
        for name, contender in contenders.items():
            shutil.copytree(await stocked(name, contender, size, keep), data[name])
        for _ in range(LAUNCHES):
            for name, contender in contenders.items():
                started = time.perf_counter()
                async with connected(contender, data[name]) as (client, _):
                    reply = await call(client, *contender.search(questions[0]))
                    times[name]["launch"].append(time.perf_counter() - started)
                assert name not in OURS or json.loads(reply).keys().isdisjoint({"notices"}), reply
        async with AsyncExitStack() as stack:
            running = {name: await stack.enter_async_context(connected(contenders[name], data[name])) for name in data}
            for turn in (slice(at * CALLS, (at + 1) * CALLS) for at in range(TURNS)):
                for name, (client, _) in running.items():
                    for question, text in zip(questions[turn], texts[turn], strict=True):
                        await call(client, *contenders[name].search(question), times[name]["recall"])
                        await call(client, *contenders[name].store(text, f"m{time.time_ns()}"), times[name]["remember"])
            return {
                name: {what: 1000 * median(took) for what, took in times[name].items()} | {"peak": peak()}
                for name, (_, peak) in running.items()
            }


async def run(options, keep):
    contenders = {name: Ours(OURS[name]) for name in options.ours} | {"empty": Empty()}
    contenders |= {name: Theirs(name, options.peers) for name in options.systems if options.peers}
    print(
        "| memories | server | launch to first answer, ms | remember, ms | recall, ms | peak MB |\n" + "|---" * 6 + "|"
    )
    for size in options.sizes:
        taking_part = {name: each for name, each in contenders.items() if name not in PEERS or size <= PEERS_LARGEST}
        for name, row in (await measure(taking_part, size, keep)).items():
            figures = f"{row['launch']:.0f} | {row['remember']:.2f} | {row['recall']:.2f} | {row['peak']:.0f}"
            print(f"| {size:,} | {name} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--ours", nargs="*", choices=OURS, default=list(OURS))
    parser.add_argument("--peers", type=Path, help="the folder that peers/install.sh filled")
    parser.add_argument("--systems", nargs="+", choices=PEERS, default=["mem0", "mcp-memory-service", "server-memory"])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the filled stores")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        keep = (options.keep or Path(scratch)).resolve()
        keep.mkdir(parents=True, exist_ok=True)
        asyncio.run(run(options, keep))


if __name__ == "__main__":
    main()
