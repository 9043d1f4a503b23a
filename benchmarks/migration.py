"""The time to migrate a store that the format 1 release wrote.

python -m benchmarks.migration [--count 100000] [--config FILE]

The config names the backend, which must be empty; SQLite by default.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.release import unpack_release


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--config", type=Path)
    given = parser.parse_args()
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(3, 9))) for _ in range(20_000)]
    with tempfile.TemporaryDirectory() as home:
        config = json.loads(given.config.read_text()) if given.config else {}
        Path(home, "config.json").write_text(json.dumps(config | {"embedding": {"enabled": False}}))
        with Path(home, "old.jsonl").open("w") as file:
            for number in range(given.count):
                line = {"format_version": 1, "id": f"{number:016x}", "content": " ".join(rng.choices(words, k=22))}
                line |= {"scope": "global", "created_at": "2026-01-01"}
                # A tenth have been edited.
                edited = {"updated_at": "2026-02-01", "history": [{"until": "2026-02-01", "content": "a draft"}]}
                print(json.dumps(line | edited if number % 10 == 0 else line), file=file)

        def timed(*arguments: str, **variables: str) -> float:
            command = [sys.executable, "-m", "hanzo_recall", *arguments, "--config", "config.json"]
            began = time.perf_counter()
            subprocess.run(command, cwd=home, env=os.environ | {"HOME": home} | variables, check=True)
            return time.perf_counter() - began

        unpack_release(Path(home))
        importing = timed("import", "old.jsonl", PYTHONPATH=str(Path(home, "product")))
        migrating = timed("migrate")
    print(f"{given.count:,} memories: {migrating:.1f} s to migrate, {importing:.1f} s to import")


if __name__ == "__main__":
    main()
