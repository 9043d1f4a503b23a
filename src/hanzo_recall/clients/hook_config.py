"""Our hooks in each client's settings, in the form that the client runs."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from hanzo_recall.clients.connect import CLIENTS, Change, Edits, Settings
from hanzo_recall.clients.events import EVENTS

_SECONDS = 15
_SHELL_TOOLS = {"claude-code": "Bash|PowerShell", "cursor": "Shell"}
_OUR_HOOK = re.compile(r"hanzo[-_]recall(?:\.exe)?['\"]? hook ")
# uv exits with 2 when it cannot start us, and that code blocks the prompt. sh and PowerShell both read this.
_NEVER_BLOCK = "; exit 0"


def hooks_file(client: str) -> Path:
    return CLIENTS[client].folder() / ("hooks.json" if client in ("codex", "cursor") else "settings.json")


def hooks_change(
    client: str, command: Sequence[str] | None, options: Sequence[str] = (), *, windows: bool = os.name == "nt"
) -> Change:
    """The change that makes the client run our hooks, or with no `command` that removes them."""

    def edits(settings: Settings) -> Edits:
        changed: Edits = {("version",): 1} if client == "cursor" and command and "version" not in settings else {}
        for event in EVENTS[client]:
            groups = settings.get("hooks", {}).get(event, [])
            wanted = [rest for rest in map(_without_ours, groups) if rest is not None]
            if command:
                named = [] if client == "claude-code" else ["--client", client]
                ours = _group(client, event, [*command, "hook", event, *named, *options], windows)
                wanted = groups if ours in groups else [*wanted, ours]
            if wanted != groups:
                changed["hooks", event] = wanted or None
        return changed

    return Change(hooks_file(client), edits)


def hooked_events(client: str, settings: Settings) -> list[str]:
    """The events for which the client's settings hold a hook of ours."""
    hooks = settings.get("hooks", {})
    return [event for event in EVENTS[client] if any(_without_ours(each) != each for each in hooks.get(event, []))]


def _group(client: str, event: str, words: list[str], windows: bool) -> Settings:
    direct = words[0] == sys.executable
    hook: Settings = {"command": _line(words, windows) + ("" if direct else _NEVER_BLOCK)}
    if windows and client == "claude-code":
        # Its shell is Git Bash or PowerShell, whichever is installed. With `args` it uses none.
        hook = {"command": words[0], "args": words[1:]} if direct else hook | {"shell": "powershell"}
    hook["timeout"] = _SECONDS * 1_000 if client == "gemini" else _SECONDS
    matcher = {"matcher": _SHELL_TOOLS[client]} if EVENTS[client][event] == "failed_command" else {}
    return matcher | (hook if client == "cursor" else {"hooks": [{"type": "command", **hook}]})


def _line(words: list[str], windows: bool) -> str:
    if not windows:
        return shlex.join(words)
    # PowerShell takes a quoted path for a string unless `&` comes first, and curly quotes for quotes.
    return " ".join(["&", *(word if re.fullmatch(r"[\w-]+", word) else _powershell_string(word) for word in words)])


def _powershell_string(word: str) -> str:
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def _without_ours(group: Settings) -> Settings | None:
    """A group of hooks without ours. None if it held only ours. Cursor has no groups, but single hooks."""
    hooks = group.get("hooks", [group])
    others = [hook for hook in hooks if not _is_ours(hook)]
    if others == hooks:
        return group
    return {**group, "hooks": others} if others else None


def _is_ours(hook: Settings) -> bool:
    """A line that chains our hook with other commands is the user's own."""
    line = hook.get("command", "").removeprefix("& ").removesuffix(_NEVER_BLOCK)
    if "args" in hook:
        return bool(_OUR_HOOK.search(" ".join([line, *hook["args"]])))
    return bool(_OUR_HOOK.search(line)) and not re.search(r"[;&|\n]", re.sub("'[^']*'|\"'\"", "", line))
