"""The small files that hooks keep between runs, under `~/.hanzo/hooks`. Losing one loses no memory."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hanzo_recall.atomic import when_not_in_use
from hanzo_recall.model import labels
from hanzo_recall.model.paths import data_folder

_KEPT_SECONDS = 30 * 86_400


def client_file(client: str, topic: str) -> Path:
    return data_folder() / "hooks" / f"{client}.{topic}.json"


def session_file(client: str, session: str, topic: str) -> Path:
    return data_folder() / "hooks" / "sessions" / f"{labels.digest(client, session)}.{topic}.json"


def save(file: Path, state: dict[str, Any]) -> None:
    """Replace the file whole. It is not flushed to disk, since a prompt may be waiting."""
    draft = file.with_name(f"{file.name}.{os.urandom(4).hex()}")
    with suppress(OSError):
        _make_folders(file)
        draft.write_text(json.dumps(state))
        when_not_in_use(lambda: draft.replace(file))


def append(file: Path, line: str) -> None:
    _make_folders(file)
    with file.open("ab", buffering=0) as stream:
        stream.write(f"{line}\n".encode())


def _make_folders(file: Path) -> None:
    for folder in (data_folder(), data_folder() / "hooks", file.parent):
        folder.mkdir(mode=0o700, exist_ok=True)


def remove_old_sessions() -> None:
    with suppress(OSError), os.scandir(data_folder() / "hooks" / "sessions") as files:
        for file in files:
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                Path(file).unlink()
