"""The files that a path stands for: itself, those under a folder, or those in a zip."""

import io
import os
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from hanzo_recall.errors import ConfigError, InvalidInput
from hanzo_recall.model.credentials import redact
from hanzo_recall.transfer.ignoring import IgnoreRules

if TYPE_CHECKING:
    from hanzo_recall.service import MemoryService

HEAD_BYTES = 256 * 1024
DOCUMENT_BYTES = 64 * 2**20
FILES = 200_000
ZIP_BYTES = 64 * 2**30
ZIP_RATIO = 200
"""How many times its own size a zip may unpack to, once that is over `DOCUMENT_BYTES`."""

DATABASES = (".db", ".sqlite", ".sqlite3")
_SIDE_FILES = ("", "-wal", "-shm", "-journal")
_DATABASE_FILES = tuple(suffix + side for suffix in DATABASES for side in _SIDE_FILES)
_SKIPPED = ("node_modules", "__pycache__", "__MACOSX")


@dataclass
class Source:
    """One file to read."""

    name: str
    """Its full path. For a file in a zip: the zip's path, then the path inside it."""
    size: int
    modified: float
    opener: Callable[[], IO[bytes]] | None
    """None for a database. Opening and closing its file here would drop SQLite's locks on it."""
    path: Path | None = None
    """Where it is on disk, unless it is in a zip."""
    beside: Callable[[str], "Source | None"] = lambda name: None
    """In a zip: finds another of its files by name."""
    redacts: bool = False
    had_credential: bool = False
    _stream: IO[bytes] | None = None

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def done(self) -> int:
        """How many bytes the reader has taken."""
        return self._stream.tell() if self._stream and not self._stream.closed else 0

    def open(self) -> IO[bytes]:
        """The bytes, after any byte order mark."""
        if not self.opener:
            raise InvalidInput("is a database, not a text file.")
        stream = self._stream = self.opener()
        if stream.read(3) != b"\xef\xbb\xbf":
            stream.seek(0)
        return stream

    @cached_property
    def head(self) -> str:
        """The start of the file, to recognise it by."""
        if not self.opener:
            return ""
        with self.open() as stream:
            return stream.read(HEAD_BYTES).decode(errors="replace").lstrip()

    def release(self) -> None:
        """Free the cached head, which would add up in a folder of many files."""
        vars(self).pop("head", None)
        self._stream = None

    def text(self) -> str:
        """The whole of a document."""
        if self.size > DOCUMENT_BYTES:
            raise InvalidInput(f"is over {DOCUMENT_BYTES >> 20} MB, the limit for one document. Split it.")
        with io.TextIOWrapper(self.open(), "utf-8") as stream:
            text = stream.read()
        if "\0" in text:
            raise InvalidInput("holds a NUL character, so it is not plain text. Save it as UTF-8.")
        return text

    def redacted(self, text: str) -> str:
        """Call this on a document before cutting it into parts, since half a credential is not recognised."""
        result = redact(text, captured=True) if self.redacts else text
        self.had_credential |= result != text
        return result


def store_files(service: "MemoryService") -> set[Path]:
    """The files of our own SQLite store. Closing any descriptor on one drops this process's locks on it."""
    with suppress(ConfigError, KeyError):
        path = Path(service.config.settings_of("sqlite")["path"]).resolve()
        return {path.with_name(path.name + side) for side in _SIDE_FILES}
    return set()


def full_name(path: Path) -> str:
    return os.fsencode(path.resolve().as_posix()).decode(errors="backslashreplace")


class Listing:
    """Lists the files of one import. It never opens `store_files`, and tells `failed` what it cannot list."""

    def __init__(self, store_files: Collection[Path], failed: Callable[[OSError], Any], *, gitignore: bool) -> None:
        self._store_files, self._failed, self._gitignore = store_files, failed, gitignore
        self.ignored = 0
        """How many files were left out because git ignores them."""

    def sources(self, path: Path, stack: ExitStack) -> list[Source]:
        """In the order of their names. `stack` keeps a zip open."""
        path = path.resolve()
        if not _is_folder(path):
            source = self._source(path)
            return _members(stack.enter_context(zipfile.ZipFile(path)), source) if source.suffix == ".zip" else [source]
        found = []
        for file in self._files(path):
            try:
                found.append(self._source(file))
            except OSError as error:
                self._failed(error)
            _check_count(len(found), path)
        return found

    def _source(self, path: Path) -> Source:
        status = path.stat()
        database = path in self._store_files or path.is_dir() or path.name.lower().endswith(_DATABASE_FILES)
        opener = None if database else lambda: path.open("rb")
        return Source(full_name(path), status.st_size, status.st_mtime, opener, path)

    def _files(self, root: Path) -> Iterator[Path]:
        """Symbolic links are not followed: one in a cloned repository could lead to any private file."""
        # Each folder to visit, with the rules that it inherits, or with None if git ignores all of it.
        pending: list[tuple[Path, IgnoreRules | None]] = [(root, IgnoreRules.above(root))]
        while pending:
            folder, rules = pending.pop()
            try:
                paths = sorted(path for path in folder.iterdir() if not _hidden(path.name) and not path.is_symlink())
                rules = rules.entering(folder) if rules else None
            except OSError as error:
                if rules:
                    self._failed(error)
                continue
            subfolders = []
            for path in paths:
                ignored = self._gitignore and (not rules or rules.ignores(path, is_folder=path.is_dir()))
                if _is_folder(path):
                    subfolders.append((path, None if ignored else rules))
                elif ignored:
                    self.ignored += 1
                elif path.is_file() or path.is_dir():
                    yield path
            pending += reversed(subfolders)


def _is_folder(path: Path) -> bool:
    """A LanceDB table is a folder on disk, but one source."""
    return path.is_dir() and path.suffix != ".lance"


def _members(archive: zipfile.ZipFile, whole: Source) -> list[Source]:
    members = {each.filename: each for each in archive.infolist() if not each.is_dir()}
    _check_count(len(members), whole.name)
    # zipfile never unpacks more than the size that a member declares, so this is an upper bound.
    unpacked = sum(each.file_size for each in members.values())
    if unpacked > min(ZIP_BYTES, max(DOCUMENT_BYTES, ZIP_RATIO * whole.size)):
        raise InvalidInput(
            f"{whole.name} would unpack to {unpacked >> 20:,} MB: over {ZIP_BYTES >> 30} GB, or {ZIP_RATIO} times"
            " its size. If you trust it, unpack it and import the folder."
        )
    if any(each.flag_bits & 1 for each in members.values()):
        raise InvalidInput(f"{whole.name} is encrypted. Unpack it and import the folder.")
    found: dict[str, Source] = {}
    for name, each in sorted(members.items()):
        if not any(map(_hidden, PurePosixPath(name).parts)):
            name, opener = f"{whole.name}/{name}", partial(archive.open, each)
            found[name] = Source(name, each.file_size, _modified(each, whole), opener, beside=found.get)
    return list(found.values())


def _modified(member: zipfile.ZipInfo, whole: Source) -> float:
    try:
        return datetime(*member.date_time).timestamp()  # noqa: DTZ001  A zip holds local time.
    except ValueError:
        return whole.modified


def _hidden(name: str) -> bool:
    return name in _SKIPPED or (name.startswith(".") and name not in ("..", ".claude", ".hanzo"))


def _check_count(count: int, place: object) -> None:
    if count > FILES:
        raise InvalidInput(f"{place} holds over {FILES:,} files. Import its parts one at a time.")
