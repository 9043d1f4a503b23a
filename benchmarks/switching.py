"""Moving the primary between real backends: under load, under kill -9, and with many memories.

python -m benchmarks.switching [tour] [kills] [bulk] [overhead]
"""

import argparse
import asyncio
import os
import random
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

from benchmarks import corpus
from benchmarks.tables import print_header, print_row
from hanzo_recall import MemoryService
from hanzo_recall.config import load_config
from hanzo_recall.routing.reconcile import BULK
from hanzo_recall.writing.adding import Draft, add
from tests.harness import COMMAND
from tests.routing.traffic import configure, exported, primary, struck_use, traffic, use
from tests.servers.postgres import postgres_server
from tests.servers.redis import redis_server

TOUR = ("redis", "lancedb", "postgres", "sqlite")


@contextmanager
def fresh_world():
    """A new home, and empty servers."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["HOME"] = str(folder)
        os.chdir(folder)
        stack.callback(os.chdir, Path(__file__).parents[1])
        servers = {
            "redis": stack.enter_context(redis_server(folder / "redis")),
            "postgres": stack.enter_context(postgres_server()),
        }
        configure(backend_configs={name: {"url": server.url} for name, server in servers.items()})
        yield servers


async def fill(count, backend="sqlite"):
    """Load memories in bulk, as `import` does, but with no file to read."""
    config = load_config().model_copy(update={"enabled_backends": [backend]})
    async with MemoryService(config) as service:
        store, texts = await service.store(), corpus.memories(count)
        while batch := list(islice(texts, BULK)):
            await add(store, [Draft({"content": text, "scope": "global"}) for text in batch])


async def tour(options):
    print_header("Move", "Seconds", "Calls meanwhile", "Failed", "Median ms", "Longest ms", "Longest ms at rest, after")
    with fresh_world():
        await fill(options.seeded)
        before, source = exported(), "sqlite"
        async with traffic() as flow:
            for target in TOUR:
                began, calls, errors = time.perf_counter(), len(flow.seconds), len(flow.errors)
                await use(target)
                took = time.perf_counter() - began
                await asyncio.sleep(1)
                held = flow.seconds[calls:]
                milliseconds = (f"{1000 * figure(held):.0f}" for figure in (median, max))
                await asyncio.sleep(3)
                rest = f"{1000 * max(flow.seconds[calls + len(held) :]):.0f}"
                print_row(
                    f"{source} → {target}", f"{took:.1f}", len(held), len(flow.errors) - errors, *milliseconds, rest
                )
                source = target
        flow.check(before)
    print(f"\nThe export matches: {len(before):,} memories from before, and {len(flow.promised):,} saved meanwhile.")


async def kills(options):
    print_header("Killed", "Moving to", "At step", "Primary then", "Failed calls", "Longest ms")
    rng = random.Random(options.seed)
    with fresh_world() as servers:
        await fill(options.seeded)
        before = exported()
        async with traffic(options.seed) as flow:
            for source, target in pairwise(("sqlite", *TOUR * options.rounds)):
                for victim in ["use", *({target} & servers.keys())]:
                    await use(source)
                    calls, errors, step = len(flow.seconds), len(flow.errors), rng.randrange(1, 24)
                    struck = await asyncio.to_thread(struck_use, target, step, servers.get(victim))
                    then = await asyncio.to_thread(primary)
                    longest = f"{1000 * max(flow.seconds[calls:]):.0f}"
                    print_row(
                        victim, target, step if struck else "done before", then, len(flow.errors) - errors, longest
                    )
                await use(target)
        flow.check(before)
    print(f"\nThe export matches: {len(before):,} memories from before, and {len(flow.promised):,} saved meanwhile.")


def measured(*arguments):
    """The seconds and the peak megabytes of a command. `getrusage` would count this process's memory too."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = int(found[1]) / 1024
            time.sleep(0.02)
    assert process.returncode == 0, arguments
    return time.perf_counter() - began, peak


async def bare_load(name, source):
    """Seconds for a backend's own `write` to take finished records, with no start-up and no reading."""
    service, seconds, cursor = MemoryService(), 0, None
    plugins = [service.registry.create(each) for each in (source, name)]
    for plugin in plugins:
        await plugin.initialize()
    while (page := await plugins[0].changes(cursor, BULK)).records:
        began, cursor = time.perf_counter(), page.cursor
        await plugins[1].write(page.records, copy=True)
        seconds += time.perf_counter() - began
    for plugin in plugins:
        await plugin.shutdown()
    return seconds


async def bulk(options):
    print_header("Target", "Memories", "Bare writes s", "`import` s", "`use` s", "`use` / `import`", "Peak MB of `use`")
    for target in options.targets:
        source = "sqlite" if target != "sqlite" else "postgres"
        for count in options.memories:
            with fresh_world() as servers:
                places = {name: {"url": server.url} for name, server in servers.items()}

                def elsewhere(mark, primary, places=places, target=target):
                    key = {"redis": "prefix", "postgres": "schema"}.get(target, "path")
                    moved = {target: places.get(target, {}) | {key: mark}}
                    configure(enabled_backends=[primary], backend_configs=places | moved)

                elsewhere("bare", source)
                await fill(count, source)
                measured("export", "all.jsonl")
                bare = await bare_load(target, source)
                elsewhere("imported", target)
                imported, _ = measured("import", "all.jsonl")
                elsewhere("moved", source)
                moved, peak = measured("use", target)
                figures = (f"{each:.1f}" for each in (bare, imported, moved, moved / imported))
                print_row(target, f"{count:,}", *figures, f"{peak:.0f}")


async def overhead(options):
    print_header("Reading one record", "µs")
    with fresh_world():
        async with MemoryService() as service:
            [plugin] = service.registry.get_active_plugins()

            async def routed():
                await (await service.store()).read(ids=["absent"])

            for name, call in ("from SQLite", lambda: plugin.read(ids=["absent"])), ("through the router", routed):
                began = time.process_time()
                for _ in range(50_000):
                    await call()
                print_row(name, f"{(time.process_time() - began) / 50_000 * 1e6:.1f}")


def main():
    parts = {each.__name__: each for each in (tour, kills, bulk, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeded", type=int, default=2_000, help="memories in the store before a tour")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memories", type=int, nargs="+", default=[100_000])
    parser.add_argument("--targets", nargs="+", default=TOUR)
    options = parser.parse_args()
    for part in options.parts:
        asyncio.run(parts[part](options))


if __name__ == "__main__":
    main()
