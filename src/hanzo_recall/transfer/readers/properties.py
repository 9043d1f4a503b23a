"""A note's properties, as Obsidian calls its front matter, in a form that search can find."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_NOT_TEXT = {"title", "name", "permalink", "created", "created_at", "date", "cssclass", "cssclasses", "layout"}
# Basic Memory and Claude Code write these for their own use. Their notes have a `permalink` or a `name`.
_BOOKKEEPING = {"type", "originSessionId"}
_LINK = re.compile(r"\[\[([^\[\]\n]++)\]\]")


def properties_of(front: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each property that says something in words or numbers, with its values as text."""
    left_out = _NOT_TEXT | _BOOKKEEPING if front.keys() & {"permalink", "name"} else _NOT_TEXT
    for name, value in front.items():
        if name not in left_out and (text := ", ".join(_texts(value))):
            yield name, text


def without_brackets(text: str) -> str:
    return _LINK.sub(lambda link: link[1].replace("|", ", "), text)


def _texts(value: Any) -> Iterator[str]:
    match value:
        case [[str(target)]]:
            # YAML reads a [[link]] that has no quotes as a list in a list.
            yield f"[[{target}]]"
        case list():
            yield from (text for item in value for text in _texts(item))
        case dict():
            yield from (f"{name}: {text}" for name, item in value.items() for text in _texts(item))
        case None | bool():
            pass
        case _ if text := str(value).strip():
            yield text
