"""Changing one value in a TOML file, and keeping its comments and layout."""

import tomllib
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def loads(text: str) -> dict[str, Any]:
    """Floats stay text, so that two readings of a file that holds `nan` are equal."""
    return tomllib.loads(text, parse_float=str)


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set the value at a path of keys. None removes it. A value whose own table is missing must be a table."""
    document = tomlkit.parse(text)
    parent: Any = document
    for key in path[:-1]:
        parent = parent.get(key, {})
    if value is None:
        del parent[path[-1]]
        return _with_comments_of(text, document.as_string())
    if isinstance(value, dict) and not isinstance(parent, InlineTable):
        # tomlkit would put the header beside the sibling tables. Among dotted keys, it then captures the keys below.
        table = f"[{'.'.join(path)}]\n{tomlkit.dumps(value)}"
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        return text + (gap + table).replace("\n", "\r\n" if "\r\n" in text else "\n")
    parent[path[-1]] = value
    return document.as_string()


def _with_comments_of(before: str, after: str) -> str:
    """tomlkit removes the comments below a table along with it, though they usually describe the next one."""
    old, new, lines = before.splitlines(keepends=True), after.splitlines(keepends=True), []
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "delete":
            lines += [line for line in old[old_start:old_end] if line.lstrip().startswith("#")]
        lines += new[new_start:new_end]
    return "".join(lines)
