"""The timeline: what happened to memories, read from their histories.

Labels put each event in nested periods of time (see `labels.periods`). A page goes down only into the newest
periods, so its cost does not depend on how many memories changed.
"""

import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from heapq import nlargest
from typing import Any, NamedTuple

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import history, labels, times
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import pages

_PREVIEW_CHARS = 240
_CURSOR = re.compile(r"(-?\d{1,18}) (-?\d{1,18}) ([^\0]+) (\d{1,9})", re.ASCII)
_KINDS = {
    "save": "saved",
    "edit": "edited",
    "repeat": "repeated",
    "import": "edited",
    "supersede": "superseded",
    "forget": "forgotten",
    "restore": "restored",
}


class Position(NamedTuple):
    """Orders the timeline. Events of one instant, as from an import, are in the order that a store scans them in."""

    at: int
    created_at: int
    id: str
    number: int
    """Its place among the memory's events."""


_END_OF_TIME = Position(times.to_micros("9999-12-31T23:59:59.999999Z"), times.FOREVER, "", 0)
_Entry = tuple[Position, dict[str, Any]]


async def timeline(store: Store, where: Filter, limit: int, cursor: str | None) -> dict[str, Any]:
    """One page of the events of the memories that pass the filter, newest first."""
    before = _parse_cursor(cursor) if cursor else _END_OF_TIME
    where = where.lacking(labels.PURGED)
    # A memory that was never changed or backdated has no label for its one event, which is at its date.
    start = min(max((before.created_at, before.id), (before.at, "")), (before.at + 1, ""))
    saves = await store.scan(where.lacking(labels.CHANGED), limit + 1, start)
    changes: list[_Entry] = []
    async with aclosing(_changes(store, where, before, limit + 1)) as groups:
        async for group in groups:
            changes += (entry for entry in group if entry[0] < before)
            if len(changes) > limit:
                break
    found = nlargest(limit + 1, [*changes, *(e for each in saves for e in _entries(each))], key=lambda e: e[0])
    page: dict[str, Any] = {"events": [event for _, event in found[:limit]]}
    return page | {"cursor": " ".join(map(str, found[limit - 1][0]))} if len(found) > limit else page


async def _changes(
    store: Store, where: Filter, before: Position, size: int, level: int = 0, parent: str = ""
) -> AsyncGenerator[list[_Entry], None]:
    """The labelled events within the period `parent`, in groups of about `size`, newest group first."""
    counts = await store.tally([labels.periods_in(parent, level)], where)
    waiting = sorted(label for label in counts if label <= labels.periods(before.at)[level])

    def within(periods: list[str], records: list[Record]) -> list[_Entry]:
        return [e for each in records for e in _entries(each) if labels.periods(e[0].at)[level] in periods]

    while waiting:
        group = [waiting.pop()]
        while waiting and sum(counts[label] for label in (*group, waiting[-1])) <= size:
            group.append(waiting.pop())
        if counts[group[0]] <= size:
            yield within(group, [record async for page in pages(store, where.having(*group)) for record in page])
        elif level + 1 < labels.PERIOD_LEVELS:
            async with aclosing(_changes(store, where, before, size, level + 1, group[0])) as inner:
                async for entries in inner:
                    yield entries
        else:
            resumed = group[0] == labels.periods(before.at)[level]
            start = (before.created_at, before.id + " ") if resumed else None
            async for page in pages(store, where.having(*group), size + 1, start):
                yield within(group, page)


def _entries(record: Record) -> Iterator[_Entry]:
    """Each event with the text and the scope that the memory had then."""
    for number, (event, then) in enumerate(history.states(unpack(record))):
        if kind := _KINDS.get(event["action"]):
            shown = {
                "at": event["at"],
                "id": record.id,
                "kind": kind,
                "scope": then["scope"],
                "content": then["content"][:_PREVIEW_CHARS] + "…" * (len(then["content"]) > _PREVIEW_CHARS),
                "author": event.get("by"),
                "fields": history.fields_changed(event) if number else None,
            }
            position = Position(times.to_micros(event["at"]), record.created_at, record.id, number)
            yield position, {name: value for name, value in shown.items() if value}


def _parse_cursor(cursor: str) -> Position:
    if not (match := _CURSOR.fullmatch(cursor)):
        raise InvalidInput("cursor: this is not from an earlier page. Leave it out to start again.")
    return Position(int(match[1]), int(match[2]), match[3], int(match[4]))
