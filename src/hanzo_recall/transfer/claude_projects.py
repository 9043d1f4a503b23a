"""The project of a file under Claude Code's `projects` folder, which has one subfolder for each working folder."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic_core import from_json

from hanzo_recall.model.project import scope_of_folder

# A subfolder is named after the working folder's full path: /work/app gives -work-app, and C:\app gives C--app.
_SUBFOLDER = re.compile(r"(.*/projects/(?:-|[A-Za-z]--)[^/]*)/")
_LINES_SEARCHED = 50


def scope_of_file(file: str) -> str | None:
    """None for a file from anywhere else. Transcripts name their own working folder, and need no search."""
    if file.endswith(".jsonl") or not (found := _SUBFOLDER.match(file)):
        return None
    # The name cannot be decoded, so the working folder comes from a transcript or a search of the disk.
    subfolder = Path(found[1])
    name = subfolder.name
    root = Path("/" if name.startswith("-") else f"{name[0]}:/")
    return scope_of_folder(str(_in_transcripts(subfolder) or _on_disk(root, name) or name))


def _in_transcripts(subfolder: Path) -> str | None:
    for transcript in sorted(subfolder.glob("*.jsonl")):
        with suppress(OSError, ValueError, AttributeError), transcript.open("rb") as lines:
            for line in islice(lines, _LINES_SEARCHED):
                if folder := from_json(line).get("cwd"):
                    return str(folder)
    return None


def _on_disk(folder: Path, name: str) -> Path | None:
    encoded = re.sub(r"[^A-Za-z0-9]", "-", str(folder))
    if encoded == name:
        return folder
    if name.startswith(encoded):
        with suppress(OSError):
            return next(filter(None, (_on_disk(child, name) for child in sorted(folder.iterdir()))), None)
    return None
