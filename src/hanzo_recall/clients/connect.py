"""Adding the server, and the hooks, to a client's config files."""

import codecs
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from hanzo_recall.atomic import replacing
from hanzo_recall.clients import jsonc
from hanzo_recall.errors import ConfigError

NAME = "hanzo-recall"
HOOK_EVENTS = ("SessionStart", "UserPromptSubmit", "PostCompact")

_OUR_HOOK = re.compile(r"hanzo[-_]recall['\"]? hook ")
_HOOK_SECONDS = 15


class Client(NamedTuple):
    file: Callable[[], Path]
    section: str = "mcpServers"
    typed: bool = False
    """Its entries say `"type": "stdio"`."""


class Change(NamedTuple):
    file: Path
    rewrite: Callable[[str], str]
    """From the file's text to its new text."""


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _app_data() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return _folder("APPDATA", "AppData/Roaming") if os.name == "nt" else _folder("XDG_CONFIG_HOME", ".config")


CLIENTS = {
    "claude-code": Client(lambda: _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json", typed=True),
    "claude-desktop": Client(lambda: _app_data() / "Claude" / "claude_desktop_config.json"),
    "codex": Client(lambda: _folder("CODEX_HOME", ".codex") / "config.toml", "mcp_servers"),
    "cursor": Client(lambda: Path.home() / ".cursor" / "mcp.json"),
    "vscode": Client(lambda: Path.cwd() / ".vscode" / "mcp.json", "servers", typed=True),
    "gemini": Client(lambda: Path.home() / ".gemini" / "settings.json"),
}


def server_change(client: Client, command: Sequence[str] | None) -> Change:
    """The change that makes the client run `command`, or with None that removes the server."""
    entry: dict[str, Any] | None = None
    if command:
        entry = ({"type": "stdio"} if client.typed else {}) | {"command": command[0], "args": list(command[1:])}
    change = _in_toml if client.file().suffix == ".toml" else _in_json
    return Change(client.file(), lambda text: change(text, client.section, entry))


def hooks_change(command: Sequence[str] | None, options: Sequence[str] = ()) -> Change:
    """The change that makes Claude Code run our hooks, or with None that removes them."""

    def change(text: str) -> str:
        for event in HOOK_EVENTS:
            groups = jsonc.loads(text).get("hooks", {}).get(event, [])
            wanted = list(filter(None, map(_without_ours, groups)))
            if command:
                # Claude Code runs hooks through a POSIX shell, on Windows too.
                line = shlex.join([*command, "hook", event, *options])
                ours = {"hooks": [{"type": "command", "command": line, "timeout": _HOOK_SECONDS}]}
                wanted = groups if ours in groups else [*wanted, ours]
            if wanted != groups:
                text = jsonc.put(text, ["hooks", event], wanted or None)
        return text

    return Change(_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json", change)


def apply(changes: Sequence[Change]) -> list[Path]:
    """Write the files that differ, and return them. If one cannot be parsed, none is written."""
    rewritten = {}
    for file, rewrite in changes:
        with _untouched(file):
            before = file.read_bytes() if file.exists() else b""
            mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
            if (after := mark + rewrite(before.decode("utf-8-sig")).encode()) != before:
                rewritten[file] = after
    for file, after in rewritten.items():
        with _untouched(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as output:
                output.write(after)
    return list(rewritten)


@contextmanager
def _untouched(file: Path) -> Iterator[None]:
    advice = "It was left as it is. Mend it and try again, or add by hand what --print shows."
    try:
        yield
    except OSError as error:
        raise ConfigError(f"{file} cannot be changed: {error.strerror}. {advice}") from error
    except (AttributeError, TypeError, KeyError) as error:
        raise ConfigError(f"{file} does not have the layout that its client documents. {advice}") from error
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
        raise ConfigError(f"{file} cannot be parsed: {error}. {advice}") from error


def _in_json(text: str, section: str, entry: dict[str, Any] | None) -> str:
    present = jsonc.loads(text).get(section, {}).get(NAME)
    if entry is None or present is None:
        return jsonc.put(text, [section, NAME], entry)
    # Field by field, so that what the user added to our entry stays.
    for key, value in entry.items():
        if present.get(key) != value:
            text = jsonc.put(text, [section, NAME, key], value)
    return text


def _in_toml(text: str, section: str, entry: dict[str, Any] | None) -> str:
    document = tomlkit.parse(text)
    if entry is None:
        document.get(section, {}).pop(NAME, None)
    elif NAME in document.setdefault(section, tomlkit.table(is_super_table=True)):
        present = document[section][NAME]
        present.update({key: value for key, value in entry.items() if present.get(key) != value})
    else:
        document[section][NAME] = entry
    return document.as_string()


def _without_ours(group: dict[str, Any]) -> dict[str, Any] | None:
    others = [hook for hook in group.get("hooks", []) if not _OUR_HOOK.search(hook.get("command", ""))]
    return group if others == group.get("hooks", []) else {**group, "hooks": others} if others else None
