"""What the briefing and the prompt hook give on an agent's working notes, through the hook's own command.

python -m benchmarks.hook_notes [--set held-out] [--memory]

Each project gets a new store. Each prompt starts a new session. docs/clients.md describes the measures.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from uuid import uuid4

from benchmarks.notes import SETS, Observations, Project, load
from benchmarks.quality import call, our_environment, our_server


def prompts(project: Project) -> Iterator[dict]:
    return (question for question in project["questions"] if question["kind"] != "time")


def judge_briefing(project: Project, shown: set[str]) -> Observations:
    for key in project["standing"]:
        yield "briefing: standing rules", key in shown
    for question in project["questions"]:
        if question["kind"] == "corrected":
            yield "briefing: stale without its correction", is_stale(question, shown)


def judge_prompt(question: dict, shown: set[str]) -> Observations:
    if not question["answers"]:
        yield "silent, no answer in the store", not shown
        return
    right = not shown.isdisjoint(question["answers"])
    yield "a right note", right
    yield f"a right note, {question['kind']}", right
    if shown:
        yield "notes, when it speaks", len(shown)
    if question["kind"] == "corrected":
        yield "stale without its correction", is_stale(question, shown)


def is_stale(question: dict, shown: set[str]) -> bool:
    return not shown.isdisjoint(question["stale"]) and shown.isdisjoint(question["answers"])


async def save(project: Project, home: Path, meaning: bool) -> dict[str, str]:
    """The note's key for each memory's id."""
    keys = {}
    async with our_server(home, None, meaning) as client:
        for note in project["memories"]:
            arguments = {name: note[name] for name in ("content", "created_at", "tags")}
            keys[json.loads(await call(client, "remember", arguments))["id"]] = note["key"]
    return keys


def measure(project: Project, foreign: list[dict], home: Path, meaning: bool) -> Observations:
    keys, environment = asyncio.run(save(project, home, meaning)), our_environment(home, meaning)

    def hook(event: str, **given: str) -> str:
        command = [sys.executable, "-P", "-m", "hanzo_recall", "hook", event]
        text = json.dumps({"session_id": uuid4().hex, "cwd": str(home), **given})
        done = subprocess.run(command, input=text.encode(), env=environment, cwd=home, capture_output=True, check=True)
        assert not done.stderr, done.stderr
        return done.stdout.decode()

    def notes_in(context: str) -> set[str]:
        return {keys[each] for each in re.findall(r'\{"id":"(\w+)","date"', context)}

    def ask(question: dict) -> set[str]:
        return notes_in(hook("UserPromptSubmit", prompt=question["query"]))

    briefing = hook("SessionStart", source="startup")
    yield "briefing: bytes", len(briefing.encode())
    yield from judge_briefing(project, notes_in(briefing))
    with ThreadPoolExecutor(2) as pool:
        for question, shown in zip(prompts(project), pool.map(ask, prompts(project)), strict=True):
            yield from judge_prompt(question, shown)
        for shown in pool.map(ask, foreign):
            yield "silent, other projects' prompts", not shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--set", choices=SETS, default="main")
    parser.add_argument("--memory", action="store_true", help="with search by meaning")
    options = parser.parse_args()
    projects, values = list(map(load, SETS[options.set])), defaultdict(list)
    for at, project in enumerate(projects):
        # Each prompt is asked in one other project.
        others = projects[at + 1 :] + projects[:at]
        foreign = [each for turn, other in enumerate(others) for each in list(prompts(other))[turn :: len(others)]]
        with TemporaryDirectory() as folder:
            for name, value in measure(project, foreign, Path(folder), options.memory):
                values[name].append(value)
    print("| | Count | Mean |\n|---|--:|--:|")
    for name, each in sorted(values.items()):
        print(f"| {name} | {len(each)} | {fmean(each):.3f} |")


if __name__ == "__main__":
    main()
