"""Where each client keeps its settings, and adding the server to them."""

import codecs
import os
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hanzo_recall.atomic import replacing
from hanzo_recall.clients import jsonc
from hanzo_recall.errors import ConfigError

NAME = "hanzo-recall"

_ADVICE = "It was left as it is. Fix it and try again, or add by hand what --print shows."

Settings = dict[str, Any]
Edits = dict[tuple[str, ...], Any]
"""The new value for each path of keys. None removes it."""


class Client(NamedTuple):
    file: Callable[[], Path]
    section: str = "mcpServers"
    typed: bool = False
    """Its entries say `"type": "stdio"`."""
    own_folder: Callable[[], Path] | None = None
    passing: Literal["env_vars", "env", None] = None
    """It withholds environment variables from a server, unless this field of the entry names them."""

    def folder(self) -> Path:
        """Where its hooks and transcripts are."""
        return self.own_folder() if self.own_folder else self.file().parent

    def entry(self) -> Settings | None:
        """Our server in its settings."""
        entry: Settings | None = read_settings(self.file()).get(self.section, {}).get(NAME)
        return entry


class Change(NamedTuple):
    file: Path
    edits: Callable[[Settings], Edits]

    def rewrite(self, text: str) -> str:
        """The file's new text. It is parsed again, and refused if anything but the edited values has changed."""
        from hanzo_recall.clients import toml  # Slow to import, and the plugin's hooks only read.

        syntax = toml if self.file.suffix == ".toml" else jsonc
        expected = syntax.loads(text)
        edits = self.edits(expected)
        for path, value in edits.items():
            text = syntax.put(text, path, value)
            parent = expected
            for key in path[:-1]:
                parent = parent.setdefault(key, {})
            if value is None:
                del parent[path[-1]]
            else:
                parent[path[-1]] = value
        with suppress(ValueError):
            # A section that has become empty may stay or go.
            empty: Settings = {path[0]: {} for path in edits}
            if empty | syntax.loads(text) == empty | expected:
                return text
        raise ConfigError(f"{self.file} cannot be edited without changing another setting in it. {_ADVICE}")


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _app_data() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return _folder("APPDATA", "AppData/Roaming") if os.name == "nt" else _folder("XDG_CONFIG_HOME", ".config")


def _claude_desktop() -> Path:
    """Windows gives an app from an MSIX package its own copy of the settings folder."""
    local = os.environ.get("LOCALAPPDATA")
    packages = sorted(Path(local).glob("Packages/Claude_*")) if local else []
    usual = _app_data() / "Claude" / "claude_desktop_config.json"
    if not packages:
        return usual
    packaged = packages[0] / "LocalCache" / "Roaming" / "Claude" / usual.name
    # Until the package has its own copy, it reads the usual file, and a new copy would hide the settings in that.
    return usual if usual.exists() and not packaged.exists() else packaged


CLIENTS = {
    "claude-code": Client(
        lambda: _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json",
        typed=True,
        own_folder=lambda: _folder("CLAUDE_CONFIG_DIR", ".claude"),
    ),
    "claude-desktop": Client(_claude_desktop),
    "codex": Client(lambda: _folder("CODEX_HOME", ".codex") / "config.toml", "mcp_servers", passing="env_vars"),
    "cursor": Client(lambda: Path.home() / ".cursor" / "mcp.json"),
    "vscode": Client(lambda: Path.cwd() / ".vscode" / "mcp.json", "servers", typed=True),
    "gemini": Client(lambda: _folder("GEMINI_CLI_HOME", "") / ".gemini" / "settings.json", passing="env"),
}


def read_settings(file: Path) -> Settings:
    """Empty if the file is missing or cannot be parsed."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return dict((tomllib if file.suffix == ".toml" else jsonc).loads(file.read_text("utf-8-sig")))
    return {}


def server_change(client: Client, command: Sequence[str] | None, variables: Sequence[str] = ()) -> Change:
    """The change that makes the client run `command` with these variables, or with None that removes the server."""

    def edits(settings: Settings) -> Edits:
        path, present = (client.section, NAME), settings.get(client.section, {}).get(NAME)
        if not command:
            return {} if present is None else {path: None}
        entry: Settings = ({"type": "stdio"} if client.typed else {}) | {
            "command": command[0],
            "args": list(command[1:]),
        }
        if variables and client.passing == "env_vars":
            passed = (present or {}).get("env_vars", [])
            entry["env_vars"] = [*passed, *(name for name in variables if name not in passed)]
        elif variables and client.passing == "env":
            entry["env"] = {name: f"${{{name}}}" for name in variables} | (present or {}).get("env", {})
        if present is None:
            return {path: entry}
        # Field by field, so that what the user added to our entry stays.
        return {(*path, key): value for key, value in entry.items() if present.get(key) != value}

    return Change(client.file(), edits)


def apply(changes: Sequence[Change]) -> list[Path]:
    """Write the files that differ, and return them. If one cannot be parsed, none is written."""
    rewritten: dict[Path, bytes] = {}
    for change in changes:
        file = change.file
        with _explaining_errors(file):
            # Gemini keeps its servers and its hooks in one file.
            before = rewritten.get(file) or (file.read_bytes() if file.exists() else b"")
            mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
            if (after := mark + change.rewrite(before.decode("utf-8-sig")).encode()) != before:
                rewritten[file] = after
    for file, after in rewritten.items():
        with _explaining_errors(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as output:
                output.write(after)
    return list(rewritten)


@contextmanager
def _explaining_errors(file: Path) -> Iterator[None]:
    from tomlkit.exceptions import TOMLKitError

    try:
        yield
    except OSError as error:
        raise ConfigError(f"{file} cannot be changed: {error.strerror}. {_ADVICE}") from error
    except (AttributeError, TypeError, KeyError) as error:
        raise ConfigError(f"{file} does not have the layout that its client documents. {_ADVICE}") from error
    except (ValueError, RecursionError, TOMLKitError) as error:
        raise ConfigError(f"{file} cannot be parsed: {error}. {_ADVICE}") from error
