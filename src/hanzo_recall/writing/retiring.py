"""How a memory ends, and comes back: supersede, forget, restore and purge."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from hanzo_recall.errors import Forbidden, NotFound
from hanzo_recall.model import labels, limits, merge, times
from hanzo_recall.model.history import events_of, rebuilt, revise
from hanzo_recall.model.memory import Event, Memory, Purge, is_live
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.model.scopes import Scopes
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.writing.editing import edit, edit_records, existing

_MOST_CLOCK_SETBACK = 5 * 366 * times.DAY


async def check_supersedable(store: Store, ids: Sequence[str]) -> None:
    """Raise unless all these memories exist, and the caller may change whatever `supersede` would."""
    store.check_writable(await existing(store, ids))
    if successors := [memory["id"] for memory in await _current_successors(store, ids) if memory["id"] not in ids]:
        store.check_writable(await store.read(ids=successors))


async def _current_successors(store: Store, ids: Sequence[str], successor: str = "") -> list[Memory]:
    """These memories, or for each that is superseded already its present successor, unless that is `successor`."""
    known = await _with_successors(store, ids)
    chains = [_chain(memory_id, known) for memory_id in ids]
    last = {chain[-1]["id"]: chain[-1] for chain in chains if chain and all(each["id"] != successor for each in chain)}
    return [memory for memory in last.values() if "superseded_at" not in memory]


async def supersede(
    store: Store, ids: Sequence[str], successor: str, moment: str, by: str = ""
) -> list[tuple[Memory, Memory]]:
    """Replace memories, or what has replaced them, from `moment` on. Returns each that changed, before and after."""
    before = {memory["id"]: memory for memory in await _current_successors(store, ids, successor)}

    def change(memory: Memory) -> Memory:
        ending = {"superseded_by": successor, "superseded_at": max(moment, memory["created_at"])}
        return memory if "superseded_at" in memory else revise(memory, ending, "supersede", by)

    changed = await edit(store, list(before), change)
    await break_cycles(store, [successor])
    # Another writer may have superseded one first, and then its successor is next.
    missed = list(before.keys() - {memory["id"] for memory in changed})
    later = await supersede(store, missed, successor, moment, by) if missed else []
    return [(before[memory["id"]], memory) for memory in changed] + later


async def break_cycles(store: Store, ids: Sequence[str], within: Scopes | None = None) -> None:
    """Writers that do not see each other can make memories supersede each other. One of those must stay live.

    With `within`, only a memory in one of those scopes is changed.
    """
    known, checked = await _with_successors(store, ids), set[str]()
    for memory_id in ids:
        chain = _chain(memory_id, known, checked)
        members = [each["id"] for each in chain]
        checked.update(members)
        if chain and (again := chain[-1].get("superseded_by")) in members:
            winner = merge.uncycled(chain[members.index(again) :])
            if within is not None and winner["scope"] not in within:
                continue
            with suppress(Forbidden):
                await edit(store, [winner["id"]], partial(merge.merge, other=winner))


async def forget(store: Store, ids: Sequence[str], by: str = "", *, at: str | None = None) -> int:
    return sum([await forget_records(store, await store.read(ids=some), by, at) for some in batches(ids)])


async def forget_records(store: Store, records: Sequence[Record], by: str = "", at: str | None = None) -> int:
    """If the clock is behind the store's newest save, the days to restore count from that save."""
    scopes = {"global", *(unpack(record)["scope"] for record in records[:1])}
    newest = await store.scan(Filter().having(*map(labels.scope, scopes)), 1)
    saved, now = [_last_event_at(unpack(record)) for record in newest], times.now()
    latest_plausible = times.to_text(now + _MOST_CLOCK_SETBACK)

    def change(memory: Memory) -> Memory:
        if "forgotten_at" in memory:
            return memory
        moment = max(each for each in (times.to_text(now), *saved, _last_event_at(memory)) if each < latest_plausible)
        return revise(memory, {"forgotten_at": moment}, "forget", by, at=at)

    return len(await edit_records(store, records, change))


async def restore(store: Store, ids: Sequence[str], by: str = "", *, at: str | None = None) -> int:
    """Undo the last thing that ended each memory: being forgotten, or else superseded or expired."""
    moment = times.to_text(times.now())

    def change(memory: Memory) -> Memory:
        if is_live(memory):
            return memory
        if _overdue(memory):
            raise NotFound(f"Memory {memory['id']} was forgotten over {limits.RESTORE_DAYS} days ago. Save it again.")
        ended = ["forgotten_at"] if "forgotten_at" in memory else ["superseded_by", "superseded_at"]
        ended += ["expires_at"] if memory.get("expires_at", "~") <= moment else []
        return revise(memory, dict.fromkeys(ended), "restore", by, at=at)

    return sum([len(await edit(store, some, change)) for some in batches(ids)])


