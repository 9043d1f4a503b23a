"""BEAM as memories to store and questions to ask: long chats, some of them technical.

The chats, questions and evidence labels are the work of Tavakoli et al. (2025), at github.com/mohammadtavakoli78/BEAM.
They have their own licence, so the path to their `chats/100K` folder is an argument.
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.locomo import Conversation, Item, Question, Turn
from hanzo_recall.model.limits import CONTENT_CHARS

HALVES = {"tuning": range(1, 21, 2), "reported": range(2, 21, 2)}
WORKLOADS = ("messages",)
CATEGORIES = ("information_extraction", "knowledge_update", "multi_session_reasoning", "temporal_reasoning")
"""Those that get a column of their own."""

_MARKER = re.compile(r"\s*->->[^\n]*$")


def load(data: Path | str, workload: str, half: str = "reported") -> list[Conversation]:
    return [conversation(Path(data), number) for number in HALVES[half]]


def conversation(data: Path, number: int) -> Conversation:
    memories = []
    for batch in json.loads((data / f"{number}/chat.json").read_bytes()):
        messages = [message for turn in batch["turns"] for message in turn]
        day = next(message["time_anchor"] for message in messages if message.get("time_anchor"))
        start = datetime.strptime(day, "%B-%d-%Y").replace(tzinfo=UTC)
        for at, message in enumerate(messages):
            content = f"{message['role']}: {_MARKER.sub('', message['content'])}"[:CONTENT_CHARS]
            created_at = (start + timedelta(seconds=at)).isoformat()
            memories.append(
                Item(content, f"batch_{batch['batch_number']}", created_at, frozenset([(0, message["id"])]))
            )
    stored = {turn for memory in memories for turn in memory.covers}
    questions = [
        Question(each["question"], category, evidence)
        for category, asked in json.loads(
            (data / f"{number}/probing_questions/probing_questions.json").read_bytes()
        ).items()
        for each in asked
        if (evidence := frozenset(_cited(each.get("source_chat_ids"))) & stored)
    ]
    return Conversation(number, memories, questions)


def _cited(source: Any) -> Iterator[Turn]:
    """Ids come in lists and objects, nested. Of a fact that was updated, only the update counts."""
    if isinstance(source, dict):
        source = source.get("updated_info", list(source.values()))
    if isinstance(source, list):
        for each in source:
            yield from _cited(each)
    elif isinstance(source, int):
        yield 0, source
