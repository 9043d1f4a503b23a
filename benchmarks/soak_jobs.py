"""The soak's jobs, which run side by side. Each starts processes, kills them at random, and returns its counts."""

import asyncio
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.soak_writer import LOG, write
from hanzo_recall import MemoryService
from hanzo_recall.backends.sqlite.recovery import open_to_read
from hanzo_recall.plugins.protocol import FORMAT_1_FENCE

FORK = multiprocessing.get_context("fork")
_MOST_WRITES = 200
_MOST_WAITING_TURNS = 15
"""A session's first capture takes only the last 20 turns."""


class Machine(NamedTuple):
    """A home folder with a store of its own. The folders beside it are the other machines and the sync folder."""

    home: Path

    @classmethod
    def create(cls, home: Path) -> "Machine":
        (home / ".hanzo").mkdir(parents=True)
        (home / ".hanzo" / "hanzo_config.json").write_text('{"embedding": {"enabled": false}}')
        (home / LOG).touch()
        return cls(home)

    @property
    def store(self) -> Path:
        return self.home / ".hanzo" / "memory.db"

    @property
    def log(self) -> Path:
        return self.home / LOG

    @property
    def transcript(self) -> Path:
        return self.home / "transcript.jsonl"

    @property
    def stop_file(self) -> Path:
        """The other jobs end once this exists."""
        return self.home.parent / "stop"

    def enter(self) -> None:
        """Make this process, and those that it starts, run on this machine."""
        os.environ["HOME"] = str(self.home)
        os.chdir(self.home)

    def migration_progress(self) -> str | None:
        """None unless a migration has begun and is not finished."""
        with closing(open_to_read(self.store)) as connection:
            state = connection.execute("SELECT value FROM recall_state WHERE key = ?", [FORMAT_1_FENCE]).get
        return state if state and "before" in json.loads(state) else None


class KillTimer:
    """Random times to kill at. They adapt so that about half of the runs finish, however busy the machine is."""

    def __init__(self, rng: random.Random) -> None:
        self._rng, self._longest = rng, 0.2

    def seconds(self) -> float:
        return self._rng.uniform(0, self._longest)

    def record(self, *, killed: bool) -> None:
        self._longest *= 1.25 if killed else 0.8


def kill_writers(machine: Machine, rng: random.Random, rounds: int, writers: int) -> Counter[str]:
    """A round's kills begin after a random number of acknowledged writes, or once the migration has moved on."""
    machine.enter()
    counts = Counter[str]()
    for number in range(rounds):
        name, progress = f"{machine.home.name}r{number}w", machine.migration_progress()
        with machine.log.open() as log:
            log.seek(0, os.SEEK_END)
            processes = [_forked(write, f"{name}{writer}") for writer in range(writers)]
            wanted = rng.randint(1, _MOST_WRITES)
            while wanted > 0 and machine.migration_progress() in (None, progress):
                assert all(process.is_alive() for process in processes), "a writer stopped by itself"
                time.sleep(0.005)
                wanted -= log.read().count(name)
        for process in rng.sample(processes, writers):
            time.sleep(rng.uniform(0, 0.04))
            process.kill()
            counts["writers killed"] += 1
            counts["writers killed during a migration"] += bool(machine.migration_progress())
        assert all(map(_was_killed, processes)), "a writer stopped by itself"
    return counts


def kill_exchanges(machine: Machine, rng: random.Random, *, saves: int) -> Counter[str]:
    """Before each exchange, the machine saves this many memories of its own."""
    machine.enter()
    counts, timer = Counter[str](), KillTimer(rng)
    while not machine.stop_file.exists():
        if saves:
            asyncio.run(write(f"{machine.home.name}e{counts.total()}", saves))
        process = _forked(exchange)
        process.join(timer.seconds())
        process.kill()
        timer.record(killed=(killed := _was_killed(process)))
        counts["exchanges killed" if killed else "exchanges finished"] += 1
    return counts


async def exchange() -> None:
    async with MemoryService() as service:
        [folder] = (await service.sync(str(Path.home().parent / "folder"), conversations=True))["folders"]
    assert not folder["problems"], folder["problems"]


def kill_hooks(machine: Machine, rng: random.Random) -> Counter[str]:
    """Add turns to a transcript, and run the end-of-turn hook after each."""
    machine.enter()
    counts, timer, waiting = Counter[str](), KillTimer(rng), 0
    while not machine.stop_file.exists():
        unwritten = ""
        if waiting < _MOST_WAITING_TURNS:
            lines = _turn(machine, counts["turns"])
            # Now and then the client is still writing the turn when the hook reads it.
            written = rng.randrange(len(lines)) if rng.random() < 0.2 else len(lines)
            _append(machine.transcript, lines[:written])
            unwritten, waiting = lines[written:], waiting + 1
            counts["turns"] += 1
        outcome = run_hook(machine, timer.seconds())
        _append(machine.transcript, unwritten)
        timer.record(killed=outcome == "killed")
        counts[f"hooks {outcome}"] += 1
        waiting = 1 if outcome == "finished" else waiting
    return counts


def run_hook(machine: Machine, seconds: float | None = None) -> str:
    """Run `hanzo-recall hook Stop`, and kill it after this long. Returns how it ended."""
    event = {"session_id": "soak", "cwd": str(machine.home), "transcript_path": str(machine.transcript)}
    command = [sys.executable, "-m", "hanzo_recall", "hook", "Stop"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as hook:
        # More than a pipe holds, so that the time counts from when Python has started and reads it.
        hook.stdin.write(json.dumps(event) + " " * 2**17)
        hook.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            hook.wait(seconds)
        hook.kill()
        error = hook.stderr.read()
    if hook.returncode == -signal.SIGKILL:
        return "killed"
    if "hanzo-recall migrate" in error:
        return "refused until the migration"
    assert not (hook.returncode or error), error
    return "finished"


def turn_text(number: int) -> tuple[str, str]:
    """A turn's prompt and answer."""
    return f"Why is the build turnx{number} slow on the runner?", f"Build {number} has no cache."


def _turn(machine: Machine, number: int) -> str:
    session = {"sessionId": "soak", "cwd": str(machine.home)}
    return "".join(
        json.dumps(session | {"uuid": f"{role}{number}", "type": role, "message": {"content": text}}) + "\n"
        for role, text in zip(("user", "assistant"), turn_text(number), strict=True)
    )


def _append(file: Path, text: str) -> None:
    with file.open("a") as stream:
        stream.write(text)


def _forked(function: Callable[..., Coroutine], *arguments: str) -> multiprocessing.Process:
    """A fork has its imports done, so that kills fall in the work and not in Python's start."""
    process = FORK.Process(target=lambda: asyncio.run(function(*arguments)), daemon=True)
    process.start()
    return process


def _was_killed(process: multiprocessing.Process) -> bool:
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), "a process failed by itself"
    return bool(process.exitcode)
