"""The files that a path stands for: itself, those under a folder, or those in a zip."""

import io
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from hanzo_recall.errors import ConfigError, InvalidInput
from hanzo_recall.model.credentials import redact, redact_value
from hanzo_recall.transfer.ignoring import IgnoreRules

if TYPE_CHECKING:
    from hanzo_recall.service import MemoryService

HEAD_BYTES = 256 * 1024
DOCUMENT_BYTES = 64 * 2**20
MEDIA_BYTES = 512 * 2**20
"""The limit for a document that holds pictures."""
FILES = 200_000
ZIP_BYTES = 64 * 2**30
ZIP_RATIO = 200
"""How many times its own size a zip may unpack to, once that is over `DOCUMENT_BYTES`."""
ZIP_DEPTH = 3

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
    nested: bool = False
    """It is in a zip that the user did not name: one in a folder, or in another zip."""
    fault: str | None = None
    """For such a zip: why it could not be opened."""
    notices: list[str] = field(default_factory=list)
    """What its reader has to say about it."""
    redacts: bool = False
    had_credential: bool = False
    _stream: IO[bytes] | None = None

    @cached_property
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

    def check_size(self, limit: int) -> None:
        if self.size > limit:
            raise InvalidInput(f"is over {limit >> 20} MB, the limit for one document. Split it.")

    def data(self, limit: int) -> bytes:
        """The whole of a document, as bytes."""
        self.check_size(limit)
        with self.open() as stream:
            stream.seek(0)
            return stream.read(limit)

    def text(self) -> str:
        """The whole of a document."""
        self.check_size(DOCUMENT_BYTES)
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

    def redacted_value(self, value: Any) -> Any:
        """The same for a JSON value, in which a key such as `password` gives a credential away."""
        return redact_value(value, captured=True) if self.redacts and value else value


def store_files(service: "MemoryService") -> set[Path]:
    """The files of our own SQLite store. Closing any descriptor on one drops this process's locks on it."""
    with suppress(ConfigError, KeyError):
        path = Path(service.config.settings_of("sqlite")["path"]).resolve()
        return {path.with_name(path.name + side) for side in _SIDE_FILES}
    return set()


def full_name(path: Path) -> str:
    """The absolute path as text that can be stored, even if it is not valid UTF-8."""
    return os.fsencode(path.resolve().as_posix()).decode(errors="backslashreplace")


class Listing:
    """Lists the files of one import. It never opens `store_files`, and tells `failed` what it cannot list."""

    def __init__(self, store_files: Collection[Path], failed: Callable[[OSError], Any], *, gitignore: bool) -> None:
        self._store_files, self._failed, self._gitignore = store_files, failed, gitignore
        self.ignored = 0
        """How many files were left out because git ignores them."""

    def sources(self, path: Path, stack: ExitStack) -> list[Source]:
        """In the order of their names. `stack` keeps a zip open."""
        path, zips = path.resolve(), _Zips(stack)
        if not _is_folder(path):
            source = self._source(path)
            return zips.members(source, path) if source.suffix == ".zip" else [source]
        found = []
        for file in self._files(path):
            try:
                found += zips.opened(self._source(file))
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


class _Zips:
    """Opens zips, also those in a folder or in another zip. One is open at a time, since a folder may hold many."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._open: tuple[Path, zipfile.ZipFile] | None = None
        self._room = 0
        """How many more bytes the outermost zip, with all the zips in it, may unpack to."""
        stack.callback(self._close)

    def opened(self, source: Source, depth: int = 0) -> list[Source]:
        """The files in a zip that the user did not name. Any other file stands for itself."""
        if source.suffix != ".zip":
            return [source]
        try:
            if depth >= ZIP_DEPTH:
                raise InvalidInput(f"it lies inside {ZIP_DEPTH} other zips.")
            members = self.members(source, source.path or self._extracted(source), depth)
        except (ValueError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
            source.fault = f"{str(error).rstrip('.')}."
            return [source]
        for member in members:
            member.nested = True
        return members

    def members(self, archive: Source, path: Path, depth: int = 0) -> list[Source]:
        members = {each.filename: each for each in self._archive(path).infolist() if not each.is_dir()}
        _check_count(len(members), archive.name)
        if not depth:
            self._room = min(ZIP_BYTES, max(DOCUMENT_BYTES, ZIP_RATIO * archive.size))
        # zipfile never unpacks more than the size that a member declares, so this is an upper bound.
        if (unpacked := sum(each.file_size for each in members.values())) > self._room:
            raise InvalidInput(
                f"{archive.name} would unpack to {unpacked >> 20:,} MB: over {ZIP_BYTES >> 30} GB, or {ZIP_RATIO} times"
                " its size. If you trust it, unpack it and import the folder."
            )
        self._room -= unpacked
        if any(each.flag_bits & 1 for each in members.values()):
            raise InvalidInput(f"{archive.name} is encrypted. Unpack it and import the folder.")
        found: dict[str, Source] = {}
        for name, each in sorted(members.items()):
            if not any(map(_hidden, PurePosixPath(name).parts)):
                name, opener = f"{archive.name}/{name}", partial(self._member, path, each)
                found[name] = Source(name, each.file_size, _modified(each, archive), opener, beside=found.get)
        sources: list[Source] = []
        for source in found.values():
            sources += self.opened(source, depth + 1)
            _check_count(len(sources), archive.name)
        return sources

    @cached_property
    def _scratch(self) -> Path:
        folder = self._stack.enter_context(tempfile.TemporaryDirectory())
        # Windows cannot delete a file that is open.
        self._stack.callback(self._close)
        return Path(folder)

    def _extracted(self, source: Source) -> Path:
        """A zip is read by seeking, and each seek inside another zip would unpack it from its start."""
        with source.open() as stream, tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as copy:
            shutil.copyfileobj(stream, copy)
        return Path(copy.name)

    def _member(self, path: Path, member: zipfile.ZipInfo) -> IO[bytes]:
        return self._archive(path).open(member)

    def _archive(self, path: Path) -> zipfile.ZipFile:
        if not self._open or self._open[0] != path:
            self._close()
            self._open = path, zipfile.ZipFile(path)
        return self._open[1]

    def _close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None


def _modified(member: zipfile.ZipInfo, archive: Source) -> float:
    try:
        return datetime(*member.date_time).timestamp()  # noqa: DTZ001  A zip holds local time.
    except ValueError:
        return archive.modified


def _hidden(name: str) -> bool:
    return name in _SKIPPED or (name.startswith(".") and name not in ("..", ".claude", ".hanzo"))


def _check_count(count: int, place: object) -> None:
    if count > FILES:
        raise InvalidInput(f"{place} holds over {FILES:,} files. Import its parts one at a time.")
