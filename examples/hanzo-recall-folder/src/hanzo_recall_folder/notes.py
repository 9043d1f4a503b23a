"""The smallest backend: a JSON file for each memory."""

import json
import os
import re
from pathlib import Path
from typing import Any
from uuid import uuid4


class NotesPlugin:
    name = "notes"

    def __init__(self, path: str = "~/.hanzo/notes") -> None:
        self.capabilities: list[str] = []
        self._folder = Path(path).expanduser()

    async def initialize(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def shutdown(self) -> None:
        pass

    async def store_memory(self, content: str, metadata: dict[str, Any]) -> str:
        name = uuid4().hex
        draft = self._folder / f"{name}.draft"
        with draft.open("w") as file:
            json.dump({"id": name, "content": content, "metadata": metadata}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(draft.with_suffix(".json"))  # So that no reader sees half a note.
        return name

    async def retrieve_memory(self, query: str, limit: int = 10) -> list[dict[str, Any]]:
        notes = (json.loads(file.read_text()) for file in self._folder.glob("*.json"))
        scored = [note | {"score": len(_words(query) & _words(note["content"]))} for note in notes]
        return sorted((note for note in scored if note["score"]), key=lambda note: -note["score"])[:limit]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
