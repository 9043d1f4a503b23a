"""The transcripts and memory files that a client already has."""

from pathlib import Path
from typing import NamedTuple

from hanzo_recall.clients.connect import CLIENTS


class Place(NamedTuple):
    path: Path
    files: int
    scope: str | None
    """None where each file names its own project."""


# Under the client's folder: what to import, and the files in it that count.
_BY_PROJECT: dict[str, dict[str, tuple[str, ...]]] = {
    "claude-code": {"projects": ("*/*.jsonl", "*/memory/*.md")},
    "codex": {"sessions": ("**/rollout-*.jsonl",), "archived_sessions": ("rollout-*.jsonl",)},
    "gemini": {"tmp": ("*/chats/session-*.json*", "*/memory/*.md")},
    "cursor": {"projects": ("*/agent-transcripts/**/*.jsonl",)},
}
_FOR_ALL_PROJECTS = {
    "claude-code": ("CLAUDE.md",),
    "codex": ("AGENTS.md", "memories/MEMORY.md"),
    "gemini": ("GEMINI.md",),
}


def places(client: str) -> list[Place]:
    folder = CLIENTS[client].folder()
    found = [
        Place(folder / name, sum(1 for pattern in patterns for _ in (folder / name).glob(pattern)), None)
        for name, patterns in _BY_PROJECT.get(client, {}).items()
    ]
    for file in (folder / name for name in _FOR_ALL_PROJECTS.get(client, ())):
        found.append(Place(file, int(file.is_file() and file.stat().st_size > 0), "global"))
    return [place for place in found if place.files]
