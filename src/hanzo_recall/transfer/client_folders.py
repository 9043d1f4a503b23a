"""The working folder that a client's file is about. Each client has one subfolder for each working folder."""

import re
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from pydantic_core import from_json

from hanzo_recall.model.project import scope_of_folder

# A subfolder is named after the working folder's full path: /work/app gives -work-app, and C:\app gives C--app.
_SUBFOLDER = re.compile(r"(.*/projects/(?:-|[A-Za-z]--)[^/]*)/")
_CURSOR_SUBFOLDER = re.compile(r"/projects/([^/]+)/agent-transcripts/")
_GEMINI_MEMORY = re.compile(r"/\.gemini/tmp/[^/]+/memory/[^/]+$")
_LINES_SEARCHED = 50


def scope_of_file(file: str) -> str | None:
    """None for a file from anywhere else. Transcripts name their own working folder, and need no search."""
    if _GEMINI_MEMORY.search(file):
        return scope_of_folder(gemini_folder(file, Path(file).parts[-3]))
    if file.endswith(".jsonl") or not (found := _SUBFOLDER.match(file)):
        return None
    # The name cannot be decoded, so the working folder comes from a transcript or a search of the disk.
    subfolder = Path(found[1])
    name = subfolder.name
    root = Path("/" if name.startswith("-") else f"{name[0]}:/")
    return scope_of_folder(str(_in_transcripts(subfolder) or _on_disk(root, name) or name))


def gemini_folder(file: str, project_hash: str) -> str:
    """Older releases record only the folder's hash. If it is not where we are, it still has a project of its own."""
    with suppress(OSError):
        return (Path(file).parent.parent / ".project_root").read_text("utf-8").strip()
    here = map(str, (Path.cwd(), *Path.cwd().parents))
    return next(
        (each for each in here if sha256(each.encode()).hexdigest() == project_hash), f"gemini-{project_hash[:8]}"
    )


def cursor_folder(file: str) -> str:
    """Cursor names /work/app as work-app, and C:\\app as c-app."""
    if not (found := _CURSOR_SUBFOLDER.search(file)):
        return ""
    name = found[1]
    on_drive = _on_disk(Path(f"{name[0]}:/"), f"{name[0]}-{name[1:]}") if Path.cwd().drive else None
    return str(on_drive or _on_disk(Path("/"), f"-{name}") or name)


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
