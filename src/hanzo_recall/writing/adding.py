"""Adding memories, one or many, by the same rules."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import count
from typing import NamedTuple

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import history, labels, merge, times
from hanzo_recall.model.memory import ENDINGS, Memory, is_live, marker_id
from hanzo_recall.model.packing import key_of, pack, purge_key, unpack
from hanzo_recall.model.record import Record, Vectors
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.writing import repeats
from hanzo_recall.writing.editing import within_limits
from hanzo_recall.writing.retiring import break_cycles
from hanzo_recall.writing.threads import Thread, next_positions


class Draft(NamedTuple):
    """A checked memory that may lack `id`, `created_at` and `position`."""

    memory: Memory
    vectors: Vectors | None = None
    import_label: str | None = None
    """The label of the import that brings it, which a new record carries. An import never undoes a person's change."""
    exported: bool = False
    """It is a whole copy of a memory, from one of our exports."""


class Added(NamedTuple):
    record: Record
    """The memory's record; or, for an import of one that was purged, its marker's."""
    new: bool
    """False if the draft repeated a stored memory."""
    before: Record | None = None
    """The record as it was stored, if this call changed it."""
    refusal: str | None = None
    """Why an imported draft was not merged into the memory that it repeats. Outside an import, that is an error."""


async def add(store: Store, drafts: Sequence[Draft], salt: str = "") -> list[Added]:
    """Store drafts, and say for each what became of it.

    A draft with an id or a key is that memory. Any other is a repeat if a live memory has its text, scope and
    thread, and its date if it gives one.

    Ids derive from those same things. So two processes that add one text at once want the same id, the
    store refuses the second, and its next round finds the repeat. A caller who must not be able to work
    out the ids of others has a `salt`.
    """
    results: dict[int, Added] = {}
    pending = list(range(len(drafts)))
    taken: set[str] = set()
    while pending:
        batch = _Batch(store, taken, salt)
        keys = ["" if "id" in drafts[at].memory else key_of(drafts[at].memory) for at in pending]
        await batch.look_up([drafts[at] for at in pending], keys)
        placed = [await batch.place(drafts[at], key) for at, key in zip(pending, keys, strict=True)]
        refused = await store.write(list(batch.changed.values())) if batch.changed else set()
        for at, (memory_id, new, refusal) in zip(pending, placed, strict=True):
            results[at] = Added(batch.records[memory_id], new, batch.before.get(memory_id), refusal)
        pending = [at for at in pending if results[at].record.id in refused]
        taken |= refused
    if superseded := [each.memory["id"] for each in drafts if each.exported and "superseded_by" in each.memory]:
        await break_cycles(store, superseded)
    return [results[at] for at in range(len(drafts))]


