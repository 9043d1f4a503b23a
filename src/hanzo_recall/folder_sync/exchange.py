"""One exchange: take in the files that changed, then write what changed in the store.

Afterwards this machine's files hold the present state of every memory that it shares. That is checked against the
folder each time, so a file that is lost, or replaced by an older or a clone's copy, is made up for.
"""

import asyncio
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from pydantic_core import from_json

from hanzo_recall.errors import InvalidInput, Unavailable
from hanzo_recall.export_format import VERSION, VERSION_FIELD, checked_export, checked_marker, line_of
from hanzo_recall.folder_sync import sharing
from hanzo_recall.folder_sync.folder import Folder, Listing, digest_of, id_on, is_conflicted_copy, is_newer
from hanzo_recall.folder_sync.ledger import CURRENT, STALE, WITHDRAWN, File, Ledger, Line
from hanzo_recall.model import history, merge, times
from hanzo_recall.model.credentials import holds_credential
from hanzo_recall.model.memory import Memory, is_live, kind_of, marked_id
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.model.record import Record
from hanzo_recall.model.scopes import Scopes
from hanzo_recall.notices import notice
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.plugins.state import get_entry
from hanzo_recall.writing.merging import merge_records
from hanzo_recall.writing.retiring import postpone_purge

NEWER = "is from a newer hanzo-recall, and was left as it is. Upgrade hanzo-recall."

_PAGE = 500
_FULL_BYTES = 2**20
"""A file is closed at this size, so that a purge has little to rewrite."""
_TAIL_BYTES = 12_000
"""New lines join a file only while it stays this small, since a carrier copies it whole."""
_MOST_BAD_LINES = 1_000
_MOST_SHORT_PAGES = 100
_MOST_CLOCK = 2**61
"""Half of what an export may hold, so that later edits still fit in one."""


