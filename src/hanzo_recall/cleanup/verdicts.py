"""Carrying out a verdict on a finding."""

from collections.abc import Sequence

from hanzo_recall.cleanup.findings import VERDICTS, Found
from hanzo_recall.errors import InvalidInput, NotFound
from hanzo_recall.model import credentials, history, labels, merge, times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.memory import BOTH_TRUE, EDITABLE, ENDINGS, Link, Memory, is_live, without_unset
from hanzo_recall.model.packing import stated_at, unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import pages
from hanzo_recall.writing import editing, moving, retiring
from hanzo_recall.writing.adding import Draft, add
from hanzo_recall.writing.tags import rename_tags

_SUBJECTS = {"credential": 1, "conflict": 1, "duplicate": 2, "correction": 2}


def check(finding: Found, verdict: str, caller: Caller) -> None:
    if verdict not in VERDICTS[finding.kind]:
        raise InvalidInput(f"verdict: for a {finding.kind} finding, give {' or '.join(VERDICTS[finding.kind])}.")
    count = len(finding.subjects)
    if len(set(finding.subjects)) != count or count != _SUBJECTS.get(finding.kind, max(count, 2)):
        raise InvalidInput("subjects: give those of a finding as tidy lists them, or two different names.")
    name = finding.subjects[0]
    unfit = not name.strip() or credentials.holds_credential(name)
    stands_for_others = finding.kind != "tags" and (name.rpartition("/")[2] == "*" or name in caller.aliases)
    if verdict == "merge" and (unfit or stands_for_others):
        raise InvalidInput("The new name is blank, holds a credential, or stands for other scopes. Give another.")


async def carry_out(store: Store, finding: Found, verdict: str, where: Filter, caller: Caller) -> int:
    """Returns how many memories changed. Tags are merged only in the memories that pass `where`."""
    (kept, *others), by = finding.subjects, caller.name
    if finding.kind == "tags":
        return await rename_tags(store, where, others, kept, by)
    if finding.kind in ("scopes", "moved"):
        # By their exact names, since a variant may look like one of the words that stand for scopes.
        within = Filter(without=(labels.PURGED,)).having(*(labels.of_scope(name)[0] for name in others))
        return await moving.move_all(store, within, kept, by)
    records = {record.id: record for record in await editing.existing(store, finding.subjects)}
    store.check_writable(list(records.values()))
    memories = [unpack(records[subject]) for subject in finding.subjects]
    if finding.kind == "credential":
        await _remove_credential(store, memories[0], caller, keep_rest=verdict == "redact")
    elif not all(map(is_live, memories)):
        raise NotFound("A memory of this finding has been superseded or forgotten since. Run tidy again.")
    elif finding.kind == "conflict":
        lost = [event["set"]["content"] for event in merge.conflicts(memories[0])] if verdict == "other" else []
        await editing.update(store, memories[0], {"content": lost[-1] if lost else memories[0]["content"]}, by)
    else:
        await _settle_pair(store, memories, verdict, by)
    return 1


async def _settle_pair(store: Store, pair: Sequence[Memory], verdict: str, by: str) -> None:
    loser, winner = pair[::-1] if verdict == "older" else pair
    if verdict == "both":
        link = Link(id=loser["id"], type=BOTH_TRUE)
        await editing.update(store, winner, {"links": [*winner.get("links", ()), link]}, by)
        return
    if verdict == "merge":
        # The one that stays takes what only the other has, and lasts as long as either would.
        ends = loser.get("expires_at"), winner.get("expires_at")
        joined = history.fields_of(history.cells_of(loser) | history.cells_of(winner))
        changes = {name: joined.get(name) for name in ("tags", "metadata", "links", "pinned")}
        changes["links"] = [link for link in changes["links"] or () if link["id"] not in (loser["id"], winner["id"])]
        await editing.update(store, winner, changes | {"expires_at": ends[0] and ends[1] and max(ends[0], ends[1])}, by)
    # A note stopped being true when its correction was stated, however much later that is noticed.
    moment = min(stated_at(winner), times.now()) if verdict == "newer" else times.now()
    await retiring.supersede(store, [loser["id"]], winner["id"], times.to_text(moment), by)


async def _remove_credential(store: Store, memory: Memory, caller: Caller, *, keep_rest: bool) -> None:
    """Only a purge takes text out of a history, so what is kept becomes a new memory."""
    fields = {name: memory.get(name) for name in (*EDITABLE, *ENDINGS, "key", "position", "author")}
    if keep_rest:
        # Saved first, so that a crash loses nothing; and under an id of its own, or it would be a repeat of the old.
        clean = without_unset(
            {"id": labels.digest(caller.salt, memory["id"]), **fields, **credentials.redacted_fields(fields)}
        )
        await add(store, [Draft(clean)])
        await _relink(store, memory["id"], clean["id"], caller.name)
    await retiring.purge(store, [memory["id"]])


async def _relink(store: Store, old: str, new: str, by: str) -> None:
    """Make whatever links to `old`, or was superseded by it, lead to `new`."""

    def change(memory: Memory) -> Memory:
        links = [{**link, "id": new} if link["id"] == old else link for link in memory.get("links", ())]
        successor = new if memory.get("superseded_by") == old else memory.get("superseded_by")
        return history.revise(memory, {"links": links, "superseded_by": successor}, "edit", by)

    async for page in pages(store, Filter().having(labels.link(old))):
        await editing.edit(store, [record.id for record in page if editing.may_change(store, record)], change)
