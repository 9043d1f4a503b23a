"""Arguments as models and their clients really send them: with empty placeholders, and with names of their own."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model.fields import decode_json

# Any text is a real value for these, even "null" or "[]".
_FREE_TEXT = {"content", "query", "fact"}
# For these, "0" is a name like any other.
_NAMES = {"scope", "thread", "key", "kb", "name"}
_EMPTY_WORDS = {"", '""', "''", "null", "none", "false", "0", "0.0"}
_OTHER_FALSE_WORDS = {"no", "n", "off", "f"}
# Clients add names that contain these words, such as `session_id`.
_GENERIC = {"id", "name", "action"}
_MOST_UNKNOWN = 20


def without_empty(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Many models fill in every optional argument with an empty value, so over MCP that means "not given"."""
    return {name: value for name, value in arguments.items() if not is_empty(name, value)}


def is_empty(name: str, value: Any) -> bool:
    if name in _FREE_TEXT and isinstance(value, str):
        return not value.strip()
    value = decode_json(value)
    if isinstance(value, list):
        return all(map(_is_placeholder, value))
    if not isinstance(value, str):
        return not value
    word = value.replace(",", " ").strip().lower()
    if word == "0" and name in _NAMES:
        return False
    return word in _EMPTY_WORDS or (name == "pinned" and word in _OTHER_FALSE_WORDS)


def _is_placeholder(item: Any) -> bool:
    """Whether an item of a list says nothing, like `""` or the link `{"id": "", "type": ""}`."""
    if isinstance(item, dict):
        return not any(item.values())
    return not item.strip() if isinstance(item, str) else item in (None, [])


def added_by_client(arguments: Mapping[str, Any], schema: Mapping[str, Any], reserved: Collection[str]) -> list[str]:
    """The unknown names that are safe to ignore. One that looks like a mistake of the model's is an error.

    `reserved` are real names that this tool does not take, such as another tool's.
    """
    valid = schema["properties"]
    unknown = sorted(arguments.keys() - valid.keys())
    incomplete = any(name not in arguments for name in schema.get("required", ()))
    for name in unknown:
        mistaken = incomplete or len(unknown) > _MOST_UNKNOWN or name in reserved or _is_near_miss(name[:60], valid)
        if mistaken and not is_empty(name, arguments[name]):
            raise InvalidInput(f"{name[:60]} is not an argument. The valid ones are {', '.join(valid)}.")
    return [name[:60] for name in unknown[:_MOST_UNKNOWN]]


def _is_near_miss(name: str, valid: Collection[str]) -> bool:
    """A misspelling (`tgas`, `createdAt`), a shortening (`pin`) or a longer form (`search_query`)."""
    if name.startswith("_"):
        return False
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)]
    spelled = "_".join(words)
    return (
        bool(get_close_matches(spelled, valid, cutoff=0.75))
        or any(real.startswith(spelled) for real in valid)
        or any(word in valid and word not in _GENERIC for word in words)
    )