class _Batch:
    """What the store holds that bears on some drafts, and the records to write for them."""

    def __init__(self, store: Store, taken: set[str], salt: str) -> None:
        self.records: dict[str, Record] = {}
        self.changed: dict[str, Record] = {}
        self.before: dict[str, Record] = {}
        self._store, self._taken, self._salt = store, taken, salt
        self._now = times.now()
        self._by_key: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        self._by_date: defaultdict[tuple[str, int], dict[str, Record]] = defaultdict(dict)
        self._positions: Counter[Thread] = Counter()

    async def look_up(self, drafts: Sequence[Draft], keys: Sequence[str]) -> None:
        ids, wanted = list[str](), list(filter(None, keys))
        for draft, key in zip(drafts, keys, strict=True):
            memory_id = draft.memory.get("id") or self._id_for(key, draft.memory, 0)
            if draft.import_label or not key:
                ids += memory_id, marker_id(memory_id)
            else:
                # By key, since that asks only the backend which holds the scope.
                wanted.append(purge_key(marker_id(memory_id)))
        memories = [draft.memory for draft in drafts]
        await self._read({memory["scope"] for memory in memories}, ids, wanted)
        if threads := {(m["scope"], m["thread"]) for m in memories if "thread" in m and "position" not in m}:
            self._positions = await next_positions(self._store, threads)

    async def place(self, draft: Draft, key: str) -> tuple[str, bool, str | None]:
        """The id of the record that stands for the draft, whether that is new, and any refusal."""
        memory = draft.memory.copy()
        if stored := self.records.get(memory["id"]) if "id" in memory else self._stored_as(key, draft):
            try:
                self._combine(stored, draft, key)
            except InvalidInput as error:
                if not draft.import_label:
                    raise
                return stored.id, False, str(error)
            return stored.id, False, None
        if "id" not in memory:
            memory["id"] = await self._free_id(key, draft)
        if "created_at" not in memory:
            # One microsecond apart, so that a batch keeps its order.
            memory["created_at"] = times.to_text(self._now + len(self.changed))
        elif not draft.exported and (now := times.to_text(self._now)) != memory["created_at"]:
            memory["saved_at"] = now
        if "thread" in memory and "position" not in memory:
            memory["position"] = self._next_position(memory)
        if marker := self.records.get(marker_id(memory["id"])):
            if not (left := _surviving_import(unpack(marker), memory)):
                return marker.id, False, None
            memory = left
        self._change(memory, draft.vectors, draft.import_label)
        return memory["id"], True, None

    def _combine(self, stored: Record, draft: Draft, key: str) -> None:
        old, offered = unpack(stored), draft.memory
        if draft.exported:
            new = repeats.with_copy(old, offered)
        elif "id" in offered:
            new = repeats.following_source(old, offered)
        elif stored.key != key or (draft.import_label and "key" in offered and repeats.edited_cells(old)):
            return
        elif "key" in offered:
            new = within_limits(old, repeats.saved_again(old, offered))
            if "thread" in new and new["thread"] != old.get("thread"):
                new["position"] = self._next_position(new)
        elif stored.live_until > self._now:
            # Saved on purpose, it no longer belongs to the import that brought it.
            confirm = not draft.import_label and labels.SOURCES in stored.labels and '"repeat"' not in stored.body
            new = within_limits(old, repeats.repeated(old, offered, imported=bool(draft.import_label), confirm=confirm))
        else:
            return
        if new is not old:
            vectors = stored.vectors if new["content"] == old["content"] else None
            vectors = vectors or (draft.vectors if new["content"] == offered["content"] else None)
            self._change(
                new, vectors, draft.import_label if draft.import_label and draft.import_label in stored.labels else None
            )

    def _stored_as(self, key: str, draft: Draft) -> Record | None:
        memory = draft.memory
        same = self._by_key.get(key, {})
        if same and "created_at" in memory and "key" not in memory:
            same = self._by_date.get((key, times.to_micros(memory["created_at"])), {})
        if same and "key" in memory:
            return max(same.values(), key=lambda record: (record.live_until > self._now, record.created_at))
        if same and is_live(memory):
            if live := [record for record in same.values() if record.live_until > self._now]:
                return max(live, key=lambda record: record.created_at)
        elif same:
            # It would never be live, so it repeats only a memory that ended in the same way.
            ends = ("expires_at", *ENDINGS[1:])
            alike = (record for record in same.values() if all(unpack(record).get(e) == memory.get(e) for e in ends))
            if ended := next(alike, None):
                return ended
        if not draft.import_label:
            return None
        # An import also repeats a forgotten memory, found by its key, and an edited one, found by its id.
        return next(iter(same.values()), None) or self.records.get(self._id_for(key, memory, 0))

    async def _free_id(self, key: str, draft: Draft) -> str:
        """An id that is not in use. A save also skips purged ids; an import does not, so that the purge holds."""
        for attempt in count():
            memory_id = self._id_for(key, draft.memory, attempt)
            # Each read covers twice as many attempts as the one before.
            if attempt.bit_count() == 1:
                ahead = [self._id_for(key, draft.memory, each) for each in range(attempt, 2 * attempt)]
                markers = [purge_key(marker_id(each)) for each in ahead]
                # An edited memory keeps its id under another key, which only a refused write reveals.
                await self._read([draft.memory["scope"]], ahead if self._taken else [], markers)
            purged = marker_id(memory_id) in self.records and not draft.import_label
            if not (purged or memory_id in self.records or memory_id in self._taken):
                break
        return memory_id

    def _next_position(self, memory: Memory) -> int:
        thread = memory["scope"], memory["thread"]
        self._positions[thread] += 1
        return self._positions[thread] - 1

    async def _read(self, scopes: Collection[str], ids: Sequence[str], keys: Sequence[str]) -> None:
        for record in await self._store.read_for(scopes, ids=ids, keys=keys):
            self._know(record)

    def _change(self, memory: Memory, vectors: Vectors | None, import_label: str | None) -> None:
        known = self.records.get(memory["id"])
        if known and known.id not in self.changed:
            self.before[known.id] = known
        record = pack(memory, known.revision + (known.id not in self.changed) if known else 1, vectors)
        if import_label and import_label not in record.labels:
            record = record._replace(labels=f"{record.labels} {import_label}")
        self.changed[record.id] = record
        self._know(record)

    def _know(self, record: Record) -> None:
        self.records[record.id] = self._by_key[record.key][record.id] = record
        self._by_date[record.key, record.created_at][record.id] = record

    def _id_for(self, key: str, memory: Memory, attempt: int) -> str:
        return labels.digest(key if "key" in memory else self._salt + key + memory.get("created_at", ""), str(attempt))


def _surviving_import(marker: Memory, memory: Memory) -> Memory | None:
    """What an import may bring back of a purged memory."""
    if marker["purged"]["reason"] == "undo":
        # Importing again is a change that the undo did not see, so the marker yields to it everywhere.
        return history.revise(memory, {}, "import", always=True)
    return merge.survivor(memory, marker)
