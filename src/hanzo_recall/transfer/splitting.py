"""Cutting long text at its most natural breaks."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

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


def line_groups(lines: Iterable[str], first_number: int) -> Iterator[tuple[int, list[str]]]:
    """Each run of lines that are not empty, with the number of its first."""
    for filled, run in groupby(lines, bool):
        group = list(run)
        if filled:
            yield first_number, group
        first_number += len(group)


def paragraphs(text: str) -> Iterator[tuple[int, str]]:
    """Each paragraph with the number of its first line. A heading goes with what follows, and a long one is cut."""
    blocks: list[tuple[int, str]] = []
    for number, group in line_groups(map(str.rstrip, text.split("\n")), 1):
        if blocks and _HEADING.fullmatch(blocks[-1][1]):
            number, heading = blocks.pop()
            group.insert(0, heading)
        blocks.append((number, "\n".join(group)))
    return ((number, piece) for number, block in blocks for piece in pieces(block, PART_CHARS))
