"""What capture keeps of real transcripts, and the time of the end-of-turn hook.

python -m benchmarks.capture FOLDER [--sample N]    # FOLDER holds Claude Code transcripts
"""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from hanzo_recall.transfer.transcripts.claude_code import ClaudeCode

COMMAND = [sys.executable, "-m", "hanzo_recall"]
ROUNDS = 15


def run(home, *arguments, given=None):
    environment = os.environ | {"HOME": str(home)}
    done = subprocess.run(
        [*COMMAND, *arguments], input=given, env=environment, cwd=home, capture_output=True, check=False
    )
    return done.stdout


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def what_is_kept(files, home, sample):
    turns = 0
    for file in files:
        transcript = ClaudeCode(str(file))
        for line in file.read_bytes().splitlines():
            with suppress(ValueError):
                transcript.read(json.loads(line))
        turns += len(transcript.turns)
    run(home, "import", os.path.commonpath(files), "--no-gitignore")
    texts = sorted(json.loads(line)["content"] for line in run(home, "export").splitlines())
    size, kept = sum(file.stat().st_size for file in files), sum(len(text.encode()) for text in texts)
    print(f"{len(files)} transcripts, {size / 1e6:.0f} MB, {turns} turns, {len(texts)} memories")
    print(
        f"A turn: {size / turns:,.0f} bytes of transcript, {len(texts) / turns:.2f} memories, {kept / turns:,.0f} bytes"
    )
    for number, text in enumerate(random.Random(0).sample(texts, sample), 1):
        print(f"\n--- {number}\n{text}")


def hook_times(files, home):
    """The large transcript repeats the real ones. Each round is a new session, and each run has a new turn."""
    paths = {"small": home / "small.jsonl", "100 MB": home / "large.jsonl"}
    with paths["100 MB"].open("wb") as large:
        for file in cycle(files):
            if large.tell() > 100e6:
                break
            large.write(file.read_bytes() + b"\n")
    times = {(name, when): [] for when in ("first run", "later run") for name in paths}
    for number in range(ROUNDS):
        for (name, when), taken in times.items():
            line = {"sessionId": "s", "cwd": str(home), "uuid": f"{name}{when}{number}"}
            with paths[name].open("a") as file:
                for role, text in ("user", f"Why is build {number} slow on the runner?"), ("assistant", "No cache."):
                    print(json.dumps(line | {"type": role, "message": {"content": text}}), file=file)
            given = {"session_id": f"{name}{number}", "cwd": str(home), "transcript_path": str(paths[name])}
            start = cpu_seconds()
            run(home, "hook", "Stop", given=json.dumps(given).encode())
            taken.append(cpu_seconds() - start)
    assert run(home, "export").count(b"slow on the runner") == ROUNDS * len(times)
    for (name, when), taken in times.items():
        print(f"{name}, {when}: a median of {statistics.median(taken) * 1000:.0f} ms of CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, default=0, help="print this many memories, in place of timing the hook")
    options = parser.parse_args()
    transcripts = sorted(options.folder.resolve().rglob("*.jsonl"))
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / ".hanzo").mkdir()
        (Path(scratch) / ".hanzo" / "hanzo_config.json").write_text('{"embedding": {"enabled": false}}')
        what_is_kept(transcripts, Path(scratch), options.sample)
        if not options.sample:
            hook_times(transcripts, Path(scratch))