class Exchange:
    def __init__(self, store: Store, folder: Folder, ledger: Ledger, scopes: Scopes, *, conversations: bool) -> None:
        self.received = self.sent = 0
        self.wrote = False
        self.outside: Counter[str] = Counter()
        """Others' lines that were left out, by scope."""
        self.purged: set[str] = set()
        """The ids whose markers were new to this machine's files."""
        self.files = ledger.files()
        self.cursor: str | None = None
        self._store, self._folder, self._ledger = store, folder, ledger
        self._scopes, self._conversations = scopes, conversations
        self._unchecked: set[str] = set()
        """Ids whose lines in this machine's files have yet to be compared with the store."""
        self._touched: set[str] = set()
        """This machine's files that may need compaction."""
        self._unwritten: dict[str, bytes] = {}

    async def run(self, listing: Listing, checkpoint_key: str, settings: str) -> None:
        """`settings` is a digest of all that decides what is shared.

        Each exchange leaves one new random checkpoint in the ledger and, under `checkpoint_key`, in the store.
        """
        checkpoint, self.cursor = self._ledger.progress()
        stored = await get_entry(self._store, checkpoint_key)
        # The checkpoints differ if the store or the ledger was replaced, or restored from a backup.
        if not (checkpoint and checkpoint == stored and checkpoint.startswith(settings)):
            self._ledger.reset()
            self.files, self.cursor = {}, None
        # This raises while a backend is down, whose memories would look absent below.
        await self._store.changes(self.cursor, 1)
        before, store_is_current = self.cursor, bool(self.files)
        changed = [name for name, stamp in listing.items() if name not in self.files or self.files[name].stamp != stamp]
        gone = self.files.keys() - listing.keys()
        for name in *gone, *changed:
            if self._folder.is_own(name):
                self._unchecked.update(line.id for line in self._ledger.current_lines(name))
        for name in changed:
            await self._take_in(name, listing[name], store_is_current=store_is_current)
        for name in gone:
            self._ledger.drop_file(name)
            del self.files[name]
        # A stale line that was written under other settings may hold what is not to be shared now.
        await self._send(STALE if stored and stored.startswith(settings) else WITHDRAWN)
        if changed or gone or self.cursor != before:
            checkpoint = f"{settings} {os.urandom(8).hex()}"
            await self._store.swap_state(checkpoint_key, stored, checkpoint)
            self._ledger.set_progress(checkpoint, self.cursor)

    async def _take_in(self, name: str, stamp: str, *, store_is_current: bool) -> None:
        """Merge and index one file. `store_is_current` says that the store has all that this writer ever wrote."""
        try:
            texts = await asyncio.to_thread(self._folder.read, name)
        except OSError as error:
            # With no stamp, it is tried again at each exchange.
            self._index(File(name, "", f"cannot be read ({error.strerror}).", own=False, kept=False), [], STALE)
            return
        if any(map(is_newer, texts)):
            self._index(File(name, stamp, NEWER, own=False, kept=False), [], STALE)
            return
        lines, problem = await self._merge_lines(texts)
        own = self._folder.is_own(name)
        self._index(File(name, stamp, problem, own, kept=own and not is_conflicted_copy(name)), lines, STALE)
        if own:
            self._unchecked.update(line.id for line in lines)
            # A damaged file may still be on its way here. Only one whose whole content the store has is repaired.
            if not problem or (store_is_current and self._folder.is_this_writers(name)):
                self._touched.add(name)

    async def _merge_lines(self, texts: Sequence[bytes]) -> tuple[list[Line], str | None]:
        """Merge the lines that are new. Returns the index entries of all, and what was wrong with any."""
        lines, problems = list[Line](), list[str]()
        numbered = ((number, text) for number, text in enumerate(texts, 1) if text.strip())
        while len(problems) < _MOST_BAD_LINES and (page := list(islice(numbered, _PAGE))):
            ids = [id_on(text) or "" for _, text in page]
            merged_before = {digest for _, digest, _ in self._ledger.lines_with(list(filter(None, ids)))}
            offered: dict[str, Memory] = {}
            for (number, text), line_id in zip(page, ids, strict=True):
                if (digest := digest_of(text)) not in merged_before:
                    try:
                        line_id = (memory := _parsed(text))["id"]
                        self._offer(memory, offered)
                    except InvalidInput as error:
                        problems.append(f"line {number}: {error}")
                        digest = 0
                lines.append(Line(line_id, digest, len(text) + 1))
            await self._merge(offered)
            await postpone_purge(self._store, offered.values(), self._scopes)
            await asyncio.sleep(0)
        more = f" {len(problems) - 1:,} more lines were left out." if problems[1:] else ""
        return lines, problems[0][:300] + more if problems else None

    def _offer(self, memory: Memory, offered: dict[str, Memory]) -> None:
        if memory["scope"] not in self._scopes:
            self.outside[memory["scope"]] += 1
        elif not _is_early_purge(memory):
            offered[memory["id"]] = merge.merge(offered.get(memory["id"], memory), memory)

    async def _merge(self, offered: dict[str, Memory]) -> None:
        if self._scopes.everything:
            self.received += await merge_records(self._store, list(map(pack, offered.values())))
            return
        markers = {memory_id: each for each in offered.values() if (memory_id := marked_id(each["id"]))}
        known = self._ledger.purges([*markers, *offered])
        merged = {memory_id: merge.merge(known.get(memory_id, each), each) for memory_id, each in markers.items()}
        # Each purge is acted on once, so that a restore here stands.
        new = {memory_id: marker for memory_id, marker in merged.items() if marker != known.get(memory_id)}
        for memory_id, marker in new.items():
            self._ledger.set_purge(memory_id, marker)
        self._unchecked.update(new)
        self.purged.update(new)
        memories = _unpurged([each for each in offered.values() if "purged" not in each], known | new)
        self.received += await sharing.take_in(self._store, memories, self._scopes)
        self.received += await sharing.forget_purged(self._store, new, self._scopes)

    async def _send(self, stale: int) -> None:
        """Write what changed in the store. `stale` is the state to give the lines that this puts out of date."""
        short_pages = 0
        # Under constant writes no page is ever empty. The next exchange goes on from the cursor.
        while short_pages < _MOST_SHORT_PAGES:
            records, erased, self.cursor = await self._store.changes(self.cursor, _PAGE)
            if not (ids := [*(record.id for record in records), *erased]):
                break
            await self._publish(ids, records, stale)
            if not self._scopes.everything:
                self._unchecked.update(await sharing.linking_to_moved_in(self._store, records, self._scopes))
            short_pages += len(ids) < _PAGE // 10
        for some in batches(sorted(self._unchecked)):
            await self._publish(some, await self._store.read(ids=some), stale)
        await self._flush()
        await self._compact()

    async def _publish(self, ids: Sequence[str], records: Sequence[Record], stale: int) -> None:
        """Bring the lines with these ids up to date. An id with no record is taken out of this machine's files."""
        self._unchecked.difference_update(ids)
        wanted = {memory["id"]: line_of(memory).encode()[:-1] for memory in await self._shared(ids, records)}
        digests = {line_id: digest_of(text) for line_id, text in wanted.items()}
        states = []
        for line_id, digest, name in self._ledger.lines_with(ids):
            if (file := self.files[name]).own:
                state = CURRENT if file.kept and digests.get(line_id) == digest else stale
                states.append((state if line_id in digests else WITHDRAWN, line_id, digest, name))
                if state == CURRENT:
                    wanted.pop(line_id, None)
                elif not file.problem or line_id not in digests:
                    self._touched.add(name)
        self._ledger.set_states(states)
        for line_id in ids:
            self._unwritten.pop(line_id, None)
        self._unwritten |= wanted
        if sum(map(len, self._unwritten.values())) > _FULL_BYTES:
            await self._flush()
        await asyncio.sleep(0)

    async def _shared(self, ids: Sequence[str], records: Sequence[Record]) -> list[Memory]:
        found = [unpack(record) for record in records if self._scopes.cover(record.labels.split())]
        markers = [each for each in found if "purged" in each]
        memories = [m for m in found if "purged" not in m and (self._conversations or kind_of(m) != "conversation")]
        if not self._scopes.everything:
            unpurged = _unpurged(memories, self._ledger.purges(ids))
            for memory_id in sorted({m["id"] for m in memories if is_live(m)} - {m["id"] for m in unpurged}):
                notice(
                    f"{memory_id} is not shared, as a teammate purged that id. To share it, purge it and save it again."
                )
            memories = await sharing.outgoing(self._store, unpurged, self._scopes)
        held = {memory["id"] for memory in memories if holds_credential(history.stored_values(memory))}
        self._ledger.set_held(ids, list(held))
        return markers + [memory for memory in memories if memory["id"] not in held]

    async def _flush(self) -> None:
        new, self._unwritten = self._unwritten, {}
        if not new:
            return
        self.sent += len(new)
        self.purged.update(filter(None, map(marked_id, new)))
        room = max(_TAIL_BYTES - sum(len(text) + 1 for text in new.values()), 0)
        usable = (file for file in self.files.values() if file.own and not file.problem and file.size <= room)
        fitting = [file for file in usable if self._folder.is_this_writers(file.name)]
        name = max(fitting, key=lambda file: file.size).name if fitting else self._folder.unused_name(self.files)
        await self._write(name, {**await self._current(name), **new})

    async def _compact(self) -> None:
        """Delete conflicted copies, and rewrite the files that are damaged, mostly stale or hold a withdrawn line.

        An emptied file is used again, and never deleted: a carrier that only copies would bring it back.
        """
        for name in sorted(self._touched):
            sizes = self._ledger.sizes(name)
            if not self.files[name].kept:
                (self._folder.path / name).unlink(missing_ok=True)
                self._ledger.drop_file(name)
                del self.files[name]
            elif self.files[name].problem or WITHDRAWN in sizes or sizes.get(STALE, 0) > sizes.get(CURRENT, 0):
                await self._write(name, await self._current(name))

    async def _current(self, name: str) -> dict[str, bytes]:
        if name not in self.files:
            return {}
        ids = {line.digest: line.id for line in self._ledger.current_lines(name)}
        texts = await asyncio.to_thread(self._folder.read, name)
        if self._folder.stamp(name) != self.files[name].stamp:
            raise Unavailable(f"{self._folder.path / name} changed during the exchange. Nothing is lost: sync again.")
        return {ids[digest]: text for text in texts if (digest := digest_of(text)) in ids}

    async def _write(self, name: str, texts: dict[str, bytes]) -> None:
        stamp = await asyncio.to_thread(self._folder.write, name, texts.values())
        lines = (Line(line_id, digest_of(text), len(text) + 1) for line_id, text in texts.items())
        self._index(File(name, stamp), lines, CURRENT)
        self.wrote = True

    def _index(self, file: File, lines: Iterable[Line], state: int) -> None:
        self._ledger.set_file(file, lines, state)
        self.files[file.name] = file


def _parsed(text: bytes) -> Memory:
    try:
        fields: Any = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInput("is not whole JSON. If the file is being copied, a later exchange reads it.") from error
    try:
        if fields[VERSION_FIELD] != VERSION or not all(fields[name] for name in ("id", "scope", "created_at")):
            raise ValueError
        if any(max(event["clock"], event.get("version", 0)) > _MOST_CLOCK for event in fields.get("events") or ()):
            raise ValueError
        return checked_marker(fields) if "purged" in fields else checked_export(fields)
    except InvalidInput:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InvalidInput("is not a line that a sync writes. To bring in other files, use import.") from error


def _is_early_purge(memory: Memory) -> bool:
    """A 30-day purge by a machine whose clock is ahead. Here the memory keeps its days, and is purged after them."""
    overdue = "purged" in memory and memory["purged"]["reason"] == "overdue"
    return overdue and times.to_micros(memory["created_at"]) > times.now() + times.DAY


def _unpurged(memories: Sequence[Memory], markers: dict[str, Memory]) -> list[Memory]:
    return [each for each in memories if each["id"] not in markers or merge.survivor(each, markers[each["id"]])]
