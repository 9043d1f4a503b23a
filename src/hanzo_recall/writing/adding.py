"""Adding memories, one or many, by the same rules."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import labels, limits, times
from hanzo_recall.model.memory import Memory, is_live, revise
from hanzo_recall.model.packing import key_of, pack, unpack
from hanzo_recall.model.record import Filter, Record, Vectors
from hanzo_recall.plugins.protocol import Store


class Draft(NamedTuple):
    """A checked memory that may lack `id`, `created_at` and `position`."""

    memory: Memory
    vectors: Vectors | None = None


class Added(NamedTuple):
    record: Record
    new: bool
    """False if the draft repeated a stored memory."""


async def add(store: Store, drafts: Sequence[Draft]) -> list[Added]:
    """Store drafts, and say for each what became of it.

    A draft with an id is that memory, and replaces the stored one only if it was changed later. Any other
    is a repeat if a live memory has its text, scope and thread, and its date if it gives one.

    Ids derive from those same things. So two processes that add one text at once want the same id, the
    store refuses the second, and its next round finds the repeat.
    """
    outcomes: dict[int, Added] = {}
    pending = list(range(len(drafts)))
    taken: set[str] = set()
    while pending:
        batch = _Batch(taken)
        keys = [key_of(drafts[at].memory) for at in pending]
        await batch.look_up(store, [drafts[at].memory for at in pending], keys)
        placed = [batch.place(drafts[at], key) for at, key in zip(pending, keys, strict=True)]
        refused = await store.write(list(batch.changed.values())) if batch.changed else set()
        for at, (memory_id, new) in zip(pending, placed, strict=True):
            outcomes[at] = Added(batch.records[memory_id], new)
        pending = [at for at in pending if outcomes[at].record.id in refused]
        taken |= refused
    return [outcomes[at] for at in range(len(drafts))]


class _Batch:
    """What the store holds that bears on some drafts, and the records to write for them."""

    def __init__(self, taken: set[str]) -> None:
        self.records: dict[str, Record] = {}
        self.changed: dict[str, Record] = {}
        self._taken = taken
        self._now = times.now()
        self._live: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._lengths: Counter[str] = Counter()

    async def look_up(self, store: Store, memories: Sequence[Memory], keys: Sequence[str]) -> None:
        ids = [memory["id"] for memory in memories if "id" in memory]
        keys = [key for key, memory in zip(keys, memories, strict=True) if "id" not in memory]
        for record in await store.read(ids=ids, keys=keys):
            self._know(record)
        threads = {(m["scope"], m["thread"]) for m in memories if "thread" in m and "position" not in m}
        if threads:
            where = Filter().having(*{labels.scope(scope) for scope, _ in threads})
            self._lengths.update(await store.tally([labels.thread(*each) for each in threads], where))

    def place(self, draft: Draft, key: str) -> tuple[str, bool]:
        memory = draft.memory.copy()
        if "id" in memory:
            if stored := self.records.get(memory["id"]):
                if _last_change(memory) > _last_change(old := unpack(stored)):
                    self._change({**old, **memory} if "created_at" not in memory else memory, draft.vectors)
                return stored.id, False
        elif twin := self._twin(key, memory):
            self._merge(self.records[twin], memory)
            return twin, False
        else:
            dated = key + memory.get("created_at", "")
            ids = (labels.digest(dated, str(attempt)) for attempt in count())
            memory["id"] = next(each for each in ids if each not in self.records and each not in self._taken)
        if "created_at" not in memory:
            # One microsecond apart, so that a batch keeps its order.
            memory["created_at"] = times.to_text(self._now + len(self.changed))
        if "thread" in memory and "position" not in memory:
            thread = labels.thread(memory["scope"], memory["thread"])
            memory["position"] = self._lengths[thread]
            self._lengths[thread] += 1
        self._change(memory, draft.vectors)
        return memory["id"], True

    def _twin(self, key: str, memory: Memory) -> str | None:
        live = self._live.get(key)
        if not is_live(memory):
            # It would never be live, so it repeats only a memory that ended in the same way.
            ends = ("expires_at", "superseded_at", "forgotten_at", *memory.keys() & {"created_at"})
            first = self.records.get(labels.digest(key + memory.get("created_at", ""), "0"))
            same = first and first.key == key and all(unpack(first).get(e) == memory.get(e) for e in ends)
            return first.id if first and same else None
        if not live:
            return None
        return live.get(times.to_micros(memory["created_at"])) if "created_at" in memory else live[max(live)]

    def _merge(self, stored: Record, repeat: Memory) -> None:
        """A repeat adds to the memory, and takes nothing from it, not even time to live."""
        memory = unpack(stored)
        links = memory.get("links", [])
        changes = {
            "tags": list(dict.fromkeys([*memory.get("tags", ()), *repeat.get("tags", ())])),
            "metadata": {**memory.get("metadata", {}), **repeat.get("metadata", {})},
            "links": links + [link for link in repeat.get("links", ()) if link not in links],
            "pinned": memory.get("pinned") or repeat.get("pinned"),
            "expires_at": max(ends) if all(ends := [m.get("expires_at", "") for m in (memory, repeat)]) else None,
        }
        merged = revise(memory, changes, times.to_text(self._now))
        if merged is not memory:
            check_size(merged)
            self._change(merged, stored.vectors)

    def _change(self, memory: Memory, vectors: Vectors | None) -> None:
        known = self.records.get(memory["id"])
        revision = known.revision + (known.id not in self.changed) if known else 1
        record = self.changed[memory["id"]] = pack(memory, revision, vectors)
        self._know(record)

    def _know(self, record: Record) -> None:
        self.records[record.id] = record
        if record.live_until > self._now:
            self._live[record.key][record.created_at] = record.id


def check_size(memory: Memory) -> None:
    """Refuse a memory that has grown past a limit, over many calls that were each within it."""
    sizes = {
        "earlier versions": (len(memory.get("history", ())), limits.VERSIONS),
        "tags": (len(memory.get("tags", ())), limits.TAGS),
        "links": (len(memory.get("links", ())), limits.LINKS),
    }
    for name, (size, limit) in sizes.items():
        if size > limit:
            raise InvalidInput(
                f"Memory {memory['id']} would have over {limit:,} {name}. Save a new memory that supersedes it."
            )


def _last_change(memory: Memory) -> str:
    return max(memory.get("updated_at", ""), memory.get("superseded_at", ""), memory.get("forgotten_at", ""))
