"""Gemini CLI's chats: JSON Lines, in which a message is written again whenever it changes, or one JSON object."""

import re
from typing import Any

from hanzo_recall.transfer.client_folders import gemini_folder
from hanzo_recall.transfer.transcripts.turns import Transcript, text_of

_FROM_GEMINI = ("System: ", "<state_snapshot>", "This is the Gemini CLI. We are setting up")
_FILES = "--- Content from referenced files ---"
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d+)$", re.MULTILINE)


class Gemini(Transcript):
    client = "gemini"

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self._seen: set[tuple[str, Any]] = set()

    def read(self, line: dict[str, Any]) -> None:
        if "projectHash" in line:
            self.session, self.subagent = line["sessionId"], line.get("kind") == "subagent"
            self.folder = gemini_folder(self.file, line["projectHash"])
        for message in line.get("messages", [line]):
            if message.get("type") == "user" and self._is_new("message", message):
                self._user(message)
            elif message.get("type") == "gemini":
                if (text := text_of(message.get("content"))) and self._is_new("message", message):
                    self.said(text)
                for call in message.get("toolCalls") or ():
                    if self._is_new(call.get("status"), call):
                        self._call(call)

    def _is_new(self, what: str, record: dict[str, Any]) -> bool:
        new = (what, record.get("id")) not in self._seen or "id" not in record
        self._seen.add((what, record.get("id")))
        return new

    def _user(self, message: dict[str, Any]) -> None:
        text = text_of(message.get("displayContent") or message["content"]).partition(_FILES)[0]
        self.prompt("" if text.startswith(_FROM_GEMINI) else text, message.get("id"), message.get("timestamp"))
        self.recalled.collect(text_of(message["content"]))

    def _call(self, call: dict[str, Any]) -> None:
        name, given = call["name"], call.get("args", {})
        self.called(name)
        responses = (part.get("functionResponse", {}).get("response", {}) for part in call.get("result") or ())
        output = "\n".join(text_of(each.get("output")) for each in responses)
        if name == "run_shell_command" and output:
            failed = int(found[1]) != 0 if (found := _EXIT_CODE.search(output)) else call.get("status") == "error"
            shown = text_of(call.get("resultDisplay")) or output.partition("Output: ")[2].partition("\nExit Code:")[0]
            self.ran(given["command"], shown, failed=failed)
        elif name in ("write_file", "replace") and call.get("status") == "success":
            self.edited(given["file_path"])
        elif "recall" in name:
            self.recalled.collect(output)
