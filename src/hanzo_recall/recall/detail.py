"""One memory in full: what happened to it, its earlier versions, what it superseded, and its links both ways."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import history, labels, times
from hanzo_recall.model.memory import Memory, is_live
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store

_MOST_RELATED = 1_000
_CURSOR = re.compile(r"h(\d{1,6})", re.ASCII)


async def detail(store: Store, memory: Memory) -> dict[str, Any]:
    [alone] = await without_dead_links(store, [memory])
    links = [{"id": link["id"], "type": link["type"]} for link in alone.get("links", ())]
    versions = _versions(memory)
    successors = {memory["id"]}
    seen = set(successors)
    while successors and len(seen) < _MOST_RELATED:
        where = Filter(without=(labels.FORGOTTEN,)).having(*map(labels.link, successors))
        referrers = [unpack(record) for record in await store.scan(where, _MOST_RELATED)]
        for other in filter(is_live, referrers) if memory["id"] in successors else ():
            kinds = (link["type"] for link in other.get("links", ()) if link["id"] == memory["id"])
            links += ({"id": other["id"], "type": kind, "direction": "in"} for kind in kinds)
        earlier = [m for m in referrers if m.get("superseded_by") in successors and m["id"] not in seen]
        versions += ({"id": m["id"], "content": m["content"], "until": m["superseded_at"]} for m in earlier)
        successors = {other["id"] for other in earlier}
        seen |= successors
    return {
        **history.presented(memory),
        "history": sorted(versions, key=lambda version: version["until"]),
        "changes": changes_of(memory),
        "links": links,
    }


def history_page(whole: Mapping[str, Any], limit: int | None, cursor: str | None = None) -> dict[str, Any]:
    """A memory in full, with only the last `limit` changes and versions, and a `cursor` to those before."""
    if not (place := _CURSOR.fullmatch(cursor or "h0")):
        raise InvalidInput("cursor: this is not from an earlier page of this memory. Leave it out to start again.")
    start, lists = int(place[1]), {name: whole[name][::-1] for name in ("history", "changes")}
    end = start + limit if limit else None
    more = {"cursor": f"h{end}"} if end and max(map(len, lists.values())) > end else {}
    return {**whole, **{name: newest_first[start:end][::-1] for name, newest_first in lists.items()}, **more}


def changes_of(memory: Memory) -> list[dict[str, Any]]:
    """What happened to it, when and by whom, oldest first."""
    changes: list[dict[str, Any]] = []
    for event in filter(lambda event: "version" in event and "digest" not in event, history.events_of(memory)):
        fields = history.fields_changed(event) if changes else None
        change = {"action": event["action"], "at": event["at"], "by": event.get("by"), "fields": fields}
        changes.append({name: value for name, value in change.items() if value})
    return changes


def _versions(memory: Memory) -> list[dict[str, Any]]:
    """Each earlier version with its content, and the other fields that it differed in."""
    content, versions = memory["content"], []
    for version in reversed(history.earlier_versions(memory)):
        content = version.get("content", content)
        versions.append({"content": content, **version})
    return versions[::-1]


async def without_dead_links(store: Store, memories: Sequence[Memory]) -> Sequence[Memory]:
    """Leave out links whose other end is forgotten, expired, purged or hidden from the caller."""
    targets = {link["id"] for memory in memories for link in memory.get("links", ())}
    if not targets:
        return memories
    now = times.now()
    there = {
        record.id
        for record in await store.read(ids=list(targets))
        if record.live_until > now or labels.SUPERSEDED in record.labels.split()
    }
    shown = []
    for memory in (each.copy() for each in memories):
        if links := [link for link in memory.pop("links", ()) if link["id"] in there]:
            memory["links"] = links
        shown.append(memory)
    return shown
