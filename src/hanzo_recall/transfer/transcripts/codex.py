"""Codex's rollout files. They hold most things twice: as an item for the model, and as an event for the display."""

import re
from contextlib import suppress
from json import loads
from typing import Any

from hanzo_recall.transfer.transcripts.turns import Transcript, text_of, without_insertions

_FROM_CODEX = re.compile(
    r"\s*+(?:<([a-z]++_\w++|skill|image)\b[^<>]*+>(?:.*</\1>)?\s*\Z"
    r"|</image>|# AGENTS\.md instructions|Warning: apply_patch)",
    re.DOTALL,
)
_REQUEST = "## My request for Codex:"
_FOLDER = re.compile(r"<cwd>([^<]+)</cwd>|Current working directory: (.+)")
PATCHED_FILE = re.compile(r"^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)


class Codex(Transcript):
    client = "codex"

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self._commands: dict[Any, str] = {}

    def read(self, line: dict[str, Any]) -> None:
        # The first releases wrote items with no envelope.
        item = line.get("payload", line)
        if line.get("type", "session_meta") == "session_meta" and not self.session:
            self.session, self.folder = item.get("id", ""), item.get("cwd", "")
            self.subagent = isinstance(item.get("source"), dict) and "subagent" in item["source"]
        item = item["item"] if item.get("type") == "item_completed" else item
        match item.get("type"), item.get("role"):
            case ("message", "user") | ("user_message", _):
                self._user(item.get("content") or [item.get("message")], line.get("timestamp"))
            case ("message", "assistant") | ("agent_message", _) if item.get("phase") != "commentary":
                self.said(text_of(item.get("content") if "role" in item else item.get("message")))
            case "message", "developer":
                self.recalled.collect(text_of(item["content"]))
            case (("function_call" | "custom_tool_call" | "local_shell_call"), _):
                self.called(item.get("name", ""))
                self._commands[item.get("call_id")] = _command(
                    item.get("arguments") or item.get("input") or item.get("action")
                )
            case (("function_call_output" | "custom_tool_call_output"), _):
                self._output(self._commands.pop(item.get("call_id"), ""), text_of(item["output"]))
            case (("CommandExecution" | "exec_command_end"), _) if item.get("exit_code") is not None:
                self.ran(_command(item), item.get("aggregated_output") or "", failed=item["exit_code"] != 0)
            case (("FileChange" | "patch_apply_end"), _) if item.get("success") or item.get("status") == "completed":
                for path in item.get("changes", ()):
                    self.edited(path)

    def _user(self, content: list[Any], at: Any) -> None:
        texts = list(map(text_of, content))
        if not self.folder and (found := _FOLDER.search("\n".join(texts))):
            self.folder = found[1] or found[2]
        text = "\n\n".join(text for text in texts if not _FROM_CODEX.match(text)).rpartition(_REQUEST)[2]
        turn = self.turn
        if turn.prompts[-1:] != [without_insertions(text)] or turn.answer:
            self.prompt(text, None, at)
            # What the user types while Codex works is written like any other prompt.
            self.carry_over(turn)

    def _output(self, command: str, output: str) -> None:
        self.recalled.collect(output)
        code = int(found[1]) if (found := _EXIT_CODE.search(output, 0, 300)) else None
        with suppress(ValueError, LookupError, TypeError):
            reply = loads(output)
            code, output = reply["metadata"]["exit_code"], reply["output"]
        if paths := PATCHED_FILE.findall(command):
            for path in paths if code == 0 or output.startswith("Success") else ():
                self.edited(path)
        elif command and code is not None:
            self.ran(command, output.partition("Output:\n")[2] if found else output, failed=code != 0)


def _command(given: Any) -> str:
    """The command line or the patch in a call's arguments."""
    with suppress(ValueError, TypeError):
        given = loads(given)
    if isinstance(given, dict):
        given = given.get("cmd") or given.get("command") or given.get("input")
    if isinstance(given, list):
        return str(given[-1]) if given[1:2] in (["-lc"], ["-c"], ["-Command"]) else " ".join(given)
    return given if isinstance(given, str) else ""
