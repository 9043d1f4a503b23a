"""Saving one memory or many, by the same rules and in one write."""

from collections.abc import Mapping, Sequence
from typing import Any

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model import history, times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.memory import tidy
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Record
from hanzo_recall.model.results import SavedMemory
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.writing import retiring
from hanzo_recall.writing.adding import Draft, add


async def save(
    store: Store, meaning: Meaning, caller: Caller, items: Sequence[Mapping[str, Any]]
) -> list[tuple[SavedMemory, Record]]:
    """Each item holds checked arguments of `remember`. If one is refused, none is stored."""
    memories = [
        tidy({**item, "scope": caller.writing(item["scope"]), "author": caller.name, "supersedes": None})
        for item in items
    ]
    if replaced := {memory_id for item in items for memory_id in item["supersedes"] or ()}:
        await retiring.check_supersedable(store, sorted(replaced))
    vectors = await meaning.of_memories([memory["content"] for memory in memories])
    drafts = [Draft(memory, vectors[at] if vectors else None) for at, memory in enumerate(memories)]
    added = await add(store, drafts, caller.salt)
    created = {each.record.id for each in added if each.new}
    results = []
    for item, (record, new, before, _) in zip(items, added, strict=True):
        saved: SavedMemory = {"id": record.id}
        new_version = False
        if item["key"]:
            saved["version"] = history.version_of(unpack(record))
            new_version = bool(before) or (record.id in created and saved["version"] > 1)
        if not (new or new_version):
            saved["repeat"] = True
        if item["supersedes"]:
            moment = times.to_text(record.created_at if new else times.now())
            ended = await retiring.supersede(store, item["supersedes"], record.id, moment, caller.name)
            saved["superseded"] = [memory["id"] for memory, _ in ended]
        results.append((saved, record))
    return results
