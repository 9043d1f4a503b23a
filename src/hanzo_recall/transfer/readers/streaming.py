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
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# Only a value matches: inside a string, the quote before the colon would be escaped.
_NOT_A_NUMBER = re.compile(rb'(\w": ?)(?:NaN|-?Infinity)\b')
# The group is a lone surrogate. The other branches skip an escaped backslash and a valid pair.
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
    # In JSON Lines, each line is also parsed alone, in case an earlier one is broken.
    lines = [line for line in head.split("\n", _LINES_TRIED)[1:] if line.startswith("{")]
    for text in head, *lines:
        with suppress(ijson.JSONError, ValueError):
            events = ijson.parse(_repaired(text.encode()), buf_size=256, use_float=True)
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
        return from_json(_repaired(line.strip().removeprefix(b"\xef\xbb\xbf")))


def json_items(source: Source, key: str | None = None, noun: str = "record") -> Records:
    """The items of the array that is the file or that it has at `key`; with no such array, the file's values."""
    import ijson

    prefix = "item" if source.head.startswith("[") else f"{key}.item" if key else ""
    number = 0
    with source.open() as stream:
        chunks = _ChunkReader(stream)
        items = ijson.sendable_list()
        parser = ijson.items_coro(items, prefix, use_float=True, multiple_values=True)
        failure, data = None, b"-"
        while data and not failure:
            try:
                parser.send(data) if (data := chunks.read()) else parser.close()
            except (ijson.JSONError, UnicodeError) as error:
                failure = error.args[0].decode(errors="replace") if type(error.args[0]) is bytes else str(error)
            for item in items:
                number, chunks.taken = number + 1, 0
                yield f"{noun} {number}", item
            items.clear()
        if failure:
            reason = f"is not valid JSON in UTF-8 ({failure.splitlines()[0][:80]}), so the file's rest was not read."
            yield Problem(f"{noun} {number + 1}", reason)


def _repaired(data: bytes) -> bytes:
    """Repair two faults that real exports have: lone surrogates from JavaScript, and NaN from Python."""
    if _SURROGATE.search(data):
        data = _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)
    return _NOT_A_NUMBER.sub(rb"\1null", data) if b"NaN" in data or b"Infinity" in data else data


class _ChunkReader:
    """Reads JSON in chunks, and refuses a record that is too large or too deep before the parser builds it."""

    _STRINGS = re.compile(rb'"[^"]*+"')
    _NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._rest = b""
        self._depth = 0
        self._in_string = False
        self.taken = 0
        """Bytes read since the last whole record."""

    def read(self) -> bytes:
        # The parser rescans an unfinished string for each chunk, so chunks grow with the record to keep time linear.
        size, parts = max(2**16, self.taken // 4), [self._rest]
        # A chunk ends at a comma, so that `_repaired` never sees half an escape or half a NaN.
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
        return _repaired(data)

    def _check_depth(self, data: bytes) -> None:
        """ijson keeps a path for each level, so its memory is quadratic in the depth."""
        marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, self._NOT_STRUCTURE)
        marks = (b'"' * self._in_string + marks).replace(b'""', b"")
        outside, quote, _ = self._STRINGS.sub(b"", marks).partition(b'"')
        self._in_string = bool(quote)
        for mark in outside:
            self._depth += 1 if mark in b"[{" else -1
            if self._depth > DEPTH:
                raise InvalidInput(f"nests deeper than {DEPTH} levels. Flatten it.")
