"""Adding memories, one or many, by the same rules."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from pydantic_core import to_json

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import labels, limits, times
from hanzo_recall.model.memory import EDITABLE, Memory, is_live, revise, tidy
from hanzo_recall.model.packing import key_of, pack, unpack
from hanzo_recall.model.record import Filter, Record, Vectors
from hanzo_recall.plugins.protocol import Store


class Draft(NamedTuple):
    """A checked memory that may lack `id`, `created_at` and `position`."""

    memory: Memory
    vectors: Vectors | None = None
    mark: str | None = None
    """Set by an import: a label for the record, if it is new. A marked draft never undoes a person's change."""


class Added(NamedTuple):
    record: Record
    new: bool
    """False if the draft repeated a stored memory."""


class Outcome(NamedTuple):
    record: Record
    new: bool
    before: Record | None = None
    """The record as it was stored, if this call changed it."""
    refusal: str | None = None
    """Why a marked draft was not merged into the memory that it repeats. For any other, that is an error."""


async def add(store: Store, drafts: Sequence[Draft], salt: str = "") -> list[Added]:
    """`outcomes_of`, for a caller that needs only the records."""
    return [Added(outcome.record, outcome.new) for outcome in await outcomes_of(store, drafts, salt)]


async def outcomes_of(store: Store, drafts: Sequence[Draft], salt: str = "") -> list[Outcome]:
    """Store drafts, and say for each what became of it.

    A draft with an id is that memory, and replaces the stored one only if it was changed later. Any other
    is a repeat if a live memory has its text, scope and thread, and its date if it gives one.

    Ids derive from those same things. So two processes that add one text at once want the same id, the
    store refuses the second, and its next round finds the repeat. A caller who must not be able to work
    out the ids of others has a `salt`.
    """
    outcomes: dict[int, Outcome] = {}
    pending = list(range(len(drafts)))
    taken: set[str] = set()
    while pending:
        batch = _Batch(taken, salt)
        keys = ["" if "id" in drafts[at].memory else key_of(drafts[at].memory) for at in pending]
        await batch.look_up(store, [drafts[at] for at in pending], keys)
        placed = [batch.place(drafts[at], key) for at, key in zip(pending, keys, strict=True)]
        refused = await store.write(list(batch.changed.values())) if batch.changed else set()
        for at, (memory_id, new, refusal) in zip(pending, placed, strict=True):
            outcomes[at] = Outcome(batch.records[memory_id], new, batch.before.get(memory_id), refusal)
        pending = [at for at in pending if outcomes[at].record.id in refused]
        taken |= refused
    return [outcomes[at] for at in range(len(drafts))]


class _Batch:
    """What the store holds that bears on some drafts, and the records to write for them."""

    def __init__(self, taken: set[str], salt: str) -> None:
        self.records: dict[str, Record] = {}
        self.changed: dict[str, Record] = {}
        self.before: dict[str, Record] = {}
        self._taken = taken
        self._salt = salt
        self._now = times.now()
        self._by_key: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        self._by_date: defaultdict[tuple[str, int], dict[str, Record]] = defaultdict(dict)
        self._lengths: Counter[str] = Counter()

    async def look_up(self, store: Store, drafts: Sequence[Draft], keys: Sequence[str]) -> None:
        memories = [draft.memory for draft in drafts]
        ids = [memory["id"] for memory in memories if "id" in memory]
        ids += (
            self._id_for(key, draft.memory, 0) for draft, key in zip(drafts, keys, strict=True) if key and draft.mark
        )
        scopes = {memory["scope"] for memory in memories}
        for record in await store.read_for(scopes, ids=ids, keys=list(filter(None, keys))):
            self._know(record)
        threads = {(m["scope"], m["thread"]) for m in memories if "thread" in m and "position" not in m}
        if threads:
            where = Filter().having(*{labels.scope(scope) for scope, _ in threads})
            self._lengths.update(await store.tally([labels.thread(*each) for each in threads], where))

    def place(self, draft: Draft, key: str) -> tuple[str, bool, str | None]:
        memory = draft.memory.copy()
        if stored := self.records.get(memory["id"]) if "id" in memory else self._twin(key, draft):
            old = unpack(stored)
            try:
                if "id" in memory:
                    new = _replaced(old, memory)
                elif stored.key == key and stored.live_until > self._now:
                    new = _merged(old, memory, times.to_text(self._now), respectful=bool(draft.mark))
                else:
                    new = old
            except InvalidInput as error:
                if not draft.mark:
                    raise
                return stored.id, False, str(error)
            if new is not old:
                vectors = stored.vectors if new["content"] == old["content"] else draft.vectors
                self._change(new, vectors, draft.mark if draft.mark and draft.mark in stored.labels else None)
            return stored.id, False, None
        if "id" not in memory:
            ids = (self._id_for(key, memory, attempt) for attempt in count())
            memory["id"] = next(each for each in ids if each not in self.records and each not in self._taken)
        if "created_at" not in memory:
            # One microsecond apart, so that a batch keeps its order.
            memory["created_at"] = times.to_text(self._now + len(self.changed))
        if "thread" in memory and "position" not in memory:
            thread = labels.thread(memory["scope"], memory["thread"])
            memory["position"] = self._lengths[thread]
            self._lengths[thread] += 1
        self._change(memory, draft.vectors, draft.mark)
        return memory["id"], True, None

    def _twin(self, key: str, draft: Draft) -> Record | None:
        memory = draft.memory
        same = self._by_key.get(key, {})
        if same and "created_at" in memory:
            same = self._by_date.get((key, times.to_micros(memory["created_at"])), {})
        if same and is_live(memory):
            if live := [record for record in same.values() if record.live_until > self._now]:
                return max(live, key=lambda record: record.created_at)
        elif same:
            # It would never be live, so it repeats only a memory that ended in the same way.
            ends = ("expires_at", "superseded_at", "forgotten_at")
            alike = (record for record in same.values() if all(unpack(record).get(e) == memory.get(e) for e in ends))
            if ended := next(alike, None):
                return ended
        if not draft.mark:
            return None
        # What was forgotten has its key still, and what was edited has its id.
        return next(iter(same.values()), None) or self.records.get(self._id_for(key, memory, 0))

    def _change(self, memory: Memory, vectors: Vectors | None, mark: str | None) -> None:
        known = self.records.get(memory["id"])
        if known and known.id not in self.changed:
            self.before[known.id] = known
        record = pack(memory, known.revision + (known.id not in self.changed) if known else 1, vectors)
        if mark and mark not in record.labels:
            record = record._replace(labels=f"{record.labels} {mark}")
        self.changed[record.id] = record
        self._know(record)

    def _know(self, record: Record) -> None:
        self.records[record.id] = self._by_key[record.key][record.id] = record
        self._by_date[record.key, record.created_at][record.id] = record

    def _id_for(self, key: str, memory: Memory, attempt: int) -> str:
        return labels.digest(self._salt + key + memory.get("created_at", ""), str(attempt))


