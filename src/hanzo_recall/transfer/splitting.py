"""Cutting long text at its most natural breaks."""

from collections.abc import Iterator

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
