"""Cutting long text at its most natural breaks."""

import re
from collections.abc import Iterator

PART_CHARS = 1_500
"""The size of a part of a document: several fit in one reply of recall."""

_HEADING = re.compile(r"#+ .{1,80}|\*\*.{1,80}\*\*|.{1,80}:")
_BREAKS = ("\n\n", "\n", ". ", "。", " ")


def pieces(text: str, size: int) -> Iterator[str]:
    """Pieces of at most `size` characters, which together hold all of the text but some white space."""
    start = 0
    while start < len(text):
        end = start + size
        if end < len(text):
            cuts = (at + len(mark) for mark in _BREAKS if (at := text.rfind(mark, start + size // 4, end)) >= 0)
            end = next(cuts, end)
        if piece := text[start:end].rstrip().lstrip("\n"):
            yield piece
        start = end


def paragraphs(text: str) -> Iterator[tuple[int, str]]:
    """Each paragraph with the number of its first line. A heading goes with what follows, and a long one is cut."""
    blocks: list[tuple[int, list[str]]] = []
    blank = True
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            blank = True
            continue
        if blank and not (blocks and len(blocks[-1][1]) == 1 and _HEADING.fullmatch(blocks[-1][1][0])):
            blocks.append((number, []))
        blocks[-1][1].append(line.rstrip())
        blank = False
    return ((number, piece) for number, lines in blocks for piece in pieces("\n".join(lines), PART_CHARS))
