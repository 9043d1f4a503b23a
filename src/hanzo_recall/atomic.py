"""Replacing a file atomically: a reader, or a crash, finds either the old content or the new."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")

_IN_USE_SECONDS = 2
_IN_USE_PAUSE = 0.01


def when_not_in_use(action: Callable[[], T]) -> T:
    """Run an action on a file, and on Windows again for a while if access is denied.

    Windows neither replaces nor removes a file that a reader, a virus scanner or a sync client has open, and does
    not open one at the moment when it is replaced.
    """
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            return action()
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() > deadline:
                raise
        time.sleep(_IN_USE_PAUSE)


def read_json_object(file: Path) -> dict[str, Any]:
    """For a file that another process may be replacing. Empty if it is missing or damaged."""
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads(when_not_in_use(file.read_bytes)), dict):
            return found
    return {}


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write the new content here. A link is followed, an old file's mode is kept, and a new file is private."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if os.name == "posix":  # On Windows the mode only says read-only, and such a draft could not be removed.
            with suppress(FileNotFoundError):
                draft.chmod(path.stat().st_mode)
        when_not_in_use(lambda: draft.replace(path))
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
