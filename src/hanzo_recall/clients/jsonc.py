"""Changing one value in a JSON file that may have comments, and leaving every other character alone."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])", re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str
    start: int
    value: int
    end: int


def loads(text: str) -> Any:
    """An empty file is an empty object."""
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set the value at a path of keys, making the objects on the way. None removes it."""
    if not _plain(text).strip():
        return text if value is None else put(text + "\n" * bool(text.strip()) + "{}\n", path, value)
    plain = _plain(text)
    opening = len(plain) - len(plain.lstrip())
    for depth, key in enumerate(path):
        members, closing = _members(plain, opening)
        found = next((member for member in reversed(members) if member.key == key), None)
        if found is None:
            for inner in reversed(path[depth + 1 :]):
                value = None if value is None else {inner: value}
            return text if value is None else _insert(text, members, closing, depth, key, value)
        opening = found.value
    assert found
    if value is None:
        return _remove(text, members, found)
    return text[: found.value] + _render(text, value, depth) + text[found.end :]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\r\n]", " ", found[0]), text)


def _plain(text: str) -> str:
    """Strict JSON in which everything is at the same offset."""
    return _blanked(_LAST_COMMA, _blanked(_COMMENT, text))


def _skip(plain: str, at: int) -> int:
    gap = _GAP.match(plain, at)
    return gap.end() if gap else at


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    if plain[opening] != "{":
        raise ValueError(f"line {plain.count(chr(10), 0, opening) + 1} should hold an object")
    members, at = [], _skip(plain, opening + 1)
    while plain[at] != "}":
        key, after_key = _decode(plain, at)
        value = _skip(plain, after_key)
        members.append(_Member(key, at, value, _decode(plain, value)[1]))
        at = _skip(plain, members[-1].end)
    return members, at


def _layout(text: str) -> tuple[str, str]:
    indent = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return "\r\n" if "\r\n" in text else "\n", indent[1] if indent else "  "


def _render(text: str, value: Any, depth: int) -> str:
    newline, indent = _layout(text)
    return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", newline + indent * (depth + 1))


def _comma_after(text: str, end: int) -> int | None:
    rest = _blanked(_COMMENT, text[end:])
    return end + rest.index(",") if rest.lstrip().startswith(",") else None


def _insert(text: str, members: list[_Member], closing: int, depth: int, key: str, value: Any) -> str:
    newline, indent = _layout(text)
    head = text[:closing].rstrip()
    tail = text[len(head) :] if "\n" in text[len(head) : closing] else newline + indent * depth + text[closing:]
    entry = f"{newline}{indent * (depth + 1)}{json.dumps(key)}: {_render(text, value, depth)}"
    if members and _comma_after(text, end := members[-1].end) is None:
        return f"{head[:end]},{head[end:]}{entry}{tail}"
    return head + entry + "," * bool(members) + tail


def _remove(text: str, members: list[_Member], member: _Member) -> str:
    head, tail = text[: member.start], text[member.end :]
    if (comma := _comma_after(text, member.end)) is not None:
        tail = text[member.end : comma] + text[comma + 1 :]
    elif len(members) > 1 and (comma := _comma_after(text, members[-2].end)) is not None:
        head = head[:comma] + head[comma + 1 :]
    # Its line goes with it, unless something follows there that a comment above would then swallow.
    return (head.rstrip() if re.match(r"[ \t]*\r?\n", tail) else head) + tail
