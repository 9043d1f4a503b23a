"""A memory as plain JSON data: the body of a record, and a line of an export."""

from typing import Any, Required, TypedDict, cast

from hanzo_recall.model import times

EDITABLE = ("content", "scope", "tags", "metadata", "thread", "created_at", "expires_at", "pinned", "links")


class Link(TypedDict):
    id: str
    type: str


class Memory(TypedDict, total=False):
    """Times are canonical text (see `times`). A field that is empty or false is left out."""

    id: Required[str]
    content: Required[str]
    scope: Required[str]
    created_at: Required[str]
    updated_at: str
    tags: list[str]
    metadata: dict[str, Any]
    thread: str
    position: int
    """Its place in the thread, from 0."""
    expires_at: str
    pinned: bool
    links: list[Link]
    history: list[dict[str, Any]]
    """Earlier versions, oldest first: `until`, and the old value of each field that changed then."""
    superseded_by: str
    superseded_at: str
    forgotten_at: str
    author: str
    """The name of the token that wrote it."""
    source: dict[str, str]
    """Where an import found it. Each pair can be looked up with `labels.source`."""


def tidy(fields: dict[str, Any]) -> Memory:
    """Drop the fields that are not set."""
    return cast(Memory, {name: value for name, value in fields.items() if value or type(value) is int})


def live_until(memory: Memory) -> int:
    """When recall stops showing it. Zero, not a time, once it is retired: clocks can step back."""
    if "forgotten_at" in memory or "superseded_at" in memory:
        return 0
    return max(times.to_micros(memory["expires_at"]), 0) if "expires_at" in memory else times.FOREVER


def is_live(memory: Memory) -> bool:
    return live_until(memory) > times.now()


def revise(memory: Memory, changes: dict[str, Any], moment: str) -> Memory:
    """Apply changes and keep what they replace. Returns `memory` itself if nothing differs."""
    revised = tidy({**memory, **changes})
    replaced = {name: memory.get(name) for name in EDITABLE if memory.get(name) != revised.get(name)}
    if not replaced:
        return memory
    revised["history"] = [*memory.get("history", ()), {"until": moment, **replaced}]
    revised["updated_at"] = moment
    return revised


def rewind(memory: Memory, moment: str) -> Memory | None:
    """The memory as it stood at `moment`, or None if it was not live then."""
    fields: dict[str, Any] = dict(memory)
    versions = list(fields.pop("history", ()))
    while versions and versions[-1]["until"] > moment:
        fields.update(versions.pop())
    fields.pop("until", None)
    fields["updated_at"] = versions[-1]["until"] if versions else None
    ends = filter(None, (fields.get(name) for name in ("expires_at", "superseded_at", "forgotten_at")))
    if memory["created_at"] > moment or any(end <= moment for end in ends):
        return None
    return tidy(fields)
