"""A memory as plain JSON data: the body of a record, and a line of an export."""

from collections.abc import Mapping
from typing import Any, Literal, Required, TypedDict, cast

from hanzo_recall.model import times

Kind = Literal["note", "document", "conversation"]
Action = Literal["save", "edit", "repeat", "import", "supersede", "forget", "restore", "unlink"]

EDITABLE = ("content", "scope", "kind", "tags", "metadata", "thread", "created_at", "expires_at", "pinned", "links")
ENDINGS = ("superseded_by", "superseded_at", "forgotten_at")

BOTH_TRUE = "both-true"
"""The type of the link between two notes on one subject of which neither corrects the other."""

_MARKER = "purged:"


class Link(TypedDict):
    id: str
    type: str


class Event(TypedDict, total=False):
    """One change to a memory. `history` says what a cell is."""

    action: Required[Action]
    at: Required[str]
    """When it happened, by the clock of the machine that made it."""
    clock: Required[int]
    """A hybrid logical clock, which orders the events: microseconds, but always past the events before it."""
    version: int
    """The version that it made. An `unlink`, which follows from the purge of another memory, makes none."""
    by: str
    """The name of the token that made it."""
    set: dict[str, Any]
    unset: list[str]
    base: int
    """For an event that changed the text: the clock of the event whose text it replaced."""
    digest: str
    """Only on an old event that has been trimmed to the cells still in effect: the digest of the whole event."""


class Purge(TypedDict, total=False):
    reason: Required[Literal["request", "overdue", "undo"]]
    seen: list[str]
    """Unless it was requested: the digests of the changes that the memory had."""


class Memory(TypedDict, total=False):
    """Times are canonical text (see `times`). A field that is empty or false is left out."""

    id: Required[str]
    content: Required[str]
    scope: Required[str]
    created_at: Required[str]
    updated_at: str
    kind: Kind
    """Left out for a note."""
    key: str
    """A name chosen by the caller, unique in the scope."""
    tags: list[str]
    metadata: dict[str, Any]
    thread: str
    position: int
    """Its place in the thread, from 0."""
    expires_at: str
    pinned: bool
    links: list[Link]
    superseded_by: str
    superseded_at: str
    forgotten_at: str
    author: str
    """The name of the token that wrote the present text."""
    source: dict[str, str]
    """Where an import found it. Each pair can be looked up with `labels.source`."""
    saved_at: str
    """When it was really saved, if that is not `created_at`. Once it has `events`, the first of them says so."""
    events: list[Event]
    """All that happened to it, in order. Left out while that is only its first save."""
    purged: Purge
    """Set only on a marker: a stand-in with no text, which keeps a purged memory from coming back."""


def without_unset(fields: Mapping[str, Any]) -> Memory:
    """Drop the fields that are not set."""
    memory = {name: value for name, value in fields.items() if value or type(value) is int}
    if memory.get("kind") == "note":
        del memory["kind"]
    return cast(Memory, memory)


def kind_of(memory: Memory) -> Kind:
    return memory.get("kind", "note")


def folder_tags(memory: Mapping[str, Any]) -> set[str]:
    """The tags that name a folder above its key, as `a/b` does for `a/b/c`. The adapters list a folder by its tag."""
    return {tag for tag in memory.get("tags", ()) if memory.get("key", "").startswith(f"{tag}/")}


def marker_id(memory_id: str) -> str:
    """The id of the marker that a purge of this memory leaves."""
    return _MARKER + memory_id


def marked_id(record_id: str) -> str | None:
    """The id of the purged memory, if this is the id of a marker."""
    return record_id.removeprefix(_MARKER) if record_id.startswith(_MARKER) else None


def live_until(memory: Memory) -> int:
    """When recall stops showing it. Zero, not a time, once it is retired: clocks can step back."""
    if "forgotten_at" in memory or "superseded_at" in memory or "purged" in memory:
        return 0
    return max(times.to_micros(memory["expires_at"]), 0) if "expires_at" in memory else times.FOREVER


def is_live(memory: Memory) -> bool:
    return live_until(memory) > times.now()
