"""How a memory ends, and comes back: supersede, forget, restore and purge."""

from collections.abc import Sequence
from contextlib import suppress

from hanzo_recall.errors import Forbidden, NotFound
from hanzo_recall.model import labels, limits, times
from hanzo_recall.model.memory import Memory, is_live, revise, tidy
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.browsing import pages
from hanzo_recall.writing.editing import batches, edit


async def supersede(store: Store, ids: Sequence[str], successor: str, moment: str) -> list[Memory]:
    def change(memory: Memory) -> Memory:
        if memory["id"] == successor or "superseded_at" in memory:
            return memory
        return {**memory, "superseded_by": successor, "superseded_at": max(moment, memory["created_at"])}

    return await edit(store, ids, change)


async def forget(store: Store, ids: Sequence[str]) -> int:
    moment = times.to_text(times.now())

    def change(memory: Memory) -> Memory:
        return memory if "forgotten_at" in memory else {**memory, "forgotten_at": moment}

    return sum([len(await edit(store, some, change)) for some in batches(ids)])


async def restore(store: Store, ids: Sequence[str]) -> int:
    """Undo the last thing that ended each memory: being forgotten, or else superseded or expired."""
    moment = times.to_text(times.now())

    def change(memory: Memory) -> Memory:
        if is_live(memory):
            return memory
        if _overdue(memory):
            raise NotFound(f"Memory {memory['id']} was forgotten over {limits.RESTORE_DAYS} days ago. Save it again.")
        ended = ["forgotten_at"] if "forgotten_at" in memory else ["superseded_by", "superseded_at"]
        back = tidy({**memory, **dict.fromkeys(ended), "updated_at": moment})
        return revise(back, {"expires_at": None}, moment) if back.get("expires_at", "~") <= moment else back

    return sum([len(await edit(store, some, change)) for some in batches(ids)])


async def purge(store: Store, ids: Sequence[str]) -> int:
    """Erase memories for good, and the links that lead to them."""
    gone = set(ids)

    def unlink(memory: Memory) -> Memory:
        links = [link for link in memory.get("links", ()) if link["id"] not in gone]
        successor = None if memory.get("superseded_by") in gone else memory.get("superseded_by")
        return tidy({**memory, "links": links, "superseded_by": successor})

    for some in batches(ids):
        await store.erase(some)
        async for page in pages(store, Filter().having(*map(labels.link, some))):
            # The caller may be allowed to read a memory that links here, but not to change it.
            with suppress(Forbidden):
                await edit(store, [record.id for record in page if record.id not in gone], unlink)
    return len(ids)


async def purge_overdue(store: Store) -> None:
    """Erase what was forgotten too long ago to be restored."""
    last = labels.FORGOTTEN_DAYS + _deadline()[:10]
    days = [day for day in await store.tally([labels.FORGOTTEN_DAYS], Filter()) if day <= last]
    if days:
        async for page in pages(store, Filter().having(*days)):
            await purge(store, [record.id for record in page if _overdue(unpack(record))])


def _deadline() -> str:
    return times.to_text(times.now() - limits.RESTORE_DAYS * times.DAY)


def _overdue(memory: Memory) -> bool:
    return "forgotten_at" in memory and memory["forgotten_at"] < _deadline()
