"""Corrections when writing: listing the memories that a saved one may correct, and superseding them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import history
from hanzo_recall.model.memory import Memory, kind_of
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Record, hit_of
from hanzo_recall.model.results import SimilarMemory
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall import corrections
from hanzo_recall.recall.selection import select
from hanzo_recall.recall.semantic import embed_memory
from hanzo_recall.writing.editing import edit, within_limits
from hanzo_recall.writing.retiring import check_supersedable


async def similar_to(store: Store, meaning: Meaning, record: Record, *, repeat: bool, by: str) -> list[SimilarMemory]:
    """What `remember` lists as `similar`.

    A `repeat` of an old note is news if a later note has said otherwise, so it is then recorded with its time.
    """
    memory = unpack(record)
    if kind_of(memory) != "note":
        return []
    selection, embedding = select([memory["scope"]]), await embed_memory(meaning, record.vectors)
    note = hit_of(record, embedding.model if embedding else None)
    if repeat and await corrections.later(store, selection, note, embedding):
        # A history that is full must not fail a save that has succeeded.
        with suppress(InvalidInput):
            await edit(store, [record.id], partial(_repeated, by))
            note = next(map(hit_of, await store.read(ids=[record.id])), note)
    # Some may turn out to be gone, if they came from a mirror that lags.
    pairs = await corrections.earlier(store, selection, note, embedding, 2 * corrections.MOST_EARLIER)
    weak = {pair.other.id for pair in pairs if pair.affinity < corrections.LIKELY}
    listed: list[SimilarMemory] = []
    for other in (await corrections.memories_of(store, selection, pairs))[: corrections.MOST_EARLIER]:
        listed.append({"id": other["id"], "content": other["content"]})
        if other["id"] in weak:
            listed[-1]["weak"] = True
    return listed


async def check_successor(store: Store, successor: Memory, ids: Sequence[str]) -> None:
    """Raise unless this stored memory may supersede those, and the caller may make it do so."""
    if successor["id"] in ids:
        raise InvalidInput("supersedes: a memory cannot replace itself. Give the newer id as id, and the older here.")
    if "superseded_at" in successor:
        raise InvalidInput(f"Memory {successor['id']} is superseded, so it cannot replace another. Restore it first.")
    await check_supersedable(store, ids)


def _repeated(by: str, memory: Memory) -> Memory:
    return within_limits(memory, history.revise(memory, {}, "repeat", by, always=True))
