"""One memory in full: its earlier versions, what it superseded, and its links in both directions."""

from collections.abc import Sequence
from typing import Any

from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import EDITABLE, Memory, is_live
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store

_MOST_RELATED = 1_000


async def detail(store: Store, memory: Memory) -> dict[str, Any]:
    [alone] = await without_dead_links(store, [memory])
    links = [{"id": link["id"], "type": link["type"]} for link in alone.get("links", ())]
    history = _versions(memory)
    successors = {memory["id"]}
    seen = set(successors)
    while successors and len(seen) < _MOST_RELATED:
        where = Filter(without=(labels.FORGOTTEN,)).having(*map(labels.link, successors))
        referrers = [unpack(record) for record in await store.scan(where, _MOST_RELATED)]
        for other in filter(is_live, referrers) if memory["id"] in successors else ():
            kinds = (link["type"] for link in other.get("links", ()) if link["id"] == memory["id"])
            links += ({"id": other["id"], "type": kind, "direction": "in"} for kind in kinds)
        earlier = [m for m in referrers if m.get("superseded_by") in successors and m["id"] not in seen]
        history += ({"id": m["id"], "content": m["content"], "until": m["superseded_at"]} for m in earlier)
        successors = {other["id"] for other in earlier}
        seen |= successors
    fields = {name: value for name, value in memory.items() if name != "position"}
    return {
        "id": memory["id"],
        **fields,
        "history": sorted(history, key=lambda version: version["until"]),
        "links": links,
    }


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


def _versions(memory: Memory) -> list[dict[str, Any]]:
    """Each earlier version with its content, and the other fields that it differed in."""
    content, versions = memory["content"], []
    for version in reversed(memory.get("history", ())):
        content = version.get("content", content)
        changed = {name: version[name] for name in EDITABLE if name in version}
        versions.append({"content": content, **changed, "until": version["until"]})
    return versions[::-1]
