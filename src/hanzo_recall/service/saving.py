"""Saving one memory or many, by the same rules and in one write."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.errors import BackendError
from hanzo_recall.model import history, times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.memory import Memory, is_live, without_unset
from hanzo_recall.model.packing import key_of, unpack
from hanzo_recall.model.record import Record
from hanzo_recall.model.results import SavedMemory
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.writing import retiring
from hanzo_recall.writing.adding import Draft, add

_RETRY = "Send the same call again to finish it; nothing is saved twice."


async def save(
    store: Store, meaning: Meaning, caller: Caller, items: Sequence[Mapping[str, Any]]
) -> list[tuple[SavedMemory, Record]]:
    """Each item holds checked arguments of `remember`. If one is refused, none is stored."""
    memories = [
        without_unset({**item, "scope": caller.writing(item["scope"]), "author": caller.name, "supersedes": None})
        for item in items
    ]
    if replaced := {memory_id for item in items for memory_id in item["supersedes"] or ()}:
        await retiring.check_supersedable(store, sorted(replaced))
    vectors = await meaning.of_memories([memory["content"] for memory in memories])
    drafts = [Draft(memory, vectors[at] if vectors else None) for at, memory in enumerate(memories)]
    try:
        added = await add(store, drafts, caller.salt)
    except BackendError as error:
        # Only a batch for several scopes can take more than one write.
        if len({memory["scope"] for memory in memories}) > 1:
            with suppress(BackendError):
                if stored := await _positions_stored(store, memories):
                    error.args = (f"{error} Of the memories, counted from 0, these are saved: {stored}. {_RETRY}",)
        raise
    created = {each.record.id for each in added if each.new}
    results = []
    for at, (item, (record, new, before, _)) in enumerate(zip(items, added, strict=True)):
        saved: SavedMemory = {"id": record.id}
        new_version = False
        if item["key"]:
            saved["version"] = history.version_of(unpack(record))
            new_version = bool(before) or (record.id in created and saved["version"] > 1)
        if not (new or new_version):
            saved["repeat"] = True
        try:
            if earlier := [*(item["supersedes"] or ()), *await _under_earlier_names(store, caller, memories[at])]:
                moment = times.to_text(record.created_at if new else times.now())
                ended = await retiring.supersede(store, earlier, record.id, moment, caller.name)
                saved["superseded"] = [memory["id"] for memory, _ in ended]
        except BackendError as error:
            error.args = (f"{error} All is saved, but what it supersedes may still be shown. {_RETRY}",)
            raise
        results.append((saved, record))
    return results


async def _under_earlier_names(store: Store, caller: Caller, memory: Memory) -> list[str]:
    """The live memories that have this one's key in the project's earlier scopes. Recall would show both."""
    present, *earlier = caller.aliases.get("project") or [""]
    if "key" not in memory or memory["scope"] != present or not earlier or not caller.project:
        return []
    records = await store.read_for(earlier, keys=[key_of({**memory, "scope": scope}) for scope in earlier])
    return [record.id for record in records if is_live(unpack(record))]


async def _positions_stored(store: Store, memories: Sequence[Memory]) -> list[int]:
    """The positions of the memories that are in the store, as far as it answers."""
    keys = [key_of(memory) for memory in memories]
    found = {(each.key, unpack(each)["content"]) for each in await store.read(keys=keys) if is_live(unpack(each))}
    return [at for at, key in enumerate(keys) if (key, memories[at]["content"]) in found]
