"""The file in the user's home that records which scopes each repository and working folder has had."""

import json
import os
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from hanzo_recall.atomic import replacing, when_not_in_use
from hanzo_recall.errors import ConfigError
from hanzo_recall.model.paths import data_folder

T = TypeVar("T")

_FORMAT = 1
_LOCK_SECONDS = 5
_STATX_BTIME = 0x800


class Checkout(NamedTuple):
    path: str
    """Where it was last seen: a repository's git directory, or a plain folder."""
    local: str
    """The scope named after the path at which it was first seen."""
    scopes: list[str]
    """The scopes that it has had, newest first. Empty for a plain folder that belongs to an ancestor."""
    inherited: list[str]
    """The scopes of that ancestor."""
    repository: bool = False
    initialized_at: int | None = None
    imported: bool = False
    """A plain folder that is known only from an import."""


Checkouts = dict[str, Checkout]
"""By fingerprint, in the order in which they were first seen."""


def fingerprint(folder: Path, created: int | None = None) -> str:
    """A value that stays the same when a folder is renamed, and differs for a new folder at the same path.

    File systems reuse inode numbers, so it includes the time of creation: the file system's, or else `created`.
    """
    try:
        stat = folder.stat()
    except OSError:
        return str(folder)
    return f"{stat.st_ino}:{_birth_time(folder, stat) or created or folder}"


def location() -> Path:
    return data_folder() / "projects.json"


def update(change: Callable[[Checkouts], T]) -> T:
    """Run `change` on the records, and save them if it altered them and the home folder is writable."""
    file = location()
    before = _load(file)
    result = change(known := dict(before))
    if known != before:
        from filelock import FileLock

        with suppress(OSError):
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(file.with_name(".projects.lock"), timeout=_LOCK_SECONDS), replacing(file) as output:
                # Another process may have saved since the first read.
                result = change(known := _load(file))
                records = {key: checkout._asdict() for key, checkout in known.items()}
                output.write(json.dumps({"format": _FORMAT, "checkouts": records}, indent=1).encode())
    return result


def _load(file: Path) -> Checkouts:
    try:
        saved = json.loads(when_not_in_use(file.read_bytes))
        if saved["format"] <= _FORMAT:
            return {key: Checkout(**fields) for key, fields in saved["checkouts"].items()}
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        if not os.access(file, os.F_OK):
            return {}
        raise ConfigError(
            f"{file} cannot be read ({error}). Restore it, or delete it to drop the projects' earlier names."
        ) from error
    raise ConfigError(f"{file} has format {saved['format']}, which is newer than this program. Upgrade hanzo-recall.")


def _birth_time(folder: Path, stat: os.stat_result) -> float | None:
    if sys.platform != "linux":
        # Before Python 3.12, Windows gives it as st_ctime.
        return getattr(stat, "st_birthtime", stat.st_ctime)
    # Linux gives it only through statx(2), which Python does not wrap.
    import ctypes

    statx, result = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(0, os.fsencode(folder), 0, _STATX_BTIME, result):
        return None
    mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", result)
    return seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else None
