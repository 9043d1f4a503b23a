"""CSV, as programs and spreadsheets write it. A row is a memory."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.readers.numbers import Numbers
from hanzo_recall.transfer.readers.streaming import RECORD_BYTES
from hanzo_recall.transfer.readers.values import metadata_of, name_of, tags_of, written_time
from hanzo_recall.transfer.reading import Entries, Entry, Problem, Reader, each
from hanzo_recall.transfer.sources import Source

# The headings that stand for each field, best first, in lower case with only their letters.
_HEADINGS = {
    "content": ("content", "memory", "text", "note", "notes", "fact", "body", "message"),
    "tags": ("tags", "tag", "labels"),
    "scope": ("scope",),
    "thread": ("thread",),
    "created_at": ("createdat", "created", "date", "timestamp"),
    "expires_at": ("expiresat", "expires"),
    "pinned": ("pinned",),
    "metadata": ("metadata",),
    "user": ("userid", "user"),
}
_RULE = re.compile(r"[-=_`*\s]*")
_DELIMITERS = ",;\t|"
_TOP_ROWS = 30


def _read(source: Source) -> Entries:
    csv.field_size_limit(RECORD_BYTES)
    delimiter, header = _layout(source.head)
    columns = _columns(header)
    others: dict[str, int] = {}
    for at, heading in enumerate(header):
        if at not in columns.values():
            others[heading if heading and heading not in others else f"column {at + 1}"] = at
    rows = (row[1] for row in _rows(source, delimiter, header) if not isinstance(row, Problem))
    numbers = Numbers(header, _until_unreadable(rows) if others else (), others.values(), delimiter)

    def convert(place: str, cells: list[str]) -> Entries:
        if len(header) == 1:
            cells = [delimiter.join(cells)]
        if any(map(str.strip, cells[len(header) :])):
            raise ValueError(f"has more cells than the header. Put text that holds {delimiter!r} in double quotes")
        cells = [cell.strip() for cell in cells] + [""] * len(header)
        fields: dict[str, Any] = {name: cells[at] for name, at in columns.items()}
        values = {name: numbers.value(at, cells[at]) for name, at in others.items() if cells[at]}
        if "content" not in fields:
            fields["content"] = "\n".join(f"{name}: {cells[others[name]]}" for name in values)
            values = {name: value for name, value in values.items() if not isinstance(value, str)}
        fields["metadata"] = {**values, **metadata_of(fields.get("metadata"))}
        fields["tags"] = tags_of(re.sub("[;|]", ",", fields.get("tags", "")))
        fields |= {name: written_time(fields[name]) for name in ("created_at", "expires_at") if fields.get(name)}
        user = name_of(fields.pop("user", None))
        yield Entry(place, fields, user=user)

    return each(_rows(source, delimiter, header), convert)


def _until_unreadable(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """The second pass reports the error, after it has yielded the rows before it."""
    with suppress(UnicodeError):
        yield from rows


def _rows(source: Source, delimiter: str, header: list[str]) -> Iterator[tuple[str, list[str]] | Problem]:
    """The rows under the header."""
    with io.TextIOWrapper(source.open(), "utf-8") as stream:
        rows, started = csv.reader(stream, delimiter=delimiter, skipinitialspace=len(header) > 1, strict=True), False
        while True:
            place = f"line {rows.line_num + 1}"
            try:
                cells = next(rows)
            except StopIteration:
                break
            except csv.Error as error:
                yield Problem(place, f"has a stray double quote ({error}), up to line {rows.line_num}. Double it.")
                continue
            if _trimmed(cells) == header:
                started = True
            elif started and not all(map(_RULE.fullmatch, cells)):
                yield place, cells
    if header and not started:
        yield Problem("", "has no header row that can be read. Start it with one that has the column content.")


def _layout(head: str) -> tuple[str, list[str]]:
    """The delimiter and the header. Above the header there may be titles, which have fewer cells.

    The header is the row with the most known headings, and then the one whose width most rows share.
    """
    best: tuple[tuple[int, ...], str, list[str]] = ((), ",", [])
    for delimiter in _DELIMITERS:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            reader = csv.reader(io.StringIO(head, None), delimiter=delimiter, skipinitialspace=True)
            rows += filter(None, map(_trimmed, islice(reader, _TOP_ROWS)))
        widest = 0
        for row in rows:
            width, columns = sum(map(bool, row)), _columns(row)
            if width > widest or (width == widest == 1 and _plain(row[0]) == "content"):
                fitting = sum(len(other) == len(row) for other in rows) * (width > 1)
                alone = width == 1 and sum(len(other) > 1 for other in rows) > len(rows) // 2
                known = len(columns) - (alone and _plain(row[0]) != "content")
                score = known, fitting, "content" in map(_plain, row)
                best = max(best, (score, delimiter, row), key=lambda candidate: candidate[0])
            widest = max(widest, width)
    if best[2] and not best[0][0] and (len(best[2]) == 1 or any(len(cell) > 40 or cell.isdigit() for cell in best[2])):
        raise InvalidInput("has no header row. Add one, and name the column with the text content")
    return best[1], best[2]


def _columns(header: list[str]) -> dict[str, int]:
    plain = [_plain(heading) for heading in header]
    found = {name: [plain.index(each) for each in names if each in plain] for name, names in _HEADINGS.items()}
    return {name: places[0] for name, places in found.items() if places}


def _plain(heading: str) -> str:
    return "".join(filter(str.isalpha, heading.lower()))


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


READER = Reader("CSV", lambda source: source.suffix in (".csv", ".tsv"), _read, general=True)
