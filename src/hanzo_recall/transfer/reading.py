"""What a reader is, and what it yields. Other packages add readers in the entry-point group `GROUP`."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from hanzo_recall.transfer.sources import Source

GROUP = "hanzo_recall.readers"

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""The exceptions that malformed data causes in a reader."""
UNREADABLE = (*MALFORMED, OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


class Entry(NamedTuple):
    """One memory, as a reader found it."""

    place: str
    """Where it stands in the file, such as "line 4"."""
    fields: dict[str, Any]
    """The arguments of `remember`, not checked yet."""
    ref: str | None = None
    """Its id where it came from, unique among all formats. An entry with none follows the rule for repeats."""
    user: str | None = None
    """Whose it is, if the source has several users."""
    chat: bool = False
    """It comes from a conversation."""
    document: str | None = None
    """A lasting name for its document, where the file's path changes from one export to the next."""
    successor: str | None = None
    """The `ref` of the entry that superseded it, at `fields["superseded_at"]`."""
    names: Sequence[str] = ()
    """In a document: the names by which others link to it."""
    links: Sequence[tuple[str, str]] = ()
    """In a document: the type and the target's name, for each link."""
    id_text: str | None = None
    """In a document: the text that its id derives from, if the content adds to it what may change."""
    folder: str = ""
    """In a transcript: the folder that the session worked in."""


class Problem(NamedTuple):
    """A record that cannot be read. The rest of the file still comes in."""

    place: str
    reason: str


Entries = Iterator[Entry | Problem]


class Reader(NamedTuple):
    title: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterable[Entry | Problem]]
    general: bool = False
    """It is tried only after the readers of more specific formats."""
    document: bool = False
    """Importing a changed file replaces the parts that it had before."""
    splits: bool = True
    """Content past the size limit is split, rather than refused."""
    vet: Callable[[Source], None] | None = None
    """Called before anything is written. It raises `InvalidInput` to refuse the whole import."""
    extra: str | None = None
    """The extra of ours that `read` needs."""


def each(
    records: Iterable[tuple[str, Any] | Problem], convert: Callable[[str, Any], Iterable[Entry | Problem]]
) -> Entries:
    """Convert records, each with its place, reporting a malformed one and going on with the next."""
    for record in records:
        if isinstance(record, Problem):
            yield record
            continue
        try:
            yield from convert(*record)
        except MALFORMED as error:
            yield Problem(record[0], explain(error))


def explain(error: Exception) -> str:
    match error:
        case KeyError():
            return f"{str(error)[:60]} is missing."
        case UnicodeError():
            return "is not UTF-8 text. Save it as UTF-8."
        case TypeError() | AttributeError() | IndexError():
            return "does not have the fields of this format, or one has the wrong type."
        case RecursionError():
            return "nests too deeply."
        case OSError() if error.strerror:
            return f"cannot be read ({error.strerror})."
    return str(error)[:400].rstrip(".") + "."
