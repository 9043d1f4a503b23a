"""Whether a memory server returns the current fact from an agent's working notes, through MCP over stdio.

python -m benchmarks.notes --systems default memory
python -m benchmarks.notes --docs FOLDER
python -m benchmarks.notes --systems hindsight --peers FOLDER

data/README.md describes the notes, and docs/ranking.md the measures.
"""

import argparse
import asyncio
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.peers import PEERS
from benchmarks.quality import DEPTH, OURS, call, our_environment, our_server, peer_server
from benchmarks.tables import print_header, print_row

DATA = Path(__file__).with_name("data") / "notes"
SETS = {
    "main": ("assistant", "cluster", "pipeline", "storefront"),
    "extra": ("game", "lab"),
    "held-out": ("bakery", "mobile"),
}

Project = dict[str, Any]
Observations = Iterator[tuple[str, float]]
"""Each is the name of a measure and one value. The figure is their mean."""


def load(name: str) -> Project:
    project = json.loads((DATA / f"{name}.json").read_text("utf-8"))
    project["memories"].sort(key=lambda note: note["created_at"])
    return project


def corrections(project: Project) -> dict[str, str]:
    """For each note that corrects another, the note before it on the same subject."""
    order = [note["key"] for note in project["memories"]]
    chains = (each["answers"] + each["stale"] for each in project["questions"] if each["kind"] == "corrected")
    return {new: old for chain in chains for old, new in pairwise(sorted(chain, key=order.index))}


def judged(question: dict[str, Any], results: list[dict[str, Any]], keys: dict[str, str]) -> Observations:
    """`keys` gives the note for a memory's id."""
    found = [keys.get(each["id"]) for each in results]
    later = [keys.get(other["id"]) for each in results[:3] for other in each.get("later", ())]
    yield "`later`, memories a reply", len(later)
    if not question["answers"]:
        yield "no answer: results", len(results)
        yield "no answer: none unmarked", all(each.get("weak") for each in results)
        return
    first = bool(found) and found[0] in question["answers"]
    yield "right first", first
    yield f"right first, {question['kind']}", first
    if first:
        yield "right first, yet marked weak", bool(results[0].get("weak"))
    if question["kind"] == "corrected":
        shown = set(found[:3])
        yield (
            "stale without its correction",
            bool(shown & set(question["stale"])) and shown.union(later).isdisjoint(question["answers"]),
        )


async def ours(project: Project, home: Path, meaning: bool, docs: Path | None, acting: bool) -> list[tuple[str, float]]:
    """`acting` plays an agent that supersedes a note whenever `similar` shows the one that was corrected."""
    keys, observed, corrected = {}, [], corrections(project)
    if docs:
        command = [sys.executable, "-m", "hanzo_recall", "import", docs.resolve(), "--scope", "global"]
        subprocess.run(command, env=our_environment(home, meaning), cwd=home, check=True, capture_output=True)
    async with our_server(home, None, meaning) as client:
        for note in project["memories"]:
            arguments = {name: note[name] for name in ("content", "created_at", "tags")}
            saved = json.loads(await call(client, "remember", arguments))
            keys[saved["id"]] = note["key"]
            listed = {keys.get(each["id"]): each["id"] for each in saved["similar"][:3]}
            if old := corrected.get(note["key"]):
                observed.append(("`similar` shows the corrected note", old in listed))
                if acting and old in listed:
                    await call(client, "update", {"id": saved["id"], "supersedes": [listed[old]]})
            else:
                observed.append(("`similar` lists something for other notes", bool(listed)))
                observed.append(("`similar`, memories for other notes", len(listed)))
        for question in project["questions"]:
            when = {"as_of": project["today"]} if question["kind"] == "time" else {}
            reply = json.loads(await call(client, "recall", {"query": question["query"], **when}))
            observed += judged(question, reply["memories"], keys)
    return (
        [("right first, acting on `similar`", v) for name, v in observed if name == "right first"]
        if acting
        else observed
    )


async def theirs(project: Project, data: Path, name: str, folder: Path) -> list[tuple[str, float]]:
    peer, keys, observed = PEERS[name], {}, []
    async with peer_server(name, folder, data) as client:
        for at, note in enumerate(project["memories"]):
            reply = await call(client, *peer.store_dated(note["content"], f"m{at}", note["created_at"]))
            keys[peer.name_of(f"m{at}", reply)] = note["key"]
        peer.finish_indexing(folder.resolve() / name, data)
        for question in project["questions"]:
            reply = await call(client, *peer.search_on(question["query"], DEPTH, project["today"]))
            observed += judged(question, [{"id": each} for each in peer.names_in(reply)[:DEPTH]], keys)
    return observed


async def measure(system: str, options: argparse.Namespace) -> dict[str, float]:
    values = defaultdict(list)
    for project in map(load, SETS[options.set]):
        for acting in (False, True) if system in OURS and not options.docs else (False,):
            with TemporaryDirectory() as folder:
                if system in OURS:
                    observed = await ours(project, Path(folder), OURS[system], options.docs, acting)
                else:
                    observed = await theirs(project, Path(folder), system, options.peers)
            for name, value in observed:
                values[name].append(value)
    return {name: fmean(each) for name, each in values.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--systems", nargs="+", choices=[*OURS, *PEERS], default=["default"])
    parser.add_argument("--set", choices=SETS, default="main")
    parser.add_argument("--docs", type=Path, help="a folder of documents to import beside each project")
    parser.add_argument("--peers", type=Path, help="the folder that peers/install.sh filled")
    options = parser.parse_args()
    if not options.peers and PEERS.keys() & options.systems:
        parser.error("a peer needs --peers FOLDER")
    columns = [asyncio.run(measure(system, options)) for system in options.systems]
    print_header("", *options.systems)
    for name in sorted(set().union(*columns)):
        print_row(name, *(f"{column[name]:.3f}" if name in column else "" for column in columns))


if __name__ == "__main__":
    main()
