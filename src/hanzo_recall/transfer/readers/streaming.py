"""Recognising JSON by its keys, and reading it one record at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import IO, Any

from pydantic_core import from_json

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.reading import Problem
from hanzo_recall.transfer.sources import Source

RECORD_BYTES = 128 * 2**20
DEPTH = 200

Records = Iterator[tuple[str, Any] | Problem]

_TOO_LARGE = f"is over {RECORD_BYTES >> 20} MB, the limit for one record. Split it."
_LINES_TRIED = 20
_EVENTS_TRIED = 3_000
_HALF = re.compile(rb"\\u[dD][89a-fA-F]")
# A quote straight after a letter ends a key, since one inside a text would follow a backslash.
_NOT_A_NUMBER = re.compile(rb'(\w": ?)(?:NaN|-?Infinity)\b')
_ESCAPE = re.compile(rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)")


def has_keys(source: Source, *paths: str) -> bool:
    """Whether the file is JSON, or JSON Lines, with all these keys near its start.

    A path is spelt as ijson does: `results.item.id` is `id` in an item of the array `results`.
    """
    named = source.suffix in (".json", ".jsonl", ".ndjson")
    unnamed = source.suffix not in (".md", ".markdown", ".csv") and source.head.startswith(("{", "["))
    return (named or unnamed or "/" not in source.name) and _key_paths(source.head).issuperset(paths)


@lru_cache(maxsize=1)
def _key_paths(head: str) -> frozenset[str]:
    import ijson

    paths = set()
    # A broken line must not hide those after it.
    lines = [line for line in head.split("\n", _LINES_TRIED)[1:] if line.startswith("{")]
    for text in head, *lines:
        with suppress(ijson.JSONError, ValueError):
            events = ijson.parse(_mended(text.encode()), buf_size=256, use_float=True)
            for prefix, event, value in islice(events, _EVENTS_TRIED):
                if event == "map_key" and len(prefix) < 100:
                    paths.add(f"{prefix}.{value}" if prefix else value)
    return frozenset(paths)


def raw_lines(source: Source) -> Iterator[tuple[int, bytes | None]]:
    """Numbered lines; None for one that is past the limit."""
    with source.open() as stream:
        for number, line in enumerate(iter(partial(stream.readline, RECORD_BYTES), b""), 1):
            whole = len(line) < RECORD_BYTES
            yield number, line if whole else None
            while not whole and line and not line.endswith(b"\n"):
                line = stream.readline(2**20)


def json_lines(source: Source) -> Records:
    if source.head.startswith("\ufffd\ufffd"):
        raise UnicodeError
    for number, line in raw_lines(source):
        if line is None:
            yield Problem(f"line {number}", _TOO_LARGE)
        elif not line.isspace():
            try:
                yield f"line {number}", loads(line)
            except ValueError as error:
                yield Problem(f"line {number}", f"is not valid JSON in UTF-8 ({str(error).replace('line 1 ', '')}).")


def loads(line: bytes) -> Any:
    try:
        return from_json(line)
    except ValueError:
        return from_json(_mended(line.strip().removeprefix(b"\xef\xbb\xbf")))


def json_items(source: Source, key: str | None = None, noun: str = "record") -> Records:
    """The items of the array that is the file or that it has at `key`; with no such array, the file's values."""
    import ijson

    prefix = "item" if source.head.startswith("[") else f"{key}.item" if key else ""
    number = 0
    with source.open() as stream:
        metered = _Metered(stream)
        items = ijson.sendable_list()
        parser = ijson.items_coro(items, prefix, use_float=True, multiple_values=True)
        failure, data = None, b"-"
        while data and not failure:
            try:
                parser.send(data) if (data := metered.read()) else parser.close()
            except (ijson.JSONError, UnicodeError) as error:
                failure = error.args[0].decode(errors="replace") if type(error.args[0]) is bytes else str(error)
            for item in items:
                number, metered.taken = number + 1, 0
                yield f"{noun} {number}", item
            items.clear()
        if failure:
            reason = f"is not valid JSON in UTF-8 ({failure.splitlines()[0][:80]}), so the file's rest was not read."
            yield Problem(f"{noun} {number + 1}", reason)


def _mended(data: bytes) -> bytes:
    """Mend what real programs write: JavaScript half of an emoji, where it cut a text, and Python NaN."""
    if _HALF.search(data):
        data = _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)
    return _NOT_A_NUMBER.sub(rb"\1null", data) if b"NaN" in data or b"Infinity" in data else data


class _Metered:
    """Reads JSON in pieces, and refuses a record that is too large or too deep before the parser builds it."""

    _STRINGS = re.compile(rb'"[^"]*+"')
    _NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._rest = b""
        self._depth = 0
        self._in_string = False
        self.taken = 0

    def read(self) -> bytes:
        # The parser goes over an unfinished string again at each piece, so the pieces grow with the record.
        size, parts = max(2**16, self.taken // 4), [self._rest]
        # A piece ends at a comma, so never inside an escape or a word.
        while more := self._stream.read(size):
            self.taken += len(more)
            if self.taken > RECORD_BYTES:
                raise InvalidInput(f"has a record that {_TOO_LARGE}")
            parts.append(more)
            if b"," in more:
                break
        data = b"".join(parts)
        end = data.rfind(b",") + 1 if more else len(data)
        data, self._rest = data[:end], data[end:]
        self._check_depth(data)
        return _mended(data)

    def _check_depth(self, data: bytes) -> None:
        """ijson keeps a path for each level, so nesting costs it the square of the depth."""
        marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, self._NOT_STRUCTURE)
        marks = (b'"' * self._in_string + marks).replace(b'""', b"")
        outside, quote, _ = self._STRINGS.sub(b"", marks).partition(b'"')
        self._in_string = bool(quote)
        for mark in outside:
            self._depth += 1 if mark in b"[{" else -1
            if self._depth > DEPTH:
                raise InvalidInput(f"nests deeper than {DEPTH} levels. Flatten it.")
