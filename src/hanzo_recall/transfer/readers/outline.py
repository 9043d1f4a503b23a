"""Markdown cut at its structure: headings first, then paragraphs and code blocks."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from hanzo_recall.transfer.splitting import PART_CHARS, line_groups, pieces

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_HEADING = re.compile(r".{1,200}")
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
    page: int | None = None


def parts_of(text: str, first_line: int = 1) -> Iterator[Part]:
    """Neighbouring blocks under one heading are joined while they fit in a part."""
    held: Part | None = None
    for block in _blocks(text, first_line):
        joins = held and held.headings == block.headings and not (held.category or block.category)
        if held and joins and len(held.text) + len(block.text) < PART_CHARS:
            held = held._replace(text=f"{held.text}\n\n{block.text}".strip("\n"), prose=f"{held.prose}\n{block.prose}")
            continue
        # An empty section becomes a part only if it has no subsection, which would repeat its heading.
        if held and (held.text or block.headings[: len(held.headings)] != held.headings):
            yield held
        held = block
    if held:
        yield held


def _blocks(text: str, first_line: int) -> Iterator[Part]:
    """Each heading, code block and observation, and the paragraphs between them, as they were written."""
    lines = [line.rstrip() for line in text.split("\n")]
    headings: dict[int, str] = {}
    done = 0

    def block(start: int, group: list[str], category: str | None = None, *, code: bool = False) -> Iterator[Part]:
        for piece in pieces("\n".join(group), PART_CHARS):
            yield Part(first_line + start, tuple(headings.values()), piece, category, "" if code else piece)

    def paragraphs_before(end: int) -> Iterator[Part]:
        for start, group in line_groups(lines[done:end], done):
            yield from block(start, group)

    # Text pasted from a web page may have a no-break space after a # or a bullet.
    for token, following in pairwise([*_parser().parse(text.replace("\xa0", " ")), None]):
        if not token or not token.map or token.map[0] < done:
            continue
        start, end = token.map
        if token.type == "heading_open" and not token.level and following and _HEADING.fullmatch(following.content):
            yield from paragraphs_before(start)
            level = int(token.tag[1])
            headings = {above: title for above, title in headings.items() if above < level} | {level: following.content}
            yield Part(first_line + start, tuple(headings.values()), "", prose=following.content)
        elif token.type == "fence" and lines[start].lstrip().startswith(token.markup):
            yield from paragraphs_before(start)
            yield from block(start, lines[start:end], code=True)
        elif token.type == "list_item_open" and (observation := _OBSERVATION.match(lines[start])):
            yield from paragraphs_before(start)
            yield from block(start, lines[start:end], observation[1])
        else:
            continue
        done = end
    yield from paragraphs_before(len(lines))


@cache
def _parser() -> "MarkdownIt":
    """It finds only blocks, since the text inside them is kept as it is."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").disable(["inline", "reference", "html_block"])
