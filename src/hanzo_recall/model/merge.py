"""The one rule for two copies of a memory. The order of merges, and repeating one, never change the result."""

import json

from hanzo_recall.model import history, times
from hanzo_recall.model.memory import ENDINGS, Event, Memory, Purge, marker_id

_NO_SIGN_OF_USE = ("supersede", "forget", "unlink")
_PRECEDENCE = ("undo", "overdue", "request")


def merge(one: Memory, other: Memory) -> Memory:
    """The union of their events. Returns `one` itself if `other` adds nothing."""
    if one == other:
        return one
    if "purged" in one:
        merged = _merge_markers(one, other)
    else:
        # A whole event comes later here than a trimmed copy of it, and so takes its place.
        both = sorted([*history.events_of(one), *history.events_of(other)], key=lambda e: ("digest" not in e, str(e)))
        events = {rank(event): event for event in both}
        merged = history.rebuilt(max(one, other, key=_recency), [events[place] for place in sorted(events)])
    return one if merged == one else merged


def marker_for(memory: Memory, purge: Purge) -> Memory:
    """What stays of a purged memory."""
    if purge["reason"] != "request" and (seen := _uses(memory)):
        purge = {**purge, "seen": sorted(seen)}
    now = times.to_text(times.now())
    return {"id": marker_id(memory["id"]), "content": "", "scope": memory["scope"], "created_at": now, "purged": purge}


def survivor(memory: Memory, marker: Memory) -> Memory | None:
    """What is left of a memory that meets the marker of its purge.

    A purge that was requested always wins. Any other yields to an edit or a restore that it had not seen.
    """
    purge = marker["purged"]
    if purge["reason"] == "request" or _uses(memory).issubset(purge.get("seen", ())):
        return None
    if memory.get("forgotten_at", "~") > marker["created_at"]:
        return memory
    # Left forgotten, it would be overdue again at once.
    return history.revise(memory, {"forgotten_at": None}, "restore", at=marker["created_at"])


def uncycled(cycle: list[Memory]) -> Memory:
    """Break a cycle of memories that supersede each other: returns the most recent successor, restored."""

    def superseded(memory: Memory) -> tuple[int, str, str]:
        return rank(next(e for e in reversed(history.events_of(memory)) if "superseded_by" in e.get("set", ())))

    last = max(cycle, key=lambda memory: (superseded(memory), memory["id"]))
    winner = next(memory for memory in cycle if memory["id"] == last["superseded_by"])
    return history.revise(winner, dict.fromkeys(ENDINGS[:2]), "restore", at=superseded(last)[1])


def conflicts(memory: Memory) -> list[Event]:
    """The events whose text lost to the present one in a merge, so that nobody chose between the two."""
    writes, version = list[Event](), 0
    for event in filter(lambda event: "version" in event, memory.get("events", ())):
        if "content" in event.get("set", ()):
            # A version higher than all before it shows that its writer had seen them all.
            writes = [event] if event["version"] > version else [*writes, event]
        version = max(version + 1, event["version"])
    replaced = {event.get("base") for event in writes}
    return [
        event for event in writes if event["clock"] not in replaced and event["set"]["content"] != memory["content"]
    ]


def rank(event: Event) -> tuple[int, str, str]:
    """Sorts events in the same order everywhere."""
    return event["clock"], event["at"], history.digest_of(event)


def _recency(memory: Memory) -> tuple[tuple[int, str, str], str]:
    """Bookkeeping has no events, so it comes from the copy that changed last."""
    bookkeeping = [memory.get(name) for name in history.UNVERSIONED]
    return rank(history.events_of(memory)[-1]), json.dumps(bookkeeping, sort_keys=True)


def _uses(memory: Memory) -> set[str]:
    """The digests of the changes which show that someone still wants it."""
    events = (event for event in memory.get("events", ()) if event.get("version", 1) > 1)
    return {history.digest_of(event) for event in events if event["action"] not in _NO_SIGN_OF_USE}


def _merge_markers(*markers: Memory) -> Memory:
    winner = max(markers, key=lambda m: (_PRECEDENCE.index(m["purged"]["reason"]), m["created_at"], m["scope"]))
    reason = winner["purged"]["reason"]
    seen = sorted({digest for each in markers for digest in each["purged"].get("seen", ())})
    return {**winner, "purged": {"reason": reason, "seen": seen}} if seen and reason != "request" else winner
