"""A memory to its record, and back."""

from collections.abc import Sequence
from typing import cast

from pydantic_core import from_json, to_json

from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import Memory, live_until
from hanzo_recall.model.record import Record, Vectors
from hanzo_recall.model.terms import PAST, terms_of

# A slot is 39 bits that stand for the thread, then one that says there is a thread, then the position.
POSITION_BITS = 22
THREADED = 1 << POSITION_BITS

PINNED = "!pinned"
"""A term that ends the terms of a pinned memory, so that ranking sees the pin in a hit."""


def key_of(memory: Memory) -> str:
    return labels.digest(memory["scope"], memory.get("thread", ""), memory["content"])


def slot_of(memory: Memory) -> int:
    if "thread" not in memory:
        return int(labels.digest(memory["id"]), 16) >> 2 & ~THREADED
    thread = int(labels.digest(memory["scope"], memory["thread"]), 16) >> 25
    return thread << POSITION_BITS + 1 | THREADED | memory.get("position", 0) % THREADED


def pack(memory: Memory, revision: int = 1, vectors: Vectors | None = None) -> Record:
    record = Record(
        memory["id"],
        revision,
        key_of(memory),
        slot_of(memory),
        times.to_micros(memory["created_at"]),
        live_until(memory),
        _terms(memory),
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


def _terms(memory: Memory) -> str:
    """The content's terms, then those of the tags, then the pin, then those of earlier versions."""
    groups: Sequence[str] = [terms_of(memory["content"]), *map(terms_of, memory.get("tags", ()))]
    if "pinned" in memory:
        groups = [*groups, PINNED]
    if "history" in memory:
        earlier = terms_of(" ".join(version.get("content", "") for version in memory["history"]))
        gone = set(earlier.split()).difference(groups[0].split())
        groups = [*groups, *(PAST + term for term in sorted(gone))]
    return " ".join(filter(None, groups))
