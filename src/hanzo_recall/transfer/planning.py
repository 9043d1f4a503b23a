"""Which reader takes which file. Whatever refuses an import does so here, before any write."""

import re

from hanzo_recall.errors import InvalidInput, MissingDependency, RecallError
from hanzo_recall.plugins import catalog, installing
from hanzo_recall.transfer.readers.native import LINES
from hanzo_recall.transfer.reading import GROUP, UNREADABLE, Reader, explain
from hanzo_recall.transfer.report import Report
from hanzo_recall.transfer.sources import Source

Work = list[tuple[Source, Reader]]

# OpenAI's privacy portal sends this folder, beside invoices and account details.
_PORTAL = re.compile(r"(.*/)User Online Activity/")
_CONVERSATIONS = re.compile(
    r"(?:/conversations(?:-\d+\.json|(?:-\d+|__[^/]*)\.zip)|\.zip/(?:.*/)?conversations\.json)$"
)
_PART_OF_EXPORT = re.compile(r"/(?:User Online Activity/|(?:message_feedback|shared_conversations)\.json$)")
_MANIFEST = re.compile(r"/manifest-[0-9a-f]{8}-[^/]*\.json$")
_CHATS = {"ChatGPT export", "Claude.ai conversations"}
_EMPTY_ARRAY_BYTES = 8


def plan(sources: list[Source], path: str, format: str | None, report: Report, *, may_be_empty: bool) -> Work:
    """Pair each file with its reader. `may_be_empty` is for a folder that held documents at an earlier import."""
    readers = _readers(report)
    if format and format not in readers:
        raise InvalidInput(f"format: {format[:60]!r} is not known. The valid ones are {', '.join(sorted(readers))}.")
    work = []
    for source in sources:
        try:
            if source.fault:
                _report_zip(source, report)
                continue
            reader = readers[format] if format else next((r for r in readers.values() if r.recognises(source)), None)
            if reader and reader.vet and not source.nested:
                reader.vet(source)
        except InvalidInput:
            raise
        except UNREADABLE as error:
            report.problem(source.name, "", explain(error))
            continue
        finally:
            source.release()
        if reader:
            work.append((source, reader))
        elif _CONVERSATIONS.search(source.name) and source.size > _EMPTY_ARRAY_BYTES:
            report.problem(source.name, "", "holds no conversations in a known format. Request a new export.")
        else:
            report.skipped.append(source.name)
    work = _with_installed_readers(_wanted(work, sources, report), report, may_be_empty=may_be_empty)
    if not report.failed and not _CHATS & {reader.title for _, reader in work}:
        _report_missing_chats(sources, path, report, alone=not work)
    if not (work or report.failed or may_be_empty):
        if report.ignored:
            raise InvalidInput(f"{path} holds nothing to import but files that git ignores. Add --no-gitignore.")
        invalid = " is not valid JSON, or" if path.lower().endswith(".json") else ""
        raise InvalidInput(
            f"{path}{invalid} holds nothing in a known format. If it is UTF-8 text in one, name that with --format:"
            f" {', '.join(sorted(readers))}."
        )
    return work


def _readers(report: Report) -> dict[str, Reader]:
    readers = {"jsonl": LINES}
    installing.refresh()
    for name, point in catalog.offered(GROUP).items():
        try:
            reader: object = catalog.load_point(point)
            if not isinstance(reader, Reader):
                raise InvalidInput(f"The reader {name} is not a Reader. Upgrade or remove its package.")
            readers[name] = reader
        except RecallError as error:
            report.notices.append(str(error))
    return dict(sorted(readers.items(), key=lambda item: item[1].general))


def _report_zip(source: Source, report: Report) -> None:
    """A zip that cannot be opened fails the import only if its name says that it holds the conversations."""
    if _CONVERSATIONS.search(source.name):
        report.problem(source.name, "", f"{source.fault} Download it again, or unpack it.")
    else:
        report.skipped.append(source.name)
        report.notices.append(f"{source.name} was left out: {source.fault}")


def _wanted(work: Work, sources: list[Source], report: Report) -> Work:
    """From a zip among other files, take only other programs' exports. The rest is often an old copy, or uploads."""
    portals = tuple({found[1] for source in sources if (found := _PORTAL.match(source.name))})
    wanted = [(s, reader) for s, reader in work if not (reader.general and (s.nested or s.name.startswith(portals)))]
    wanted = wanted if wanted or portals else work
    names = {source.name for source, _ in wanted}
    report.skipped += [source.name for source, _ in work if source.name not in names]
    for source, reader in wanted:
        if source.nested and reader.vet:
            reader.vet(source)
    return wanted


def _with_installed_readers(work: Work, report: Report, *, may_be_empty: bool) -> Work:
    for extra in {reader.extra for _, reader in work if reader.extra}:
        if installing.present(extra):
            continue
        waiting = [(source, reader) for source, reader in work if reader.extra == extra]
        work = [pair for pair in work if pair[1].extra != extra]
        titles = ", ".join(sorted({reader.title for _, reader in waiting}))
        files = waiting[0][0].name if len(waiting) == 1 else f"{len(waiting):,} files"
        message = f"Reading {files} ({titles}) needs the `{extra}` extra. {installing.hint(extra)} Then import again."
        if not (work or may_be_empty):
            raise MissingDependency(message)
        report.skipped += [source.name for source, _ in waiting]
        report.notices.append(message)
    return work


def _report_missing_chats(sources: list[Source], path: str, report: Report, *, alone: bool) -> None:
    if any(_MANIFEST.search(source.name) for source in sources):
        reason = "holds the manifest of a Claude.ai export, but not its conversations. Download the zips that it lists."
    elif any(_PART_OF_EXPORT.search(source.name) for source in sources):
        reason = "holds files of a ChatGPT export, but none of its conversations. Import the whole export."
    else:
        return
    if alone:
        report.problem(path, "", reason)
    else:
        report.notices.append(f"{path} {reason}")