async def purge(store: Store, ids: Sequence[str]) -> int:
    """Erase memories for good, at the user's request."""
    for some in batches(ids):
        await purge_memories(store, [unpack(record) for record in await store.read(ids=some)], {"reason": "request"})
    return len(ids)


async def purge_memories(store: Store, memories: Sequence[Memory], why: Purge) -> None:
    """The markers come first, so that a purge which is cut short can be repeated."""
    markers = {marker["id"]: marker for marker in (merge.marker_for(memory, why) for memory in memories)}
    if markers:
        earlier = await store.write(list(map(pack, markers.values())))
        await edit(store, list(earlier), lambda marker: merge.merge(marker, markers[marker["id"]]))
        await erase(store, [memory["id"] for memory in memories])


async def erase(store: Store, ids: Sequence[str]) -> None:
    """Remove a batch of memories and the links that lead to them, and leave no marker."""
    gone = set(ids)

    def unlink(memory: Memory) -> Memory:
        links = [link for link in memory.get("links", ()) if link["id"] not in gone]
        successor = None if memory.get("superseded_by") in gone else memory.get("superseded_by")
        return revise(memory, {"links": links, "superseded_by": successor}, "unlink")

    for some in batches(ids):
        async for page in pages(store, Filter().having(*map(labels.link, some))):
            # The caller may be allowed to read a memory that links here, but not to change it.
            with suppress(Forbidden):
                await edit(store, [record.id for record in page if record.id not in gone], unlink)
    if ids:
        await store.erase(ids)


async def purge_overdue(store: Store) -> None:
    """Erase what was forgotten too long ago to be restored."""
    last = labels.FORGOTTEN_DAYS + _deadline()[:10]
    days = [day for day in await store.tally([labels.FORGOTTEN_DAYS], Filter()) if day <= last]
    if days:
        async for page in pages(store, Filter().having(*days)):
            await purge_memories(store, list(filter(_overdue, map(unpack, page))), {"reason": "overdue"})


async def postpone_purge(store: Store, received: Iterable[Memory], within: Scopes) -> None:
    """A forget that is already overdue when it arrives, as from a slow clock, gets its days to restore from now."""

    def change(memory: Memory) -> Memory:
        if not (_overdue(memory) and memory["scope"] in within):
            return memory
        events = events_of(memory)
        forget = next(event for event in reversed(events) if "forgotten_at" in event.get("set", ()))
        if forget["at"] >= _deadline():
            return memory
        # It sorts right after that forget, so that it never overrides a restore which has yet to arrive.
        at, now = times.to_text(times.to_micros(forget["at"]) + 1), times.to_text(times.now())
        postponed: Event = {"action": "forget", "at": at, "clock": forget["clock"], "set": {"forgotten_at": now}}
        return rebuilt(memory, sorted([*events, postponed], key=merge.rank))

    await edit(store, [memory["id"] for memory in received if _overdue(memory)], change)


async def _with_successors(store: Store, ids: Sequence[str]) -> dict[str, Memory]:
    known: dict[str, Memory] = {}
    while ids:
        found = [unpack(record) for record in await store.read(ids=ids)]
        known |= {memory["id"]: memory for memory in found}
        ids = list({memory["superseded_by"] for memory in found if "superseded_by" in memory} - known.keys())
    return known


def _chain(memory_id: str, known: dict[str, Memory], skipped: set[str] | tuple[()] = ()) -> list[Memory]:
    """A memory, its successor, that one's successor and so on, each once."""
    chain: dict[str, Memory] = {}
    while memory_id in known and memory_id not in chain and memory_id not in skipped:
        chain[memory_id] = known[memory_id]
        memory_id = known[memory_id].get("superseded_by", "")
    return list(chain.values())


def _last_event_at(memory: Memory) -> str:
    return max(event["at"] for event in events_of(memory))


def _deadline() -> str:
    return times.to_text(times.now() - limits.RESTORE_DAYS * times.DAY)


def _overdue(memory: Memory) -> bool:
    return "forgotten_at" in memory and memory["forgotten_at"] < _deadline()
