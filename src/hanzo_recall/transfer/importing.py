"""Importing a file, a folder or a zip, and undoing it."""

import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, cast

from hanzo_recall.errors import InvalidInput, MissingDependency, NotFound
from hanzo_recall.export_format import checked_ids, checked_scope
from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import Memory, marked_id
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.project import earlier_names, find_project
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.model.scopes import Scopes
from hanzo_recall.notices import gathering
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.service import MemoryService
from hanzo_recall.transfer import journal
from hanzo_recall.transfer.client_folders import scope_of_file
from hanzo_recall.transfer.documents import Documents
from hanzo_recall.transfer.drafting import Drafter, Options, is_exported
from hanzo_recall.transfer.planning import Work, plan
from hanzo_recall.transfer.reading import MALFORMED, UNREADABLE, Entries, Entry, Problem, Reader, explain
from hanzo_recall.transfer.renames import first_scopes, id_scopes, imported_before, with_stored_dates
from hanzo_recall.transfer.report import Report
from hanzo_recall.transfer.sources import Listing, Source, full_name, store_files
from hanzo_recall.transfer.transcripts.known import as_first_saved, is_captured
from hanzo_recall.writing.adding import Added, Draft, add
from hanzo_recall.writing.editing import existing
from hanzo_recall.writing.moving import move
from hanzo_recall.writing.retiring import supersede

_EMBEDDED_AT_ONCE = 10_000
_BATCH = 5_000
_BATCH_CHARS = 2_000_000


