"""Each client's hook contract: its input as one neutral event, and context in the format that it reads."""

import json
import os
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hanzo_recall.errors import InvalidInput

EventKind = Literal["session_start", "prompt", "failed_command", "file_edit", "answer", "turn_end", "compaction"]

EVENTS: dict[str, dict[str, EventKind]] = {
    "claude-code": {
        "SessionStart": "session_start",
        "UserPromptSubmit": "prompt",
        "PostToolUseFailure": "failed_command",
        "Stop": "turn_end",
        "PostCompact": "compaction",
    },
    "codex": {
        "SessionStart": "session_start",
        "UserPromptSubmit": "prompt",
        "Stop": "turn_end",
        "PostCompact": "compaction",
    },
    # Gemini's PreCompress fires before each request, whether or not anything is then compressed.
    "gemini": {"SessionStart": "session_start", "BeforeAgent": "prompt", "AfterAgent": "turn_end"},
    # Cursor may keep no transcript, so the parts of a turn are also collected from their own events.
    "cursor": {
        "sessionStart": "session_start",
        "beforeSubmitPrompt": "prompt",
        "postToolUseFailure": "failed_command",
        "afterFileEdit": "file_edit",
        "afterAgentResponse": "answer",
        "stop": "turn_end",
        "preCompact": "compaction",
    },
}
"""The events that we answer, by each client's own names."""

SPELLINGS = {"claude": "claude-code", "vs-code": "vscode", "gemini-cli": "gemini"}

_TEXT_FIELDS: dict[EventKind, tuple[str, ...]] = {
    "prompt": ("prompt",),
    "failed_command": ("error", "error_message"),
    "file_edit": ("file_path",),
    "answer": ("text",),
    # Gemini's `prompt_response` holds the narration too, and its transcript never lags.
    "turn_end": ("last_assistant_message",),
    "compaction": ("compact_summary",),
}


class Event(NamedTuple):
    kind: EventKind
    client: str
    name: str
    """The client's own name for it."""
    session: str
    """The client's id for the conversation, or empty."""
    folder: Path
    """The folder that the session works in."""
    text: str = ""
    """The prompt, the error, the edited file, the agent's answer or the summary, as far as the client gives it."""
    cause: str = ""
    """Why a session starts: `startup`, `resume`, `clear`, `compact` or `fork`."""
    command: str = ""
    """The command that failed."""
    transcript: Path | None = None

    @property
    def takes_context(self) -> bool:
        """Whether the client shows the hook's output to the model."""
        if self.kind == "prompt":
            return self.client != "cursor"
        return self.kind in ("session_start", "failed_command")


def event_name(client: str, spelling: str) -> str:
    """The client's own name for an event, which may be given as `session-start` too."""
    if client not in EVENTS:
        raise InvalidInput(f"--client: the clients with hooks are {', '.join(EVENTS)}.")
    for name in EVENTS[client]:
        if name.lower() == re.sub("[-_]", "", spelling).lower():
            return name
    raise InvalidInput(f"The events of {client} are {', '.join(EVENTS[client])}.")


def parse(client: str, name: str, given: dict[str, Any]) -> Event | None:
    """None if there is nothing to answer."""
    kind = EVENTS[client][name]
    # Cursor also runs the hooks in Claude Code's settings. It has its own, which must not run twice.
    if client != "cursor" and "cursor_version" in given:
        return None
    if kind == "failed_command" and (given.get("is_interrupt") or given.get("failure_type") == "permission_denied"):
        return None
    transcript, tool_input = _text(given, "transcript_path"), given.get("tool_input")
    return Event(
        kind,
        client,
        name,
        session=_text(given, "conversation_id", "session_id"),
        folder=_folder(client, given),
        text=_text(given, *_TEXT_FIELDS.get(kind, ())),
        cause=(_text(given, "source") or "startup") if kind == "session_start" else "",
        command=_text(tool_input, "command") if isinstance(tool_input, dict) else "",
        transcript=Path(transcript).expanduser() if transcript else None,
    )


def render(client: str, name: str, context: str) -> str:
    """What the hook prints to give the model `context`, which may be empty."""
    if client == "cursor":
        reply: dict[str, Any] = {"continue": True} if name == "beforeSubmitPrompt" else {}
        return json.dumps(reply | ({"additional_context": context} if context else {}))
    if not context:
        return "{}" if client == "gemini" else ""
    if client == "claude-code" and name != "PostToolUseFailure":
        return context
    return json.dumps({"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}})


def _text(given: dict[str, Any], *fields: str) -> str:
    """The first of the fields that holds text. JSON allows half a surrogate pair, which cannot be stored."""
    text = next((value for value in map(given.get, fields) if value and isinstance(value, str)), "")
    return text.encode(errors="replace").decode()


def _folder(client: str, given: dict[str, Any]) -> Path:
    if roots := given.get("workspace_roots"):
        # On Windows, Cursor gives /c:/work/app.
        return Path(re.sub(r"^/(?=[A-Za-z]:)", "", roots[0]))
    # Claude Code's `cwd` follows the agent's `cd` commands. Other clients may have inherited the variable.
    start = os.environ.get("CLAUDE_PROJECT_DIR") if client == "claude-code" else None
    return Path(start or given.get("cwd") or Path.cwd())
