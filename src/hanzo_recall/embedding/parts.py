"""Cutting a long text into parts, each of which gets its own vector."""

import re

VERSION = 1
"""Part of every model's identity, since stored vectors line up only with the cuts that made them."""

# Parts are measured in bytes, which predict token counts across scripts better than characters do.
_BYTES = 500
# Where to cut, in order of preference: after the last paragraph, sentence or line, clause, or word that fits.
_BREAKS = [
    re.compile(".*" + each, re.DOTALL)
    for each in (r"\n[ \t\r]*\n", r"(?:[.!?]\s|[。！？\n])", r"(?:[,;:]\s|[，、；])", r"\s")
]


def starts(text: str) -> list[int]:
    """The character offset of each part. The first is 0."""
    found = [0]
    while len(ahead := text[found[-1] : found[-1] + 2 * _BYTES].encode(errors="replace")) > _BYTES:
        # The last two parts share what is left, since a part of a few words would be close to too many queries.
        room = len(ahead[: min(_BYTES, len(ahead) * 2 // 3)].decode(errors="ignore"))
        earliest, latest = found[-1] + room // 2, found[-1] + room
        breaks = (each.match(text, earliest, latest) for each in _BREAKS)
        found.append(next((each.end() for each in breaks if each), latest))
    return found


def split(text: str) -> list[str]:
    offsets = starts(text)
    return [text[start:end] for start, end in zip(offsets, [*offsets[1:], len(text)], strict=True)]
