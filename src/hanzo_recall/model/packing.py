"""A memory to its record, and back."""

import re
from typing import cast

from pydantic_core import from_json, to_json

from hanzo_recall.model import labels, times
from hanzo_recall.model.history import fields_of
from hanzo_recall.model.memory import Memory, live_until
from hanzo_recall.model.record import Record, Vectors
from hanzo_recall.model.terms import PAST, terms_of

# A slot is 39 bits that stand for the thread, then one that says there is a thread, then the position.
POSITION_BITS = 22
THREADED = 1 << POSITION_BITS

# Marks follow a memory's terms, and tell ranking what the terms alone cannot. No text yields one.
MARK = "!"
PINNED = "!pinned"
ASKS = "!asks"
"""Its last sentence is a question."""
NAMES = "!names"
"""It has a name or a quoted title inside a sentence."""
BRIEF = "!brief"
"""It is a note, not a document."""

_BRIEF_CHARS = 600
_LAST_QUESTION = re.compile(r"(?:\?(?!\S)|[？؟])[^.!?。！？؟]*$")
_NAME = re.compile(r' (?<=[a-zа-я] )["“A-ZА-Я]\w')


def key_of(memory: Memory) -> str:
    """What a new save is looked up by: its scope and key, or else its scope, thread and text."""
    if "purged" in memory:
        return purge_key(memory["id"])
    if "key" in memory:
        return labels.digest("", memory["scope"], memory["key"])
    return labels.digest(memory["scope"], memory.get("thread", ""), memory["content"])


def purge_key(marker_id: str) -> str:
    """The key of a marker's record."""
    return labels.digest(marker_id)


def slot_of(memory: Memory) -> int:
    if "thread" not in memory:
        return int(labels.digest(memory["id"]), 16) >> 2 & ~THREADED
    return first_slot(memory["scope"], memory["thread"]) | memory.get("position", 0) % THREADED


def first_slot(scope: str, thread: str) -> int:
    return int(labels.digest(scope, thread), 16) >> 25 << POSITION_BITS + 1 | THREADED


def pack(memory: Memory, revision: int = 1, vectors: Vectors | None = None) -> Record:
    record = Record(
        memory["id"],
        revision,
        key_of(memory),
        slot_of(memory),
        times.to_micros(memory["created_at"]),
        live_until(memory),
        searchable(memory),
        " ".join(labels.of_memory(memory)),
        to_json(memory).decode(),
    )
    return with_vectors(record, vectors) if vectors else record


def unpack(record: Record) -> Memory:
    return cast(Memory, from_json(record.body))


def with_vectors(record: Record, vectors: Vectors) -> Record:
    """The same record and revision, with these vectors and their model's label."""
    kept = [label for label in record.labels.split() if not label.startswith(labels.MODELS)]
    return record._replace(labels=" ".join([*kept, labels.model(vectors.model)]), vectors=vectors)


def words_of(terms: str) -> str:
    """A record's terms without the marks and the earlier versions."""
    return f" {terms}".partition(f" {MARK}")[0].partition(f" {PAST}")[0][1:]


def searchable(memory: Memory) -> str:
    """The content's terms, then those of the tags, then the marks, then the terms of earlier versions."""
    if not (content := memory["content"]):
        return ""
    groups = [terms_of(content), *map(terms_of, memory.get("tags", ()))]
    if "pinned" in memory:
        groups.append(PINNED)
    if _LAST_QUESTION.search(content[-300:]):
        groups.append(ASKS)
    if _NAME.search(content):
        groups.append(NAMES)
    if len(content) <= _BRIEF_CHARS:
        groups.append(BRIEF)
    if "events" in memory:
        earlier = (fields_of(event.get("set", {})) for event in memory["events"])
        words = {
            word for old in earlier for text in (old.get("content", ""), *old.get("tags", ())) for word in text.split()
        }
        gone = set(terms_of(" ".join(words)).split()).difference(" ".join(groups).split())
        groups += (PAST + term for term in sorted(gone))
    return " ".join(filter(None, groups))