async def import_path(
    service: MemoryService,
    path: str | Path,
    *,
    scope: str | None = None,
    user: str | None = None,
    format: str | None = None,
    redact: bool | None = None,
    gitignore: bool = True,
    dry_run: bool = False,
    name: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Import what is at `path`, and report on it. `progress` counts bytes.

    `format` names the reader, for a file that is not recognised. `name` is recorded in place of a file's path.
    `redact` overrides the config. With `gitignore`, the files in a folder that git ignores are left out.
    """
    redact = service.config.redact if redact is None else redact
    options = Options(None if scope is None else checked_scope(scope), user, redact, dry_run)
    path, report = Path(path).expanduser(), Report()
    store = await service.store()
    listing = Listing(store_files(service), lambda e: report.problem(e.filename, "", explain(e)), gitignore=gitignore)
    with ExitStack() as stack:
        try:
            sources, report.ignored = listing.sources(path, stack), listing.ignored
        except (OSError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise InvalidInput(f"{path}: {explain(error)} Name a readable file, folder or zip.") from error
        if name:
            sources[0].name = name
        imported = name or full_name(path)
        # Only a folder that was listed in full can say that a document is gone.
        folder = imported if [source.name for source in sources] != [imported] and not report.failed else None
        known = bool(folder and await store.scan(Filter().having(labels.source("folder", folder)), 1))
        work = plan(sources, imported, format, report, may_be_empty=known)
        run = _Run(service, cast(Store, _DryRunStore(store)) if dry_run else store, options, imported, folder, report)
        await run.read(work, {source.name for source in sources}, progress)
    return report.reply(service.caller, dry_run=dry_run)


async def embed_imported(service: MemoryService, added: int, progress: Progress | None = None) -> list[str]:
    """Make a small import searchable by meaning now, and leave a large one to the server. Returns notices."""
    with gathering() as notices:
        if 0 < added <= _EMBEDDED_AT_ONCE:
            await service.meaning.catch_up(progress)
        elif added and (await service.meaning.status())["state"] != "off":
            notices.append(
                "Search by keyword covers these now, and search by meaning once a server has run for a while."
            )
    return notices


async def list_imports(service: MemoryService) -> list[journal.Run]:
    """The imports that can be undone, newest first."""
    return await journal.runs(await service.store())


async def undo_import(service: MemoryService, which: str | None = None) -> dict[str, Any]:
    """Undo the import with this id, or every import of this path, or else the last one."""
    store, runs = await service.store(), await list_imports(service)
    path = full_name(Path(which).expanduser()) if which else None
    chosen = [run for run in runs if run["id"] == which or run["path"] == path] if which else runs[:1]
    if not chosen:
        raise journal.not_found(which)
    counts: Counter[str] = Counter()
    for run in chosen:
        counts.update(await journal.undo(store, run))
    return {"undone": [run["id"] for run in chosen], "path": chosen[0]["path"], **counts}


class _Run:
    def __init__(
        self, service: MemoryService, store: Store, options: Options, path: str, folder: str | None, report: Report
    ) -> None:
        self._caller, self._store, self._options = service.caller, store, options
        self._path, self._folder, self._report = path, folder, report
        self._no_capture = Scopes(service.config.no_capture)
        self._inherited = cache(_inherited_scopes)
        self._journal = journal.Journal(store, path)
        self._earlier_names = earlier_names()
        self._documents = Documents(self._journal.id, self._earlier_names, path, folder)
        self._batch: list[Draft] = []
        self._batch_places: list[tuple[str, str]] = []
        """For each draft, its file and its place in that."""
        self._batch_chars = 0
        self._entry_counts: Counter[str] = Counter()
        """By the title of the reader."""
        self._dry_run_ids: set[str] = set()
        self._imported_before: set[str] = set()
        self._first_scopes: dict[str, str] = {}

    async def read(self, work: Work, present: set[str], progress: Progress | None) -> None:
        done, total = 0, sum(source.size for source, _ in work)
        show_progress = progress or (lambda *_: None)
        self._imported_before = await imported_before(self._store, [source.name for source, _ in work])
        self._first_scopes = await first_scopes(self._store, self._earlier_names)
        await self._journal.begin()
        for source, reader in work:
            await self._read_file(source, reader, lambda part: show_progress(done + part, total))
            source.release()
            show_progress(done := done + source.size, total)
        await self._flush()
        scope = self._caller.writing(self._options.scope or scope_of_file(f"{self._path}/-"))
        earlier = {run["path"] for run in await journal.runs(self._store)} - {self._path}
        async for changes in self._documents.settle(self._store, scope, present, earlier):
            await self._record_changes(changes)
        self._report_nothing_found(work)
        if await self._journal.end(self._report.added) and not self._options.dry_run:
            self._report.id = self._journal.id

    def _report_nothing_found(self, work: Work) -> None:
        report = self._report
        for title, reader in {
            reader.title: reader for _, reader in work if not self._entry_counts[reader.title]
        }.items():
            if not (reader.general or reader.document or self._entry_counts or report.failed):
                report.problem(self._path, "", f"holds nothing to import, though it was read as {title}.")
            elif not reader.general or not (self._entry_counts or report.replaced):
                report.notices.append(f"Nothing to import was found in what was read as {title}.")
        if not (work or report.replaced or report.failed):
            report.notices.append(f"{self._path} holds nothing to import.")

    async def _read_file(self, source: Source, reader: Reader, show_progress: Callable[[int], None]) -> None:
        report, failed = self._report, self._report.failed
        origin = {"file": source.name, "import": self._journal.id}
        origin |= {"folder": self._folder} if reader.document and self._folder else {}
        drafter = Drafter(source, reader, self._caller, self._options, origin)
        if source.name in self._imported_before:
            drafter.id_scopes = await id_scopes(self._store, source.name, self._earlier_names)
        elif reader.document:
            drafter.id_scopes = self._first_scopes
        report.formats[reader.title] += 1
        documents = {source.name}
        for entry in _entries(source, reader):
            self._entry_counts[reader.title] += 1
            if isinstance(entry, Problem):
                report.problem(source.name, *entry)
                continue
            if self._is_left_out(entry):
                continue
            try:
                if replaced := entry.fields.get("supersedes"):
                    replaced = await existing(self._store, checked_ids(replaced))
                memories = list(drafter.memories(entry))
            except (*MALFORMED, NotFound) as error:
                report.problem(source.name, entry.place, explain(error))
                continue
            for memory in memories:
                if reader.document:
                    self._documents.add_part(memory, entry)
                    documents.add(memory["source"]["file"])
                self._batch.append(Draft(memory, import_label=self._journal.label, exported=is_exported(entry)))
                self._batch_places.append((source.name, entry.place))
                self._batch_chars += len(memory["content"])
            if replaced:
                await self._supersede(replaced, (await self._flush())[-1])
            elif len(self._batch) >= _BATCH or self._batch_chars >= _BATCH_CHARS:
                await self._flush()
                show_progress(source.done)
        report.redacted += drafter.redacted
        report.notices += (f"{source.name} {notice}" for notice in source.notices)
        if reader.document:
            self._documents.end_file(documents, whole=report.failed == failed)

    def _is_left_out(self, entry: Entry) -> bool:
        """Whether it is a turn in a project that the user keeps out of capture."""
        if not (self._no_capture.patterns and entry.chat and is_captured(entry.fields)):
            return False
        scope = entry.fields["scope"]
        names = [scope, *self._earlier_names.get(scope, ()), *self._inherited(entry.folder)]
        text = f"The turns in {scope} were left out, as `no_capture` says."
        if (left_out := any(name in self._no_capture for name in names)) and text not in self._report.notices:
            self._report.notices.append(text)
        return left_out

    async def _flush(self) -> list[Added]:
        batch, places, report = self._batch, self._batch_places, self._report
        self._batch, self._batch_places, self._batch_chars = [], [], 0
        changes: dict[str, tuple[Record, Record]] = {}
        moved = await self._move_stored_copies(batch) if self._options.scope else set()
        batch = await as_first_saved(self._store, batch, self._earlier_names)
        batch = await with_stored_dates(self._store, batch, self._caller.salt)
        outcomes = await add(self._store, batch, self._caller.salt)
        for draft, place, added in zip(batch, places, outcomes, strict=True):
            if added.refusal:
                report.problem(*place, added.refusal)
            elif marked_id(added.record.id):
                report.purged += 1
            elif added.new and added.record.id not in self._dry_run_ids:
                report.count(draft.memory["scope"], added.record)
                if self._options.dry_run:
                    self._dry_run_ids.add(added.record.id)
            elif added.record.id in moved:
                await self._journal.record([(unpack(added.before), unpack(added.record))] if added.before else [])
            elif added.before and draft.import_label and draft.import_label not in added.before.labels:
                changes[added.record.id] = added.before, added.record
            else:
                report.unchanged += 1
                self._documents.compare_stored(added.record, draft.memory)
        await self._record_changes([(unpack(old), unpack(new)) for old, new in changes.values()])
        return outcomes

    async def _move_stored_copies(self, batch: list[Draft]) -> set[str]:
        """Move the exported memories that the store holds in another scope to the one that was asked for."""
        scope = self._caller.writing(self._options.scope)
        copies = sorted((draft.memory for draft in batch if draft.exported), key=lambda copy: copy.get("position", 0))
        ids = list(dict.fromkeys(copy["id"] for copy in copies))
        stored = map(unpack, await self._store.read(ids=ids) if ids else ())
        elsewhere = {memory["id"]: memory for memory in stored if memory["scope"] != scope}
        with gathering() as notices:
            moved = await move(self._store, [each for each in ids if each in elsewhere], scope, self._caller.name)
        await self._journal.record([(elsewhere.pop(memory["id"]), memory) for memory in moved])
        self._report.moved += len(moved)
        self._report.notices += notices
        # The rest could not move, and merging their copies must not move them either.
        batch[:] = [draft._replace(memory=elsewhere.get(draft.memory.get("id", ""), draft.memory)) for draft in batch]
        return {memory["id"] for memory in moved}

    async def _supersede(self, replaced: Sequence[Record], added: Added) -> None:
        # An earlier import did this already, and what was restored since stays.
        if added.refusal or marked_id(added.record.id) or (not added.new and "source" in unpack(added.record)):
            return
        moment = times.to_text(added.record.created_at if added.new else times.now())
        ids = [record.id for record in replaced]
        await self._record_changes(await supersede(self._store, ids, added.record.id, moment, self._caller.name))

    async def _record_changes(self, changes: Sequence[tuple[Memory, Memory]]) -> None:
        await self._journal.record(changes)
        for old, new in changes:
            self._report.changed(old, new)


def _inherited_scopes(folder: str) -> list[str]:
    """As in the hooks, a submodule is left out along with its parent."""
    return find_project(Path(folder)).inherited if Path(folder).is_absolute() else []


def _entries(source: Source, reader: Reader) -> Entries:
    """An error ends the reading of this file, but not the import."""
    try:
        yield from reader.read(source)
    except (*UNREADABLE, MissingDependency) as error:
        yield Problem("", explain(error))


class _DryRunStore:
    """A store that reads as the real one, and drops every write."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    async def write(self, records: Sequence[Record]) -> set[str]:
        return set()

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        return True
