"""Claude Code's transcripts."""

import re
from typing import Any

from hanzo_recall.transfer.transcripts.turns import Transcript, blocks_of, text_of

_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_COMMAND = re.compile(r"<command-(name|args)>([^<]*+(?:<(?!/?command-)[^<]*+)*+)</command-\1>")
_INTERRUPTION = re.compile(r"\[Request interrupted by user[^\]]{0,40}\]")
_FEEDBACK = "To tell you how to proceed, the user said:"
_EXIT_CODE = re.compile(r"\A(?:Error: )?Exit code \d+")
_NOT_RUN = ("<tool_use_error>", "The user doesn't want", "Permission ", "[Request interrupted")


class ClaudeCode(Transcript):
    client = "claude-code"

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self._calls: dict[Any, dict[str, Any]] = {}

    def read(self, line: dict[str, Any]) -> None:
        # A session belongs to the folder that it started in, though `cwd` follows the agent's `cd` commands.
        self.folder = self.folder or line.get("cwd") or ""
        self.session = line.get("sessionId") or self.session
        if any(map(line.get, ("isSidechain", "isCompactSummary", "isApiErrorMessage"))):
            return
        match line.get("type"):
            case "user":
                self._user(line, line["message"]["content"])
            case "assistant" if line["message"].get("model") != "<synthetic>":
                for block in blocks_of(line["message"]["content"]):
                    if block.get("type") == "tool_use":
                        self.called(block["name"])
                        self._calls[block.get("id")] = block
                    else:
                        self.said(text_of(block))
            case "attachment":
                attached = line["attachment"]
                if attached.get("type") == "queued_command" and _is_from_user(attached):
                    self.remark(_typed(text_of(attached["prompt"])))
                elif attached.get("type", "").startswith("hook_"):
                    self.recalled.collect(text_of(attached.get("content")))

    def _user(self, line: dict[str, Any], content: Any) -> None:
        results = [block for block in blocks_of(content) if block.get("type") == "tool_result"]
        for result in results:
            self._result(self._calls.pop(result.get("tool_use_id"), {}), result, line.get("toolUseResult"))
        text = _typed(text_of(content)) if _is_from_user(line) else ""
        if results:
            self.remark(text)
        else:
            self.prompt(text, line.get("uuid"), line.get("timestamp"))

    def _result(self, call: dict[str, Any], result: dict[str, Any], details: Any) -> None:
        name, given, failed = call.get("name"), call.get("input", {}), bool(result.get("is_error"))
        output = text_of(result.get("content"))
        if failed and output.startswith(_NOT_RUN):
            self.remark(output.partition(_FEEDBACK)[2])
        elif name in _SHELLS:
            self.ran(given.get("command", ""), _EXIT_CODE.sub("", output), failed=failed)
        elif name in _EDITORS and not failed:
            self.edited(given.get("file_path") or given["notebook_path"])
        elif name == "AskUserQuestion" and isinstance(details, dict):
            self.remark("\n".join(f"({asked}) {answer}" for asked, answer in details.get("answers", {}).items()))
        elif "recall" in str(name):
            self.recalled.collect(output)


def _is_from_user(message: dict[str, Any]) -> bool:
    origin = (message.get("origin") or {}).get("kind", "human")
    return origin == "human" and message.get("commandMode", "prompt") == "prompt" and not message.get("isMeta")


def _typed(text: str) -> str:
    """A slash command as the user typed it. Without arguments it counts only if it is a prompt, as a skill is."""
    command = dict(_COMMAND.findall(text))
    if command.get("args", "").strip() or text.startswith("<command-message>"):
        return f"{command.get('name', '')} {command.get('args', '')}"
    return "" if text.startswith("<task-notification>") else _INTERRUPTION.sub("", text)
