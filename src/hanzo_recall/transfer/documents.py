"""Keeping the stored parts of a document in step with its file."""

import unicodedata
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from hanzo_recall.model import labels, limits, times
from hanzo_recall.model.history import events_of, revise
from hanzo_recall.model.memory import EDITABLE, Link, Memory, without_unset
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.transfer.moves import edited_moves, is_gone, is_within
from hanzo_recall.transfer.reading import Entry
from hanzo_recall.writing.editing import edit
from hanzo_recall.writing.repeats import edited_cells

_REPLACED = "replaced"
"""In `source`: it was an import that superseded this part, so an import may bring it back."""


class _Part(NamedTuple):
    source: dict[str, str]
    thread: str | None
    position: int | None
    tags: list[str] | None
    metadata: dict[str, Any] | None
    links: Sequence[tuple[str, str]]
    content_hash: int


class Documents:
    """Collects the parts that an import reads. `settle` then handles deleted parts, moved files and links."""

    def __init__(self, run: str, earlier_names: Mapping[str, Sequence[str]], path: str, folder: str | None) -> None:
        """`path` is what is being imported. `folder` is the same, if it is a folder or zip that was listed in full."""
        self._run, self._earlier_names, self._path, self._folder = run, earlier_names, path, folder
        self._now = times.to_text(times.now())
        self._parts: dict[str, _Part] = {}
        self._new_contents: dict[str, str] = {}
        # The id that a link leads to, by a file's name and by a title or alias.
        self._file_names: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._moved_folders: set[str] = set()
        self._scopes: set[str] = set()
        self._read_whole: set[str] = set()
        self._files: set[str] = set()
        self._under_other_path: set[str] = set()
        """The ids of the parts that were read here, but are stored under another file's path."""

    def add_part(self, memory: Memory, entry: Entry) -> None:
        place = memory["source"], memory.get("thread"), memory.get("position")
        part = _Part(*place, memory.get("tags"), memory.get("metadata"), entry.links, hash(memory["content"]))
        self._parts.setdefault(memory["id"], part)
        self._scopes.add(memory["scope"])
        for number, name in enumerate(entry.names):
            (self._names if number else self._file_names).setdefault(_folded(name), memory["id"])

    def compare_stored(self, stored: Record, offered: Memory) -> None:
        """Call it for a part that the store had already.

        A part of a moved document still has the old path. One whose properties or page changed has the old content.
        """
        part = self._parts.get(stored.id)
        if part and part.content_hash == hash(offered["content"]) and unpack(stored)["content"] != offered["content"]:
            self._new_contents[stored.id] = offered["content"]
        if part and labels.source("file", part.source["file"]) not in stored.labels:
            self._under_other_path.add(stored.id)

    def end_file(self, files: Collection[str], *, whole: bool) -> None:
        """A file that was not read whole loses none of its parts: they may be in what was unreadable."""
        self._files.update(files)
        if whole:
            self._read_whole.update(files)

    async def settle(
        self, store: Store, scope: str, present: Collection[str], earlier: Collection[str]
    ) -> AsyncIterator[list[tuple[Memory, Memory]]]:
        """Supersede, restore, move and link parts. Yields each that an earlier import added, before and after.

        The documents that an earlier import found in the folder, and that are not `present`, are superseded too.
        `earlier` holds the paths of earlier imports.
        """
        async for page in self._stored(store, scope, earlier):
            stored = {record.id: unpack(record) for record in page}
            stale = [key for key, memory in stored.items() if self._settled(memory, present) is not memory]
            changed = await edit(store, stale, lambda memory: self._settled(memory, present))
            yield [(stored[new["id"]], new) for new in changed if not self._is_new(new)]

    async def _stored(self, store: Store, scope: str, earlier: Collection[str]) -> AsyncIterator[list[Record]]:
        """Pages of the stored parts that this import may bear on."""
        scopes = {name for each in (scope, *self._scopes) for name in (each, *self._earlier_names.get(each, ()))}
        within = Filter().having(*map(labels.scope, scopes))
        groups = [[labels.source("file", file) for file in some] for some in batches(sorted(self._files))]
        moved = await self._moved(store, within._replace(live_at=times.now()), earlier)
        self._moved_folders = {path for kind, path in moved if kind == "folder"}
        groups += map(list, batches([labels.source(*place) for place in moved]))
        groups += [[labels.source("folder", self._folder)]] if self._folder else []
        for group in groups:
            async for page in pages(store, within.having(*group)):
                yield [record for record in page if record.id not in self._under_other_path]
        # A file of this folder may have come in by itself, or with a folder above or below this one.
        for path in earlier if self._folder else ():
            if is_within(path, self._path) or is_within(self._path, path):
                group = [labels.source("file", path), labels.source("folder", path)]
                async for page in pages(store, within.having(*group)):
                    files = ((record, unpack(record)["source"]["file"]) for record in page)
                    yield [record for record, file in files if is_within(file, self._path) and is_gone(file)]
        for some in batches(sorted(self._under_other_path)):
            yield await store.read(ids=some)

    async def _moved(self, store: Store, live: Filter, earlier: Collection[str]) -> list[tuple[str, str]]:
        """The files and folders that have moved: they are gone, and this import found half of their parts or words."""
        kinds = ("file", "folder") if self._folder else ("file",)
        found: Counter[tuple[str, str]] = Counter()
        for some in batches(
            sorted(key for key in self._under_other_path if self._parts[key].source["file"] in self._read_whole)
        ):
            sources = [unpack(record).get("source", {}) for record in await store.read(ids=some)]
            found.update((kind, source[kind]) for source in sources for kind in kinds if kind in source)
        gone = {labels.source(*place): place for place in found if is_gone(place[1])}
        totals: dict[str, int] = {}
        for some in batches(sorted(gone)):
            totals |= await store.tally(some, live)
        moved = {place for label, place in gone.items() if 2 * found[place] >= totals.get(label, 0)}
        others = set(earlier) - {path for _, path in moved}
        edited = await edited_moves(store, live, self._path, self._read_whole, self._under_other_path, others)
        return [*moved, *((kinds[-1], old) for old in edited)]

    def _settled(self, memory: Memory, present: Collection[str]) -> Memory:
        """A stored part after this import: updated, superseded if its file now lacks it, or the same."""
        if part := self._parts.get(memory["id"]):
            settled = self._updated(memory, part)
            return memory if settled == memory else settled
        file = memory.get("source", {}).get("file", "")
        rewritten = "content" in edited_cells(memory)
        if (old := memory.get("source", {}).get("folder")) in self._moved_folders:
            file = self._path + file.removeprefix(old or "")
        dropped = file in self._read_whole if file in self._files else file not in present
        if dropped and not rewritten and not memory.keys() & {"superseded_at", "forgotten_at"}:
            source = {**memory["source"], _REPLACED: self._run}
            return revise(
                memory, {"superseded_at": max(self._now, memory["created_at"]), "source": source}, "supersede"
            )
        return memory

    def _updated(self, memory: Memory, part: _Part) -> Memory:
        source = dict(memory.get("source", {}))
        revived = source.pop(_REPLACED, None) and "superseded_at" in memory
        if source.get("file") != part.source["file"]:
            # While both files are there, a part that they share belongs to the first.
            if not revived and not is_gone(source.get("file", "")):
                return memory
            source = {**part.source, "import": source.get("import", "")}
        links = self._links(memory, part)
        described = {"thread": part.thread, "tags": part.tags, "metadata": part.metadata, "links": links}
        if content := self._new_contents.get(memory["id"]):
            described["content"] = content
        if self._is_new(memory) and "events" not in memory:
            memory = without_unset({**memory, **described, "source": source})
        else:
            # The file never overrides a person's edit.
            edited = any(cell.partition(".")[0] in EDITABLE for cell in edited_cells(memory))
            changes = {} if edited or len(events_of(memory)) > limits.VERSIONS else described
            memory = revise(
                memory, {**changes, "source": source, **({"superseded_at": None} if revived else {})}, "import"
            )
        return without_unset({**memory, "position": part.position}) if memory.get("thread") == part.thread else memory

    def _links(self, memory: Memory, part: _Part) -> list[Link]:
        targets = [(kind, self._target(name)) for kind, name in part.links]
        # A target that this run did not read may have been linked by an earlier one.
        unknown = {kind for kind, target in targets if not target}
        targets += ((link["type"], link["id"]) for link in memory.get("links", ()) if link["type"] in unknown)
        links = (Link(id=to, type=kind) for kind, to in dict.fromkeys(targets) if to and to != memory["id"])
        return sorted(links, key=lambda link: (link["type"], link["id"]))[: limits.LINKS]

    def _target(self, name: str) -> str | None:
        """A link may give a folder too. A file's name comes before another note's title or alias."""
        name, last = _folded(name), _folded(name.rpartition("/")[2])
        return (
            self._file_names.get(name) or self._names.get(name) or self._file_names.get(last) or self._names.get(last)
        )

    def _is_new(self, memory: Memory) -> bool:
        return memory.get("source", {}).get("import") == self._run


def _folded(name: str) -> str:
    """A Mac may store a file's name with its accents decomposed."""
    return unicodedata.normalize("NFC", name).casefold()
