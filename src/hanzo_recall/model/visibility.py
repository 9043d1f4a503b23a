"""Hiding what a readable memory reveals of other scopes: its links, its successor, and its versions before a move."""

from collections.abc import Container, Iterable

from hanzo_recall.model import history
from hanzo_recall.model.memory import Event, Memory
from hanzo_recall.model.merge import merge
from hanzo_recall.model.record import Record
from hanzo_recall.model.scopes import Scopes

_REVEALING = ('"links"', '"events"', '"superseded_by"')


def may_reveal(record: Record) -> bool:
    """False for most records, which then need not be unpacked."""
    return any(field in record.body for field in _REVEALING)


def references(memory: Memory) -> set[str]:
    """The ids that it names, or has named."""
    versions = [history.fields_of(event.get("set", {})) for event in history.events_of(memory)]
    ids = {link["id"] for version in versions for link in version.get("links", ())}
    return ids | {version["superseded_by"] for version in versions if "superseded_by" in version}


def restricted(memory: Memory, readable: Scopes, visible: Container[str], seen: Iterable[str] = ()) -> Memory:
    """The memory with only the `visible` ids in it, and only its history since it was last in a hidden scope.

    `seen` are cells that the reader may know from elsewhere.
    """
    events, shown = _since_hidden(history.events_of(memory), readable), []
    # The cells that this reader has seen set. Only those can be seen to change.
    known = {"updated_at", "author", "superseded_at", "forgotten_at", *seen}
    for event in events:
        written = {cell: value for cell, value in event.get("set", {}).items() if _shows(cell, value, visible)}
        known.update(written)
        removed = [cell for cell in event.get("unset", ()) if cell in known]
        # A hidden successor still takes the place of a visible one.
        if "superseded_by" in known and "superseded_by" in event.get("set", {}).keys() - written.keys():
            removed.append("superseded_by")
        known.difference_update(cell for cell in removed if cell.startswith(("links.", "superseded_by")))
        if written or removed or "version" in event:
            shown.append(history.with_cells(event, written, removed))
    for event in shown:
        # As in an event that was not restricted, or the order of its keys would show that it was.
        if "base" in event:
            event["base"] = event.pop("base")
    return history.rebuilt(memory, shown)


def reunite(edited: Memory, stored: Memory) -> Memory:
    """The stored memory, with the changes that were made to a restricted copy of it."""
    version, known = history.version_of(stored), {event["at"] for event in history.events_of(stored)}
    added = [
        event
        for event in history.events_of(edited)
        if event.get("version", 0) > version or ("version" not in event and event["at"] not in known)
    ]
    return merge(stored, history.rebuilt(edited, [*history.events_of(stored), *added]))


def _shows(cell: str, value: object, visible: Container[str]) -> bool:
    if isinstance(value, dict) and cell.startswith("links."):
        return value["id"] in visible
    return cell != "order.links" and (cell != "superseded_by" or value in visible)


def last_hidden(events: list[Event], readable: Scopes) -> int | None:
    """The place of the last event that left it in a hidden scope, if there is one.

    Trimming drops the scope from a key's oldest events. Then those up to the next move count as hidden.
    """
    last, hidden = None, True
    for place, event in enumerate(events):
        if "scope" in event.get("set", ()):
            hidden = event["set"]["scope"] not in readable
        last = place if hidden else last
    return last


def _since_hidden(events: list[Event], readable: Scopes) -> list[Event]:
    """The event that moved it into view stands for all before it."""
    if (last := last_hidden(events, readable)) is None:
        return events
    start = min(last + 1, len(events) - 1)
    first = history.with_cells(events[start], history.replay(events[: start + 1]), [])
    return [{**first, "action": "save"}, *events[start + 1 :]]
