"""A LangGraph value as a memory's content and metadata, and back.

The content has a `name: value` line for each indexed field, so that people can read and edit it. The metadata holds
the other fields, and a copy of each short one, by which the store filters.
"""

import json
import math
import re
from collections.abc import Collection, Mapping
from typing import Any
from zlib import crc32

from pydantic_core import from_json

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import limits

BOOKKEEPING = "_langgraph"
"""The metadata key for the content's `checksum`, the `main` and `unindexed` fields' names, and the `ttl`."""

_SHORT_CHARS = 200
_NO_FIELDS = "{}"
_INDENT = "\n  "
_BARE_NAME = r"\w(?:[\w .-]*\w)?"
_IS_BARE = re.compile(_BARE_NAME)
_FIELD_START = re.compile(rf'^({_BARE_NAME}|"(?:[^"\\\n]|\\.)*"): ', re.MULTILINE)
_JSON_ESCAPE = re.compile(r"\\.")
_JSON_STARTS = frozenset('"[{-0123456789tfn')


def is_short(value: object) -> bool:
    """Whether a field with this value is always in the metadata."""
    if isinstance(value, str):
        return len(value) <= _SHORT_CHARS
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def check_json(value: object, depth: int = 1) -> None:
    """Refuse what JSON would alter or cannot hold."""
    if isinstance(value, dict | list | tuple):
        if depth > limits.METADATA_DEPTH:
            raise InvalidInput(f"value: nests deeper than {limits.METADATA_DEPTH} levels. Flatten it.")
        if isinstance(value, dict) and not all(isinstance(name, str) for name in value):
            raise InvalidInput("value: has a dict whose keys are not all strings. Convert them with str().")
        for item in value.values() if isinstance(value, dict) else value:
            check_json(item, depth + 1)
    elif not (value is None or isinstance(value, str) or is_short(value)):
        what = value if isinstance(value, float) else f"a {type(value).__name__}"
        raise InvalidInput(f"value: holds {what}, which JSON cannot. Convert it to text, a number, a list or a dict.")


def encode(value: Mapping[str, Any], indexed: Collection[str], ttl: float | None) -> dict[str, Any]:
    """The `content` and `metadata` for a value that has passed `check_json`."""
    shown = {name: item for name, item in value.items() if name in indexed or name == BOOKKEEPING}
    content = "\n".join(_line(name, item) for name, item in shown.items()) or _NO_FIELDS
    metadata = {name: item for name, item in value.items() if name not in shown or is_short(item)}
    texts = [name for name, item in shown.items() if isinstance(item, str)]
    bookkeeping = {
        "checksum": _checksum(content),
        "main": max(texts, key=lambda name: len(shown[name]), default=None),
        "unindexed": [name for name in value if name not in shown] or None,
        "ttl": ttl,
    }
    metadata[BOOKKEEPING] = {name: item for name, item in bookkeeping.items() if item is not None}
    if len(content) > limits.CONTENT_CHARS:
        raise InvalidInput(f"value: is over {limits.CONTENT_CHARS:,} characters as text. Split it into several items.")
    if len(json.dumps(metadata, ensure_ascii=False).encode(errors="replace")) > limits.METADATA_BYTES:
        raise InvalidInput(
            f"value: its short and unindexed fields are over {limits.METADATA_BYTES:,} bytes."
            " Split it into several items."
        )
    return {"content": content, "metadata": metadata}


def decode(content: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The value, with whatever a person has changed in the content or the metadata."""
    bookkeeping, fields = bookkeeping_of(metadata), _fields(content)
    copies = {name: item for name, item in metadata.items() if name != BOOKKEEPING}
    if fields is not None and bookkeeping.get("checksum") in (None, _checksum(content)):
        return fields | copies
    main = bookkeeping.get("main", "content")
    if fields is None or (fields and main not in fields and copies and fields.keys().isdisjoint(copies)):
        # The fields were replaced by prose.
        return copies | {main: content}
    return fields | {
        name: copies[name] for name in bookkeeping.get("unindexed", ()) if name in copies and name not in fields
    }


def bookkeeping_of(metadata: Mapping[str, Any]) -> dict[str, Any]:
    bookkeeping = metadata.get(BOOKKEEPING)
    return bookkeeping if isinstance(bookkeeping, dict) else {}


def _checksum(content: str) -> int:
    return crc32(content.encode(errors="replace"))


def _line(name: str, item: object) -> str:
    """Text is written as it is, unless it would be read back as something else. Anything else is JSON."""
    if not (isinstance(item, str) and item and item == item.strip() and _value(item) is item):
        # A line break after `\n` keeps the letter from joining the next word, which search would then miss.
        written = json.dumps(item, ensure_ascii=False)
        item = _JSON_ESCAPE.sub(lambda escape: escape[0] + "\n" * (escape[0][1] in "nrt"), written)
    shown = name if _IS_BARE.fullmatch(name) else json.dumps(name, ensure_ascii=False)
    return f"{shown}: {item}".replace("\n", _INDENT)


def _fields(content: str) -> dict[str, Any] | None:
    """None if the content does not start with a field. A line that starts none continues the one before it."""
    before, *parts = _FIELD_START.split(content)
    if before.strip() and content != _NO_FIELDS:
        return None
    return {
        _value(name) if name[0] == '"' else name: _value(text.replace(_INDENT, "\n").rstrip())
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


def _value(text: str) -> Any:
    if text[:1] in _JSON_STARTS:
        try:
            return from_json(text.replace("\n", ""), allow_inf_nan=False)
        except (ValueError, TypeError):
            pass
    return text