def _merged(memory: Memory, repeat: Memory, moment: str, *, respectful: bool) -> Memory:
    """A repeat adds to the memory, and takes nothing from it, not even time to live.

    A `respectful` one does not add what the memory once had, since someone took that away.
    """
    past = memory.get("history", []) if respectful else []

    def had(name: str) -> list[Any]:
        return [version[name] for version in past if name in version]

    def joined(name: str, present: list[Any], offered: list[Any]) -> list[Any]:
        return present + [item for item in offered if not any(item in (old or ()) for old in (present, *had(name)))]

    fresh = {
        key: value
        for key, value in repeat.get("metadata", {}).items()
        if not any(old and key in old and old[key] == value for old in had("metadata"))
    }
    ends = memory.get("expires_at"), repeat.get("expires_at")
    end = max(ends[0], ends[1]) if ends[0] and ends[1] else None
    changes = {
        "tags": joined("tags", memory.get("tags", []), repeat.get("tags", [])),
        "links": joined("links", memory.get("links", []), repeat.get("links", [])),
        "metadata": {**memory.get("metadata", {}), **fresh},
        "pinned": memory.get("pinned") or (repeat.get("pinned") and not any(had("pinned"))),
        "expires_at": ends[0] if end in had("expires_at") else end,
    }
    if (merged := revise(memory, changes, moment)) is not memory:
        check_size(merged)
    return merged


def _replaced(old: Memory, new: Memory) -> Memory:
    """Of two copies of a memory, the one that was changed later, with the other in its history."""
    if _last_change(new) <= _last_change(old):
        return old
    # It still belongs to the import that first brought it, if any did.
    source = {**new.get("source", {}), "import": old.get("source", {}).get("import")}
    new = tidy({"created_at": old["created_at"], **new, "source": tidy(source)})
    if "thread" in new:
        new.setdefault("position", old.get("position", 0))
    ancestor = earlier(new, len(old.get("history", ())))
    if any(ancestor.get(name) != old.get(name) for name in (*EDITABLE, "history")):
        revised = revise(old, {name: new.get(name) for name in EDITABLE}, _last_change(new))
        check_size(new := tidy({**new, "history": revised.get("history")}))
    return new


def earlier(memory: Memory, versions: int) -> Memory:
    """The memory as it was when it had this many earlier versions."""
    history = memory.get("history", [])
    fields: dict[str, Any] = {**memory, "history": history[:versions]}
    for version in reversed(history[versions:]):
        fields.update(version)
    return tidy({**fields, "until": None})


def check_size(memory: Memory) -> None:
    """Refuse a memory that has grown past a limit, over many calls that were each within it."""
    sizes = {
        "earlier versions": (len(memory.get("history", ())), limits.VERSIONS),
        "bytes, with its history": (len(to_json(memory)), limits.MEMORY_BYTES),
        "tags": (len(memory.get("tags", ())), limits.TAGS),
        "links": (len(memory.get("links", ())), limits.LINKS),
        "bytes of metadata": (len(to_json(memory.get("metadata", {}))), limits.METADATA_BYTES),
    }
    for name, (size, limit) in sizes.items():
        if size > limit:
            raise InvalidInput(
                f"Memory {memory['id']} would have over {limit:,} {name}. Save a new memory that supersedes it."
            )


def _last_change(memory: Memory) -> str:
    return max(memory.get("updated_at", ""), memory.get("superseded_at", ""), memory.get("forgotten_at", ""))
