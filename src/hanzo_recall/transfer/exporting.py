"""Writing memories out: lossless JSON Lines, or Markdown to read."""

import re
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import BinaryIO, Literal

from hanzo_recall.atomic import replacing
from hanzo_recall.errors import InvalidInput
from hanzo_recall.export_format import VERSION, line_of
from hanzo_recall.model.fields import StrictScopes, StrictTags
from hanzo_recall.model.memory import is_live
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.service import MemoryService
from hanzo_recall.service.bulk import everything_in
from hanzo_recall.service.operation import check
from hanzo_recall.transfer import readable
from hanzo_recall.transfer.snapshot import snapshot
from hanzo_recall.transfer.sources import HEAD_BYTES, store_files

Format = Literal["jsonl", "markdown"]

_LINES_START = re.compile(rb'\{"format_version":(\d{1,9}),"id":')


def _filters(service: MemoryService, scope: StrictScopes | None = None, tags: StrictTags | None = None) -> None:
    """Declares the filters of an export, for `check`."""


async def export_lines(
    service: MemoryService,
    *,
    scope: str | Sequence[str] | None = None,
    tags: str | Sequence[str] | None = None,
    format: Format = "jsonl",
    progress: Progress | None = None,
) -> AsyncIterator[str]:
    """One piece of text for each memory, ending in a newline. Any error comes before the first piece.

    With no `scope` it covers every scope that the caller may see. A memory must have all the `tags`.
    """
    if format not in ("jsonl", "markdown"):
        raise InvalidInput("format: give jsonl or markdown.")
    filters = check(_filters, {"scope": scope, "tags": tags})
    where = everything_in(service.caller, filters["scope"] or ["*"], filters["tags"])
    store = await service.store()
    if format == "jsonl":
        async for memory in snapshot(store, where, progress=progress):
            yield line_of(memory)
        return
    previous = None
    async for memory in snapshot(store, where, readable.group, progress):
        if is_live(memory):
            yield readable.section(memory, previous)
            previous = memory


async def write_out(lines: AsyncIterator[str], stream: BinaryIO) -> int:
    """Write an export to a stream, and return how many memories it holds."""
    count = 0
    async for line in lines:
        stream.write(line.encode())
        count += 1
    stream.flush()
    return count


async def save(service: MemoryService, lines: AsyncIterator[str], file: Path, *, force: bool = False) -> int:
    """Write an export to a file. A new one is private, and an old one stays until this is whole.

    Without `force`, only an empty file or an earlier export is replaced.
    """
    if file.resolve() in store_files(service):
        raise InvalidInput(f"{file} is the store itself. Export to another file.")
    try:
        # A pipe or a device is written to, never replaced.
        with file.open("wb") if file.exists() and not file.is_file() else replacing(file) as stream:
            count = await write_out(lines, stream)
            # Checked last, so that a file which appeared during a long export is safe too.
            if not force and file.is_file() and not _is_export(file):
                raise InvalidInput(f"{file} exists, and is not an earlier export. Name another file, or add --force.")
            return count
    except OSError as error:
        raise InvalidInput(f"{file} cannot be written ({error.strerror}). Name a file in a writable folder.") from error


def _is_export(file: Path) -> bool:
    """An export of no memories is empty. One in a newer format may hold what this release would not write again."""
    with file.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    if version := _LINES_START.match(head):
        return int(version[1]) <= VERSION
    return not head or bool(readable.EXPORT_START.match(head))
