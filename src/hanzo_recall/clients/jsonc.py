"""Changing one value in a JSON file that may have comments, and leaving every other character alone."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])", re.DOTALL)
_SEPARATORS = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    """A member of an object, with the offsets of its key, its value and its end."""

    key: str
    start: int
    value: int
    end: int


def loads(text: str) -> Any:
    """An empty file is an empty object."""
    plain = _strict_json(text)
    return json.loads(plain) if plain.strip() else {}


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set the value at a path of keys, making the objects on the way. None removes it."""
    if not _strict_json(text).strip():
        return text if value is None else put(text + "\n" * bool(text.strip()) + "{}\n", path, value)
    plain = _strict_json(text)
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


def _blank_out(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\r\n]", " ", found[0]), text)


def _strict_json(text: str) -> str:
    """The text with spaces in place of comments and trailing commas, so that all offsets stay the same."""
    return _blank_out(_TRAILING_COMMA, _blank_out(_COMMENT, text))


def _skip_separators(plain: str, at: int) -> int:
    gap = _SEPARATORS.match(plain, at)
    return gap.end() if gap else at


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    if plain[opening] != "{":
        raise ValueError(f"line {plain.count(chr(10), 0, opening) + 1} should hold an object")
    members, at = [], _skip_separators(plain, opening + 1)
    while plain[at] != "}":
        key, after_key = _decode(plain, at)
        value = _skip_separators(plain, after_key)
        members.append(_Member(key, at, value, _decode(plain, value)[1]))
        at = _skip_separators(plain, members[-1].end)
    return members, at


def _newline_and_indent(text: str) -> tuple[str, str]:
    indent = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return "\r\n" if "\r\n" in text else "\n", indent[1] if indent else "  "


def _render(text: str, value: Any, depth: int) -> str:
    newline, indent = _newline_and_indent(text)
    return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", newline + indent * (depth + 1))


def _comma_after(text: str, end: int) -> int | None:
    rest = _blank_out(_COMMENT, text[end:])
    return end + rest.index(",") if rest.lstrip().startswith(",") else None


def _insert(text: str, members: list[_Member], closing: int, depth: int, key: str, value: Any) -> str:
    newline, indent = _newline_and_indent(text)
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
    # Remove its line too, unless more follows on it: that could end up inside a // comment on the line above.
    return (head.rstrip() if re.match(r"[ \t]*\r?\n", tail) else head) + tail
