"""A readable memory can tell of hidden ones: by its links, its successor, and versions from before it was moved."""

from collections.abc import Container, Mapping
from typing import Any

from hanzo_recall.access.grants import Scopes
from hanzo_recall.model.memory import Link, Memory, tidy
from hanzo_recall.model.record import Record

_TELLING = ('"links"', '"history"', '"superseded_by"')


def may_tell(record: Record) -> bool:
    """False for most records, which then need not be unpacked."""
    return any(field in record.body for field in _TELLING)


def references(memory: Memory) -> set[str]:
    """The ids that it names."""
    versions: list[Any] = [memory, *memory.get("history", ())]
    ids = {link["id"] for version in versions for link in version.get("links") or ()}
    return ids | {memory["superseded_by"]} if "superseded_by" in memory else ids


def redact(memory: Memory, readable: Scopes, visible: Container[str]) -> Memory:
    """The memory with only the `visible` ids in it, and only its history since it was last in a hidden scope."""

    def links_of(version: Mapping[str, Any]) -> list[Link] | None:
        return [link for link in version.get("links") or () if link["id"] in visible] or None

    history = [dict(version) for version in _open_history(memory, readable)]
    later = links_of(memory)
    for version in (each for each in reversed(history) if "links" in each):
        earlier = version["links"] = links_of(version)
        if earlier == later:
            del version["links"]
        later = earlier
    successor = memory.get("superseded_by") if memory.get("superseded_by", "") in visible else None
    return tidy({**memory, "links": links_of(memory), "history": history, "superseded_by": successor})


def reunite(edited: Memory, stored: Memory, readable: Scopes, hidden: Container[str]) -> Memory:
    """An edit of a redacted memory, with what the editor could not see put back."""
    added = edited.get("history", [])[len(_open_history(stored, readable)) :]
    fields: dict[str, Any] = {
        **edited,
        "history": [*stored.get("history", ()), *added],
        "links": [*edited.get("links", ()), *(link for link in stored.get("links", ()) if link["id"] in hidden)],
    }
    if "superseded_at" in edited and stored.get("superseded_by", "") in hidden:
        fields.setdefault("superseded_by", stored["superseded_by"])
    return tidy(fields)


def _open_history(memory: Memory, readable: Scopes) -> list[dict[str, Any]]:
    history = memory.get("history", [])
    closed = [at for at, version in enumerate(history) if version.get("scope", memory["scope"]) not in readable]
    return history[closed[-1] + 1 :] if closed else history
