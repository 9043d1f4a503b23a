"""Kill writers, migrations, capture hooks and sync exchanges at random, and check that nothing acknowledged is lost.

python -m benchmarks.soak [--stores 10] [--rounds 40]

Each store starts in format 1, with writers of that release still running. In each round new writers start and are
killed, at first while they migrate it. Meanwhile a hook captures a growing transcript, and the store syncs through a
folder with a second one. At the end a third store is filled from the folder alone, and all three are checked.
"""

import argparse
import asyncio
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks import soak_jobs as jobs
from benchmarks.release import ROOT, unpack_release
from benchmarks.soak_checks import KINDS, Fault, faults
from benchmarks.soak_jobs import Machine

OLD_WRITERS = ("old0", "old1")


def old_writer(release: Path, machine: Machine, name: str, memories: int = 10**9, pause: float = 0) -> subprocess.Popen:
    command = [sys.executable, "-m", "benchmarks.soak_writer", name, str(memories), str(pause)]
    variables = {"HOME": str(machine.home), "PYTHONPATH": os.pathsep.join([str(release / "product"), str(ROOT)])}
    return subprocess.Popen(command, cwd=machine.home, env=os.environ | variables, stderr=subprocess.PIPE, text=True)


def run_jobs(first: Machine, second: Machine, rng: random.Random, options: argparse.Namespace) -> Counter[str]:
    rngs = [random.Random(rng.random()) for _ in range(4)]
    with ProcessPoolExecutor(len(rngs), jobs.FORK) as pool:
        writers = pool.submit(jobs.kill_writers, first, rngs[0], options.rounds, options.writers)
        others = [
            pool.submit(jobs.kill_hooks, first, rngs[1]),
            pool.submit(jobs.kill_exchanges, first, rngs[2], saves=0),
            pool.submit(jobs.kill_exchanges, second, rngs[3], saves=3),
        ]
        writers.add_done_callback(lambda _: first.stop_file.touch())
        return sum((job.result() for job in (writers, *others)), Counter())


async def finish(machines: list[Machine], turns: int) -> list[Fault]:
    """Let a last hook and the last exchanges run to their end, and then check."""
    first, second, third = machines
    first.enter()
    await jobs.exchange()  # A short run may have left the migration unfinished, and a hook never migrates.
    assert jobs.run_hook(first) == "finished"
    for machine in first, second, first, third:
        machine.enter()
        await jobs.exchange()
    return [fault async for fault in faults(machines, turns)]


def soak_one_store(
    folder: Path, release: Path, old: Machine, rng: random.Random, options: argparse.Namespace
) -> tuple[Counter[str], list[Fault]]:
    first = Machine(shutil.copytree(old.home, folder / "first"))
    second, third = Machine.create(folder / "second"), Machine.create(folder / "third")
    with ExitStack() as stack:
        old_writers = [stack.enter_context(old_writer(release, first, name, pause=0.005)) for name in OLD_WRITERS]
        for name, process in zip(OLD_WRITERS, old_writers, strict=True):
            stack.callback(process.kill)
            while name not in first.log.read_text():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
        counts = run_jobs(first, second, rng, options)
        for process in old_writers:
            assert "newer hanzo-recall" in (error := process.communicate(timeout=60)[1]), error
            counts["old writers told to upgrade"] += 1
    found = asyncio.run(finish([first, second, third], counts["turns"]))
    steps = [line for machine in (first, second) for line in machine.log.read_text().splitlines()]
    counts["writes that the format 1 store began with"] = len(old.log.read_text().splitlines())
    counts["writes acknowledged during the run"] = len(steps) - counts["writes that the format 1 store began with"]
    counts["writes acknowledged to old writers"] = sum(" old" in step for step in steps)
    return counts, found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stores", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=40, help="for each store")
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--memories", type=int, default=5_000, help="in the format 1 store")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.pop("CLAUDE_PROJECT_DIR", None)
    rng, counts, found = random.Random(options.seed), Counter[str](), list[Fault]()
    with tempfile.TemporaryDirectory() as scratch:
        release, old = Path(scratch, "release"), Machine.create(Path(scratch, "old"))
        unpack_release(release)
        assert not (error := old_writer(release, old, "start", options.memories).communicate()[1]), error
        for number in range(options.stores):
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                more_counts, more_found = soak_one_store(Path(folder), release, old, rng, options)
                os.chdir(ROOT)
            counts.update(more_counts)
            found += more_found
            print(f"Store {number + 1} of {options.stores}: {len(more_found)} faults", file=sys.stderr)
    for name, number in sorted(counts.items()):
        print(f"{number:9,} {name}")
    for kind, what in found[:20]:
        print(f"{kind}: {what}")
    kinds = Counter(kind for kind, _ in found)
    print("Result:", ", ".join(f"{kinds[kind]:,} {kind}" for kind in KINDS))
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
