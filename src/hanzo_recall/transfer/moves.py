"""Recognising a file or folder that was imported before under another path, and may have been edited since."""

import os
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable

from hanzo_recall.model import labels
from hanzo_recall.model.packing import unpack, words_of
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages


def is_gone(path: str) -> bool:
    return not os.path.exists(path)  # noqa: PTH110  Unlike Path.exists, it never raises.


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip("/") + "/")


async def edited_moves(
    store: Store, live: Filter, path: str, files: Collection[str], unchanged: Collection[str], earlier: Iterable[str]
) -> set[str]:
    """Those of the `earlier` paths that are gone, and of whose files at least half are now at `path`.

    A file counts if it has the same place under `path`, and shares over half of its words with its old self.
    `files` were just imported from `path`. Their `unchanged` parts, given by id, are still stored under the old path.
    """
    moved = set()
    for old in earlier:
        if not is_gone(old) or (path in files and old.rpartition("/")[2] != path.rpartition("/")[2]):
            continue
        now = {old + file.removeprefix(path): file for file in files if file == path or is_within(file, path)}
        if not any([await store.scan(live.having(*some), 1) for some in _file_labels(now)]):
            continue
        before, after = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        async for file, record in _parts(store, live, [[labels.source("file", old), labels.source("folder", old)]]):
            before[file].update(words := words_of(record.terms).split())
            if record.id in unchanged and file in now:
                after[now[file]].update(words)
        async for file, record in _parts(store, live, _file_labels(now[file] for file in before if file in now)):
            after[file].update(words_of(record.terms).split())
        pairs = ((words, after[now.get(file, "")]) for file, words in before.items())
        if 2 * sum(2 * len(one & other) > max(len(one), len(other)) for one, other in pairs) >= len(before):
            moved.add(old)
    return moved


def _file_labels(files: Iterable[str]) -> list[list[str]]:
    return [[labels.source("file", file) for file in some] for some in batches(sorted(files))]


async def _parts(store: Store, live: Filter, groups: Iterable[list[str]]) -> AsyncIterator[tuple[str, Record]]:
    """The parts that have one of these labels, each with its file."""
    for group in groups:
        async for page in pages(store, live.having(*group)):
            for record in page:
                yield unpack(record)["source"]["file"], record
