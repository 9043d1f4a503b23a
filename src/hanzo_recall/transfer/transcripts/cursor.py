"""Cursor's transcripts, which have no ids, times or tool results. Its hooks collect turns in the same form."""

from pathlib import PurePath
from typing import Any

from hanzo_recall.model import labels
from hanzo_recall.transfer.transcripts.codex import PATCHED_FILE
from hanzo_recall.transfer.transcripts.turns import Transcript, Turn, blocks_of, text_of

_EDITORS = ("Write", "StrReplace", "Edit", "Delete")


class Cursor(Transcript):
    client = "cursor"

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.session, self.subagent = PurePath(file).stem, PurePath(file).parent.name == "subagents"

    def read(self, line: dict[str, Any]) -> None:
        content = line.get("message", {}).get("content", [])
        if line.get("role") == "user":
            before, opening, query = text_of(content).partition("<user_query>")
            self.prompt(query.partition("</user_query>")[0] if opening else before, None, None)
            return
        for block in blocks_of(content):
            if block.get("type") != "tool_use":
                # Cursor writes this word in place of the model's thinking.
                self.said(text_of(block).removesuffix("[REDACTED]"))
                continue
            given = block.get("input", {})
            self.called(block["name"])
            if block["name"] in _EDITORS:
                self.edited(given.get("path") or given["file_path"])
            elif block["name"] == "ApplyPatch":
                for path in PATCHED_FILE.findall(given if isinstance(given, str) else given.get("patch", "")):
                    self.edited(path)
            elif "error" in block:
                self.ran(given["command"], block["error"], failed=True)

    def key_of(self, turn: Turn) -> str:
        """The answer tells apart two turns with one prompt, such as "go on"."""
        return f"{self.client}/{labels.digest(self.session, turn.prompts[0][:40], turn.answer[-40:])}"
