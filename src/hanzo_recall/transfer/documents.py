"""Keeping the stored parts of a document in step with its file."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from hanzo_recall.model import labels, limits, times
from hanzo_recall.model.history import events_of, revise
from hanzo_recall.model.memory import EDITABLE, Link, Memory, tidy
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.transfer.reading import Entry
from hanzo_recall.writing.editing import edit
from hanzo_recall.writing.repeats import edited_cells

_REPLACED = "replaced"
"""In `source`: it was an import that retired this part, so an import may bring it back."""


class _Part(NamedTuple):
    source: dict[str, str]
    thread: str | None
    position: int | None
    tags: list[str] | None
    metadata: dict[str, Any] | None
    links: Sequence[tuple[str, str]]


class Documents:
    """Hears of each part that a run reads. `settle` then deals with what the parts alone do not say."""

    def __init__(self, run: str, earlier_names: Mapping[str, Sequence[str]]) -> None:
        self._run, self._earlier_names = run, earlier_names
        self._now = times.to_text(times.now())
        self._parts: dict[str, _Part] = {}
        self._names: dict[str, str] = {}
        self._scopes: set[str] = set()
        self._whole: set[str] = set()
        self._files: set[str] = set()
        self._strays: set[str] = set()

    def saw(self, memory: Memory, entry: Entry) -> None:
        place = memory["source"], memory.get("thread"), memory.get("position")
        part = _Part(*place, memory.get("tags"), memory.get("metadata"), entry.links)
        self._parts.setdefault(memory["id"], part)
        self._scopes.add(memory["scope"])
        for name in entry.names:
            self._names.setdefault(name.casefold(), memory["id"])

    def found(self, stored: Record) -> None:
        """Hears of what was stored already. A part of a moved document still has the old path."""
        part = self._parts.get(stored.id)
        if part and labels.source("file", part.source["file"]) not in stored.labels:
            self._strays.add(stored.id)

    def finished(self, files: Collection[str], *, whole: bool) -> None:
        """A file that was not read whole loses none of its parts: they may be in what was unreadable."""
        self._files.update(files)
        if whole:
            self._whole.update(files)

    async def settle(
        self, store: Store, scope: str, folder: str | None, present: Collection[str]
    ) -> AsyncIterator[list[tuple[Memory, Memory]]]:
        """Retire, revive, move and link parts, and yield those that are older than the run, before and after.

        The documents that an earlier import found in `folder`, and that are not `present`, are retired too.
        """
        async for page in self._stored(store, scope, folder):
            stored = {record.id: unpack(record) for record in page}
            stale = [key for key, memory in stored.items() if self._settled(memory, present) is not memory]
            changed = await edit(store, stale, lambda memory: self._settled(memory, present))
            yield [(stored[new["id"]], new) for new in changed if not self._is_new(new)]

    async def _stored(self, store: Store, scope: str, folder: str | None) -> AsyncIterator[list[Record]]:
        scopes = {name for each in (scope, *self._scopes) for name in (each, *self._earlier_names.get(each, ()))}
        within = Filter().having(*map(labels.scope, scopes))
        groups = [[labels.source("file", file) for file in some] for some in batches(sorted(self._files))]
        groups += map(list, batches(await self._moved(store, within, folder)))
        for group in [*groups, *([[labels.source("folder", folder)]] if folder else [])]:
            async for page in pages(store, within.having(*group)):
                yield [record for record in page if record.id not in self._strays]
        for some in batches(sorted(self._strays)):
            yield await store.read(ids=some)

    async def _moved(self, store: Store, within: Filter, folder: str | None) -> list[str]:
        """The labels of the files and folders that are gone, and of whose parts this run found at least half."""
        kinds = ("file", "folder") if folder and self._whole == self._files else ("file",)
        found: Counter[tuple[str, str]] = Counter()
        for some in batches(sorted(key for key in self._strays if self._parts[key].source["file"] in self._whole)):
            sources = [unpack(record).get("source", {}) for record in await store.read(ids=some)]
            found.update((kind, source[kind]) for source in sources for kind in kinds if kind in source)
        gone = {labels.source(*at): count for at, count in found.items() if not os.path.exists(at[1])}  # noqa: PTH110
        totals: dict[str, int] = {}
        for some in batches(sorted(gone)):
            totals |= await store.tally(some, within._replace(live_at=times.now()))
        return [label for label, count in gone.items() if 2 * count >= totals.get(label, 0)]

    def _settled(self, memory: Memory, present: Collection[str]) -> Memory:
        if part := self._parts.get(memory["id"]):
            settled = self._following(memory, part)
            return memory if settled == memory else settled
        file = memory.get("source", {}).get("file", "")
        rewritten = "content" in edited_cells(memory)
        dropped = file in self._whole if file in self._files else file not in present
        if dropped and not rewritten and not memory.keys() & {"superseded_at", "forgotten_at"}:
            source = {**memory["source"], _REPLACED: self._run}
            return revise(
                memory, {"superseded_at": max(self._now, memory["created_at"]), "source": source}, "supersede"
            )
        return memory

    def _following(self, memory: Memory, part: _Part) -> Memory:
        source = dict(memory.get("source", {}))
        revived = source.pop(_REPLACED, None) and "superseded_at" in memory
        if source.get("file") != part.source["file"]:
            # While both files are there, a part that they share belongs to the first.
            if not revived and os.path.exists(source.get("file", "")):  # noqa: PTH110  It never raises.
                return memory
            source = {**part.source, "import": source.get("import", "")}
        links = self._links(memory, part)
        described = {"thread": part.thread, "tags": part.tags, "metadata": part.metadata, "links": links}
        if self._is_new(memory) and "events" not in memory:
            memory = tidy({**memory, **described, "source": source})
        else:
            # What a person has set, the file does not undo.
            edited = any(cell.partition(".")[0] in EDITABLE for cell in edited_cells(memory))
            changes = {} if edited or len(events_of(memory)) > limits.VERSIONS else described
            memory = revise(
                memory, {**changes, "source": source, **({"superseded_at": None} if revived else {})}, "import"
            )
        return tidy({**memory, "position": part.position}) if memory.get("thread") == part.thread else memory

    def _links(self, memory: Memory, part: _Part) -> list[Link]:
        targets = [(kind, self._names.get(name.casefold())) for kind, name in part.links]
        # A target that this run did not read may have been linked by an earlier one.
        unknown = {kind for kind, target in targets if not target}
        targets += ((link["type"], link["id"]) for link in memory.get("links", ()) if link["type"] in unknown)
        links = (Link(id=to, type=kind) for kind, to in dict.fromkeys(targets) if to and to != memory["id"])
        return sorted(links, key=lambda link: (link["type"], link["id"]))[: limits.LINKS]

    def _is_new(self, memory: Memory) -> bool:
        return memory.get("source", {}).get("import") == self._run
