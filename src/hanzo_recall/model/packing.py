"""A memory to its record, and back."""

import re
from typing import cast

from pydantic_core import from_json, to_json

from hanzo_recall.model import labels, times
from hanzo_recall.model.history import fields_of, last_writer
from hanzo_recall.model.memory import BOTH_TRUE, Memory, live_until
from hanzo_recall.model.record import Hit, Record, Vectors
from hanzo_recall.model.terms import PAST, terms_of

# A slot's bits, highest first: 39 of the thread's digest, 1 that is set if there is a thread, and 22 of position.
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
"""It is short."""

DOCUMENT = "!doc"
KEYED = "!keyed"
"""It is a note with a key."""
SUPERSEDED = "!superseded"
EXPIRES = "!expires:"
"""Followed by a time in microseconds."""
BOTH_TRUE_MARK = "!both:"
RESTATED = "!restated:"
"""Followed by `stated_at`, if that is not when it was created."""

_BRIEF_CHARS = 600
# Words from this length get a `compound_key`. In English only longer ones do: few are compounds, and keys take room.
_COMPOUND_LETTERS, _ENGLISH_COMPOUND_LETTERS = 8, 12
_ENGLISH = frozenset(("the", "and", "to", "with", "that", "it", "from"))
_SHORTEST_KEY = 4
_LAST_QUESTION = re.compile(r"[?？؟](?<!\?(?=\S))[^.!?。！？؟]*$")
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
    body, carried = to_json(memory), labels.of_memory(memory)
    if writer := last_writer(memory):
        carried.append(labels.size(writer, len(body)))
    record = Record(
        memory["id"],
        revision,
        key_of(memory),
        slot_of(memory),
        times.to_micros(memory["created_at"]),
        live_until(memory),
        searchable(memory),
        " ".join(carried),
        body.decode(),
    )
    return with_vectors(record, vectors) if vectors else record


def unpack(record: Record) -> Memory:
    return cast(Memory, from_json(record.body))


def with_vectors(record: Record, vectors: Vectors) -> Record:
    """The same record and revision, with these vectors and their model's label."""
    kept = [label for label in record.labels.split() if not label.startswith(labels.MODELS)]
    return record._replace(labels=" ".join([*kept, labels.model(vectors.model)]), vectors=vectors)


def stated_at(memory: Memory) -> int:
    """When its text was last given as true: saved, edited or repeated."""
    events = memory.get("events", ())[1:]
    restated = (event["at"] for event in events if event["action"] == "repeat" or "content" in event.get("set", ()))
    return times.to_micros(max([memory["created_at"], *restated]))


def hit_stated_at(hit: Hit) -> int:
    return _marked_time(hit, RESTATED) if RESTATED in hit.terms else hit.created_at


def has_expired(hit: Hit, now: int) -> bool:
    return EXPIRES in hit.terms and _marked_time(hit, EXPIRES) <= now


def _marked_time(hit: Hit, mark: str) -> int:
    return int(hit.terms.partition(mark)[2].partition(" ")[0])


def both_true(memory_id: str) -> str:
    """The mark of a note that was judged not to correct this one."""
    return BOTH_TRUE_MARK + labels.digest(memory_id)


def compound_key(term: str) -> str:
    """A word backwards and without its likely ending, or nothing if it is too short.

    A store finds terms by their start. The key of "Datenbankpasswort" starts with that of "Passwort".
    """
    root = term.rstrip("aeinrs")
    return f"{MARK}<{root[::-1]}" if len(root) >= _SHORTEST_KEY else ""


def words_of(terms: str) -> str:
    """A record's terms up to its first mark. In a short memory, those are the terms of its content alone."""
    return f" {terms}".partition(f" {MARK}")[0].partition(f" {PAST}")[0][1:]


def searchable(memory: Memory) -> str:
    """The content's terms, then the marks, then the terms of the tags, then those of earlier versions."""
    if not (content := memory["content"]):
        return ""
    groups = [terms_of(content)]
    if "pinned" in memory:
        groups.append(PINNED)
    if _LAST_QUESTION.search(content[-300:]):
        groups.append(ASKS)
    if _NAME.search(content):
        groups.append(NAMES)
    if len(content) <= _BRIEF_CHARS:
        groups.append(BRIEF)
    groups += _compound_keys(content, groups[0])
    if memory.get("kind") == "document":
        groups.append(DOCUMENT)
    if "key" in memory and "kind" not in memory:
        groups.append(KEYED)
    if "superseded_at" in memory:
        groups.append(SUPERSEDED)
    if "expires_at" in memory:
        groups.append(f"{EXPIRES}{times.to_micros(memory['expires_at'])}")
    if "events" in memory and (moment := stated_at(memory)) != times.to_micros(memory["created_at"]):
        groups.append(f"{RESTATED}{moment}")
    groups += (both_true(link["id"]) for link in memory.get("links", ()) if link["type"] == BOTH_TRUE)
    groups += map(terms_of, memory.get("tags", ()))
    if "events" in memory:
        earlier = (fields_of(event.get("set", {})) for event in memory["events"])
        words = {
            word for old in earlier for text in (old.get("content", ""), *old.get("tags", ())) for word in text.split()
        }
        gone = set(terms_of(" ".join(words)).split()).difference(" ".join(groups).split())
        groups += (PAST + term for term in sorted(gone))
    return " ".join(filter(None, groups))


def _compound_keys(content: str, terms: str) -> list[str]:
    """For the long words of a text. An identifier has none, since its parts are terms already."""
    words = terms.split()
    shortest = _COMPOUND_LETTERS if _ENGLISH.isdisjoint(words) else _ENGLISH_COMPOUND_LETTERS
    if not (words := [word for word in words if len(word) >= shortest and word.isalpha()]):
        return []
    plain = (word for word in dict.fromkeys(words) if word[1:] in content or not content.isascii())
    return list(map(compound_key, plain))
