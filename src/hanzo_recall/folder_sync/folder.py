"""The files of a sync folder.

Each machine has a subfolder, and writes nowhere else. Its files are named `WRITER-NUMBER.jsonl`. The writer differs
for a clone or a restored copy of a machine, so that it never adds to a file which the original may also have changed.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple, cast

from pydantic_core import from_json

from hanzo_recall.atomic import replacing
from hanzo_recall.errors import InvalidInput
from hanzo_recall.export_format import LINE_BYTES, VERSION, VERSION_FIELD
from hanzo_recall.model import times

MOST_FILES = 100_000
FILE_BYTES = 2 * LINE_BYTES

Listing = dict[str, str]
"""For each file, as `MACHINE/NAME`: a stamp that starts with its size, and changes when it does."""

_MACHINE = re.compile(r"-[0-9a-f]{8}\b")
# Carriers put "conflicted copy" and the like before or after the ending.
_LINES_FILE = re.compile(r"[^.].*\.jsonl(?!.*\.(?:partial|tmp)$).*")
_USUAL_NAME = re.compile(r"[^/]*/[0-9a-f]{6}-\d+\.jsonl")
_LINE_START = re.compile(rb'\{\s*"format_version":\s*\d+,\s*"id":\s*("(?:[^"\\]++|\\.)++")')
_FORMAT = re.compile(rb'\s*\{\s*"format_version":\s*(\d{1,20})')
_STATUS_BYTES = 2**20
# Git then keeps the line ends as they are, and never stops at a conflict between two branches of one machine's files.
_GIT_ATTRIBUTES = b"* -text merge=union\n"


class Folder(NamedTuple):
    path: Path
    machine: str
    writer: str
    shared: bool = False
    """Other users read it, so new files get the folder's permissions."""

    def is_own(self, name: str) -> bool:
        return name.startswith(f"{self.machine}/")

    def is_this_writers(self, name: str) -> bool:
        return name.startswith(f"{self.machine}/{self.writer}-") and not is_conflicted_copy(name)

    def listing(self) -> Listing:
        found: Listing = {}
        for name, entry in self._entries():
            if _LINES_FILE.fullmatch(name.partition("/")[2]):
                with suppress(FileNotFoundError):
                    found[name] = _stamp(entry.stat(follow_symlinks=False))
        return found

    def stamp(self, name: str) -> str:
        return _stamp((self.path / name).lstat())

    def read(self, name: str, limit: int = FILE_BYTES) -> list[bytes]:
        """The lines of a file, without their ends."""
        with (self.path / name).open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise OSError(0, f"it is over {limit >> 20} MB")
            return file.read().removeprefix(b"\xef\xbb\xbf").splitlines()

    def write(self, name: str, lines: Iterable[bytes]) -> str:
        """Replace one of this machine's files, and return its stamp."""
        own = self.path / self.machine
        own.mkdir(mode=self.path.stat().st_mode & 0o777 if self.shared else 0o700, exist_ok=True)
        if own.is_symlink():
            raise InvalidInput(f"{own} is a link, and a sync writes only inside its folder. Remove the link.")
        if not os.path.lexists(own / ".gitattributes"):
            self._replace_file(own / ".gitattributes", _GIT_ATTRIBUTES)
        self._replace_file(self.path / name, b"".join(line + b"\n" for line in lines))
        return self.stamp(name)

    def unused_name(self, taken: Iterable[str]) -> str:
        used = set(taken)
        names = (f"{self.machine}/{self.writer}-{number}.jsonl" for number in range(1, len(used) + 2))
        return next(name for name in names if name not in used)

    def remove_drafts(self) -> None:
        """A process that was killed while it wrote leaves one, and it holds text."""
        if not (self.path / self.machine).is_symlink():
            for draft in (self.path / self.machine).glob(f".{self.writer}-*.jsonl.{'[0-9a-f]' * 8}"):
                draft.unlink(missing_ok=True)

    @property
    def status_name(self) -> str:
        return f"{self.machine}/{self.writer}.status"

    def write_status(self, *, limited: bool) -> None:
        """It is not JSON, so that an import of the folder passes over it."""
        lines = f"{VERSION_FIELD}={VERSION} last_exchange={times.to_text(times.now())} limited={int(limited)}"
        self.write(self.status_name, lines.encode().split())

    def statuses(self) -> list[dict[str, Any]]:
        """What each machine says of its last exchange, oldest first. One that cannot be read is left out."""
        found = []
        for name, _ in self._entries():
            if name.endswith(".status"):
                with suppress(OSError, ValueError, KeyError):
                    status = dict(line.decode().split("=", 1) for line in self.read(name, _STATUS_BYTES))
                    at, limited = times.canonical(status["last_exchange"]), status["limited"] == "1"
                    found.append({"name": name.partition("/")[0], "last_exchange": at, "limited": limited})
        return sorted(found, key=lambda status: status["last_exchange"])

    def _entries(self) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """The plain files in machines' subfolders. Links are not followed."""
        count = 0
        for machine in list(os.scandir(self.path)):
            if not (_MACHINE.search(machine.name) and machine.is_dir(follow_symlinks=False)):
                continue
            try:
                entries = list(os.scandir(machine.path))
            except FileNotFoundError:
                continue
            except OSError:
                # Listed as a file, which fails to be read, and so is reported.
                yield f"{machine.name}/*.jsonl", machine
                continue
            if (count := count + len(entries)) > MOST_FILES:
                raise InvalidInput(f"{self.path} holds over {MOST_FILES:,} files. Give the sync a folder of its own.")
            for entry in entries:
                if entry.is_file(follow_symlinks=False) and (name := f"{machine.name}/{entry.name}").isprintable():
                    yield name, entry

    def _replace_file(self, file: Path, data: bytes) -> None:
        if file.is_symlink():
            file.unlink()
        with replacing(file) as stream:
            stream.write(data)
        if self.shared:
            with suppress(OSError):  # A USB stick may have no permissions.
                file.chmod(stat.S_IMODE(self.path.stat().st_mode) & 0o666)


def is_conflicted_copy(name: str) -> bool:
    return not _USUAL_NAME.fullmatch(name)


def is_newer(line: bytes) -> bool:
    version = _FORMAT.match(line)
    return bool(version and int(version[1]) > VERSION)


def id_on(line: bytes) -> str | None:
    """The id on a line, even one that is cut short."""
    try:
        return cast(str, from_json(start[1])) if (start := _LINE_START.match(line)) else None
    except ValueError:
        return None


def digest_of(line: bytes) -> int:
    return int.from_bytes(blake2b(line, digest_size=8).digest(), signed=True)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
