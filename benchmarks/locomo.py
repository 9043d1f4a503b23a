"""LoCoMo as memories to store and questions to ask.

The conversations, questions and evidence labels are the work of Maharana et al. (ACL 2024), at
github.com/snap-research/locomo. They have their own licence, so the path to them is an argument.
"""

import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

HALVES = {"tuning": (26, 41, 43, 47, 49), "reported": (30, 42, 44, 48, 50)}
WORKLOADS = ("facts", "turns")
# The fifth category asks about things that were never said.
CATEGORIES = ("multi-hop", "temporal", "open-domain", "single-hop")

_TURN_ID = re.compile(r"D(\d+):(\d+)")

Turn = tuple[int, int]
"""The number of a sitting, and of a turn in it."""


class Item(NamedTuple):
    """A memory to store."""

    content: str
    thread: str
    created_at: str
    covers: frozenset[Turn]

    def arguments(self) -> dict[str, str]:
        """For `remember`."""
        return {"content": self.content, "thread": self.thread, "created_at": self.created_at}


class Question(NamedTuple):
    text: str
    category: str
    evidence: frozenset[Turn]
    """Only the turns that some memory covers: no search could find the others."""

    def recall(self, found: Sequence[Item]) -> float:
        """The share of the evidence that these memories cover."""
        return len(self.evidence & {turn for item in found for turn in item.covers}) / len(self.evidence)


class Conversation(NamedTuple):
    number: int
    memories: list[Item]
    questions: list[Question]


def load(data: Path | str, workload: str, half: str = "reported") -> list[Conversation]:
    """`data` is locomo10.zip, or a folder that holds its files."""
    return [conversation(data, workload, number) for number in HALVES[half]]


def conversation(data: Path | str, workload: str, number: int) -> Conversation:
    raw = _read(Path(data), f"{number}.json")
    memories = []
    for thread in sorted(filter(re.compile(r"session_\d+").fullmatch, raw), key=lambda name: int(name[8:])):
        start = datetime.strptime(raw[f"{thread}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        said = _facts(raw[f"{thread}_observation"]) if workload == "facts" else _turns(raw[thread])
        for at, (content, covers) in enumerate(said):
            memories.append(Item(content, thread, (start + timedelta(seconds=at)).isoformat(), covers))
    stored = {turn for memory in memories for turn in memory.covers}
    questions = [
        Question(str(each["question"]), CATEGORIES[each["category"] - 1], evidence)
        for each in raw["qa"]
        if each["category"] <= len(CATEGORIES) and (evidence := _cited(each["evidence"]) & stored)
    ]
    return Conversation(number, memories, questions)


def _read(data: Path, name: str) -> Any:
    if data.is_dir():
        return json.loads(next(data.rglob(name)).read_bytes())
    with zipfile.ZipFile(data) as archive:
        return json.loads(archive.read(next(each for each in archive.namelist() if Path(each).name == name)))


def _turns(turns: list[dict[str, Any]]) -> Iterator[tuple[str, frozenset[Turn]]]:
    for turn in turns:
        photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
        yield f"{turn['speaker']}: {turn['text']}{photo}", _cited(turn["dia_id"])


def _facts(by_speaker: dict[str, list[list[Any]]]) -> list[tuple[str, frozenset[Turn]]]:
    facts = [(text, _cited(source)) for entries in by_speaker.values() for text, source in entries]
    return sorted(facts, key=lambda fact: min(fact[1], default=(0, 0)))


def _cited(source: object) -> frozenset[Turn]:
    """The files cite turns in lists, and in strings with several kinds of separator."""
    return frozenset((int(sitting), int(turn)) for sitting, turn in _TURN_ID.findall(str(source)))
