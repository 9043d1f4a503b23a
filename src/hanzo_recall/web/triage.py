"""Telling heavy requests, which may keep a process busy for long, from light ones."""

import re
from time import monotonic
from typing import Any

from pydantic_core import from_json

from hanzo_recall.access.guard import Usage

_LIGHT_BODY_BYTES = 8_000
_LIGHT_RESULTS = 50
_LIGHT_READ_CHARS = 2_000_000
_HEAVY_SECONDS = 60
# The work of these is bounded by their arguments. Any other operation may go through a whole scope.
_LIGHT = {
    *("remember", "remember_many", "recall", "get", "update", "forget", "restore", "edit_many", "backends"),
    *("whoami", "status", "overview", "search", "facets", "inspect", "thread", "activity", "pulse", "briefing"),
}
_DEEP_CURSOR = re.compile(r"n\d{3}")


class Triage:
    """A request is heavy by what it asks, or because one of the same token has lately read a lot."""

    def __init__(self) -> None:
        self._heavy_until: dict[str, float] = {}

    def is_heavy(self, token: str, path: str, body: bytes) -> bool:
        return monotonic() < self._heavy_until.get(token, 0) or _looks_heavy(path, body)

    def record(self, token: str, usage: Usage) -> None:
        """Call it after a request that was taken for light."""
        if usage.chars > _LIGHT_READ_CHARS:
            self._heavy_until[token] = monotonic() + _HEAVY_SECONDS


def _looks_heavy(path: str, body: bytes) -> bool:
    """A malformed request is light, since it is only refused."""
    if len(body) > _LIGHT_BODY_BYTES or (path != "/mcp" and path.removeprefix("/api/") not in _LIGHT):
        return True
    try:
        given = from_json(body or b"{}")
    except ValueError:
        return False
    match given:
        case {"query": query} if query and path == "/api/facets":
            return True
        case dict() if path != "/mcp":
            return _asks_much(given)
        case {"method": "prompts/get"} | {"params": {"arguments": {"kb_action": "delete"}}}:
            return True
        case {"params": {"arguments": dict(arguments)}}:
            return _asks_much(arguments)
    return False


def _asks_much(arguments: dict[str, Any]) -> bool:
    try:
        many = float(arguments.get("limit") or 0) > _LIGHT_RESULTS
    except (TypeError, ValueError, OverflowError):
        return False
    return many or bool(arguments.get("purge") or _DEEP_CURSOR.match(str(arguments.get("cursor"))))
