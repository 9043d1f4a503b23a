"""Markdown cut at its structure: headings first, then paragraphs and code blocks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hanzo_recall.transfer.splitting import PART_CHARS, pieces

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(\S.{0,200})")
_UNDERLINE = re.compile(r" {0,3}(?:(={3,})|-{3,})")
_FENCE = re.compile(r"[ \t]*+(`{3,}+(?!.*`)|~{3,}+)")
# Neither a checkbox, a link nor a date is a category.
_OBSERVATION = re.compile(r"[-*+]\s\[([^\W\d][\w\s/-]{1,40})\]\s+\S")


class Part(NamedTuple):
    line: int
    headings: tuple[str, ...]
    text: str
    category: str | None = None
    """Set for an observation, which Basic Memory writes as `- [category] text`."""
    prose: str = ""
    """The text outside code blocks, where tags and links count."""


def parts_of(text: str, first_line: int = 1) -> Iterator[Part]:
    """Neighbouring blocks under one heading are joined while they fit in a part."""
    held: Part | None = None
    for block in _blocks(text, first_line):
        joins = held and held.headings == block.headings and not (held.category or block.category)
        if held and joins and len(held.text) + len(block.text) < PART_CHARS:
            held = held._replace(text=f"{held.text}\n\n{block.text}".strip("\n"), prose=f"{held.prose}\n{block.prose}")
            continue
        # A heading with nothing under it is a part only if no other part names it.
        if held and (held.text or block.headings[: len(held.headings)] != held.headings):
            yield held
        held = block
    if held:
        yield held


def _blocks(text: str, first_line: int) -> Iterator[Part]:
    path: dict[int, str] = {}
    lines: list[str] = []
    start, fence, category = first_line, "", None

    def ended() -> Iterator[Part]:
        for piece in pieces("\n".join(lines), PART_CHARS):
            yield Part(start, tuple(path.values()), piece, category, "" if fence else piece)
        lines.clear()

    for number, line in enumerate(map(str.rstrip, text.split("\n")), first_line):
        if fence:
            lines.append(line)
            if line.lstrip().startswith(fence) and not line.lstrip().strip(fence[0]):
                yield from ended()
                fence = ""
            continue
        heading = (
            (len(found[1]), found[2].removesuffix(f" {found[1]}")) if (found := _HEADING.fullmatch(line)) else None
        )
        if len(lines) == 1 and len(lines[0]) < 200 and lines[0][0].isalnum() and (found := _UNDERLINE.fullmatch(line)):
            heading = 1 if found[1] else 2, lines.pop()
        opening, observation = _FENCE.match(line), _OBSERVATION.match(line)
        if heading or opening or observation or not line or (category and not line[0].isspace()):
            yield from ended()
        if heading:
            path = {level: title for level, title in path.items() if level < heading[0]} | dict([heading])
            yield Part(number, tuple(path.values()), "", prose=heading[1])
        elif line:
            if not lines:
                start, fence, category = number, opening[1] if opening else "", observation[1] if observation else None
            lines.append(line)
    yield from ended()
