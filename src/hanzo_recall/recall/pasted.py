"""Finding what a pasted error, stack trace or log is about."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PASTED_LINES, _PASTED_CHARS = 3, 2_000
_LINE_CHARS = 2_000
_MESSAGE_LINES = 3
# How much of each kind of line is kept.
_MESSAGE_CHARS, _OTHER_CHARS, _FRAME_CHARS = 1_000, 4_000, 2_000
_OTHER_WEIGHT, _FRAME_WEIGHT = 0.6, 0.25

_FRAME = re.compile(
    r"""
    \s+(?:at|from|in)\s                   # JavaScript, Java, .NET, Ruby
    | \s*File\ ".{1,500}",\ line\ \d      # Python
    | \s*(?:\#\d+|\d+:)\s                 # C, Rust, PHP
    | \s*\S{1,500}\.\w+:\d+(?:\ \+0x\w+|:\ in\ \S+)?$  # Go, pytest
    | [\w./*()-]{1,500}\([^()]*\)$        # Go
    | Traceback\ \(
    """,
    re.VERBOSE,
)
_PYTHON_FRAME = re.compile(r'\s*File "')
_ERROR = re.compile(
    r"error|exception|\berr\b|err_|fail|fatal|panic|denied|refused|cannot|can't|could not|unable|not found|no such"
    r"|invalid|timed out|^e\s"
)
_ROUTINE = re.compile(r"\b(?:INFO|DEBUG|TRACE)\b")
_TIMESTAMP = re.compile(r"\b(?:\d{4}[-/]\d\d[-/]\d\d[T ]?)?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?")
_DIGITS = re.compile(r"\d+")


class Part(NamedTuple):
    text: str
    weight: float
    """How much its words count in a search, up to 1."""


def is_pasted(text: str) -> bool:
    return text.strip().count("\n") + 1 >= _PASTED_LINES or len(text) > _PASTED_CHARS


def parts_of(text: str) -> list[Part]:
    """A text's error messages, its other lines and its stack frames, the weightiest first and each of bounded size."""
    messages: dict[str, str] = {}
    others: dict[str, str] = {}
    frames: dict[str, str] = {}
    in_python_frame, message_lines = False, 0
    for line in _lines(text):
        # Python prints a line of source, further indented, under each frame.
        in_python_frame = bool(_PYTHON_FRAME.match(line)) or (in_python_frame and line.startswith("    "))
        is_frame = in_python_frame or _FRAME.match(line)
        # The cause often follows the line that says "error".
        message_lines = _MESSAGE_LINES if not is_frame and _ERROR.search(line.lower()) else message_lines - 1
        kind = frames if is_frame else messages if message_lines > 0 and not _ROUTINE.search(line) else others
        # A log repeats its lines with other times and ids.
        kind.setdefault(_DIGITS.sub("", line), _TIMESTAMP.sub("", line).strip())
    parts = [
        Part(_ends(messages, _MESSAGE_CHARS), 1.0),
        Part(_ends(others, _OTHER_CHARS), _OTHER_WEIGHT if messages else 1.0),
        Part(_ends(frames, _FRAME_CHARS), _FRAME_WEIGHT),
    ]
    return [part for part in parts if part.text] or parts[:1]


def gist(parts: list[Part]) -> str:
    """The text to embed: a model reads only so much, and frames would drown the message."""
    wording = [part.text for part in parts if part.weight > _FRAME_WEIGHT] or [part.text for part in parts]
    return "\n".join(wording)[:_MESSAGE_CHARS]


def _lines(text: str) -> Iterator[str]:
    for line in filter(str.strip, text.splitlines()):
        yield from (line[start : start + _LINE_CHARS] for start in range(0, len(line), _LINE_CHARS))


def _ends(lines: dict[str, str], room: int) -> str:
    """The start and the end of these lines, where a request or a cause usually stands."""
    text = "\n".join(lines.values())
    return text if len(text) <= room else f"{text[: room // 2]}\n{text[-room // 2 :]}"
