"""Recognising what an earlier import added, after its project was renamed, its scope moved or its date read anew.

An imported memory's id derives from its scope. A file keeps the scope of its first import for that purpose, or it
would be imported a second time under the new name.
"""

from collections.abc import Mapping, Sequence

from hanzo_recall.model import labels, times
from hanzo_recall.model.history import events_of
from hanzo_recall.model.memory import Memory, marked_id, marker_id
from hanzo_recall.model.packing import key_of, unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.service.bulk import count_by_scope
from hanzo_recall.writing.adding import Draft

ID_SCOPE = "id_scope"
"""In `source`: the scope that the memory's id derives from, if that is not the one it was imported into."""


async def imported_before(store: Store, files: Sequence[str]) -> set[str]:
    """The files that have memories in the store."""
    by_label = {labels.source("file", file): file for file in files}
    return {by_label[label] for some in batches(list(by_label)) for label in await store.tally(some, Filter())}


async def id_scopes(store: Store, file: str, earlier_names: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """For the scopes that a file was imported into, and their present names: the scope that its ids derive from."""
    where = Filter().having(labels.source("file", file))
    found = {}
    for scope in (holding := await count_by_scope(store, where)):
        for memory in map(unpack, await store.scan(where.having(labels.scope(scope)), 1)):
            first = events_of(memory)[0].get("set", {}).get("scope", scope)
            # If the first scope still holds some, then only single memories were moved out of it.
            found[scope] = memory["source"].get(ID_SCOPE) or (scope if first in holding else first)
    renamed = {new: found[old] for new, names in earlier_names.items() for old in names if old in found}
    return renamed | found


async def first_scopes(store: Store, earlier_names: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """For each renamed project, its oldest name that holds documents.

    A document under a new path takes its ids from there, since its folder may have been renamed too.
    """
    by_label = {labels.scope(name): name for names in earlier_names.values() for name in names}
    documents = Filter().having(labels.kind("document"))
    used = {by_label[label] for some in batches(list(by_label)) for label in await store.tally(some, documents)}
    return {new: old for new, names in earlier_names.items() for old in names if old in used}


async def with_stored_dates(store: Store, drafts: Sequence[Draft], salt: str) -> list[Draft]:
    """The drafts, with a local midnight changed to midnight in UTC where the store has the memory under that time.

    Format 1 read a bare date as UTC, and a memory with another date is no repeat.
    """
    in_utc: dict[int, tuple[str, Memory]] = {}
    for at, memory in enumerate(draft.memory for draft in drafts):
        if "id" not in memory and "key" not in memory and (midnight := _utc_midnight(memory.get("created_at", ""))):
            in_utc[at] = labels.digest(salt + key_of(memory) + midnight, "0"), {**memory, "created_at": midnight}
    ids = [each for memory_id, _ in in_utc.values() for each in (memory_id, marker_id(memory_id))]
    stored = {marked_id(record.id) or record.id for some in batches(ids) for record in await store.read(ids=some)}
    known = {at: memory for at, (memory_id, memory) in in_utc.items() if memory_id in stored}
    return [draft._replace(memory=known[at]) if at in known else draft for at, draft in enumerate(drafts)]


def _utc_midnight(time: str) -> str | None:
    """The start of the same day in UTC, if this time starts a local day and differs from that."""
    if time.endswith(":00+00:00") and times.canonical(day := times.local_date(time), local=True) == time:
        return midnight if (midnight := times.canonical(day)) != time else None
    return None
