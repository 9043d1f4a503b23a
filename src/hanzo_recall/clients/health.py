"""For `doctor`: whether each client is connected, when its hooks last ran, and their last error."""

import shutil
from typing import Any

from hanzo_recall.atomic import read_json_object
from hanzo_recall.clients import plugin, state
from hanzo_recall.clients.connect import CLIENTS, read_settings
from hanzo_recall.clients.events import EVENTS
from hanzo_recall.clients.hook_config import hooked_events, hooks_file


def client_rows() -> list[dict[str, Any]]:
    """`problem` is set where the client cannot start us, and `advice` where it could do more."""
    rows = []
    for name in CLIENTS:
        try:
            rows.append(_row(name))
        except (AttributeError, TypeError):
            advice = f"The settings of {name} do not have the layout that it documents."
            rows.append(
                {"name": name, "connected": False, "hooks": [], "last_run": None, "last_error": None, "advice": advice}
            )
    return rows


def _row(name: str) -> dict[str, Any]:
    entry, events = CLIENTS[name].entry(), list(EVENTS.get(name, ()))
    by_plugin = name == "claude-code" and plugin.is_enabled()
    hooks = events if by_plugin or not events else hooked_events(name, read_settings(hooks_file(name)))
    row: dict[str, Any] = {"name": name, "connected": by_plugin or entry is not None, "hooks": hooks}
    row |= {f"last_{topic}": read_json_object(state.client_file(name, topic)) or None for topic in ("run", "error")}
    again = f"Run `hanzo-recall connect {name}{' --hooks' * bool(hooks)}` again."
    if entry and "command" in entry and not shutil.which(entry["command"]):
        row["problem"] = f"{name} starts us with {entry['command']}, which is not there. {again}"
    elif hooks and hooks != events:
        row["advice"] = f"{name} has no hook for {', '.join(each for each in events if each not in hooks)}. {again}"
    elif hooks and name == "codex" and not row["last_run"]:
        row["advice"] = "Codex has not run its hooks yet. Approve them there with /hooks."
    return row
