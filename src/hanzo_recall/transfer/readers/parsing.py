"""Streaming JSON, and the spellings of values that several formats share."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import IO, Any

from pydantic_core import from_json

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.reading import Problem
from hanzo_recall.transfer.sources import Source

RECORD_BYTES = 128 * 2**20
DEPTH = 200

Records = Iterator[tuple[str, Any] | Problem]

_SURROGATE = re.compile(rb"\\\\|(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|(\\u[dD][89a-fA-F]\w\w)")
_TOO_LARGE = f"is over {RECORD_BYTES >> 20} MB, the limit for one record. Split it."


def is_json(source: Source, *keys: str) -> bool:
    """Whether the file looks like JSON, and has all these keys near its start."""
    looks = source.suffix in (".json", ".jsonl", ".ndjson") or (
        source.suffix not in (".md", ".markdown", ".csv") and re.match(r'(\[\s*)?\{\s*"', source.head)
    )
    return bool(looks) and all(re.search(rf'"{key}"\s*:', source.head) for key in keys)


def raw_lines(source: Source) -> Iterator[tuple[int, bytes | None]]:
    """Numbered lines; None for one that is past the limit."""
    with source.open() as stream:
        for number, line in enumerate(iter(partial(stream.readline, RECORD_BYTES), b""), 1):
            whole = len(line) < RECORD_BYTES
            yield number, line if whole else None
            while not whole and line and not line.endswith(b"\n"):
                line = stream.readline(2**20)


def json_lines(source: Source) -> Records:
    for number, line in raw_lines(source):
        if line is None:
            yield Problem(f"line {number}", _TOO_LARGE)
        elif not line.isspace():
            try:
                yield f"line {number}", loads(line)
            except ValueError as error:
                yield Problem(f"line {number}", f"is not valid JSON ({str(error).replace('line 1 ', '')}).")


def loads(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        # Text that a JavaScript program cut in the middle of an emoji holds half a surrogate pair.
        mended = _SURROGATE.sub(lambda found: rb"\ufffd" if found[2] else found[0], data)
        return from_json(mended.removeprefix(b"\xef\xbb\xbf"))


def json_items(source: Source, key: str = "", noun: str = "record") -> Records:
    """The items of the array that is the file, or that the file has at `key`, one at a time."""
    import ijson

    prefix = "item" if source.head.startswith("[") else f"{key}.item"
    number = 0
    with source.open() as stream:
        metered = _Metered(stream)
        try:
            for number, item in enumerate(ijson.items(metered, prefix, use_float=True), 1):
                metered.taken = 0
                yield f"{noun} {number}", item
        except (ijson.JSONError, UnicodeError) as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            reason = f"is not valid JSON ({cause.partition(chr(10))[0][:80]}), so the rest of the file was not read."
            yield Problem(f"{noun} {number + 1}", reason)


class _Metered:
    """A stream that refuses a record which is too large or too deep, before the parser has built it."""

    _STRINGS = re.compile(rb'"[^"]*+"')
    _NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._depth = 0
        self._in_string = False
        self.taken = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        while data.endswith(b"\\") and len(data) < RECORD_BYTES and (more := self._stream.read(size + 1)):
            data += more
        self.taken += len(data)
        if self.taken > RECORD_BYTES:
            raise InvalidInput(f"has a record that {_TOO_LARGE}")
        # ijson keeps a path for each level, so deep nesting costs it the square of the depth.
        marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, self._NOT_STRUCTURE)
        outside, quote, _ = self._STRINGS.sub(b"", b'"' * self._in_string + marks).partition(b'"')
        self._in_string = bool(quote)
        for mark in outside:
            self._depth += 1 if mark in b"[{" else -1
            if self._depth > DEPTH:
                raise InvalidInput(f"nests deeper than {DEPTH} levels. Flatten it.")
        return data


def moment(value: Any) -> Any:
    """A time from seconds or milliseconds since the epoch. Anything else is left for the checks."""
    if type(value) not in (int, float):
        return value
    return datetime.fromtimestamp(value / 1000 if abs(value) > 1e11 else value, UTC).isoformat()


def decoded(value: Any) -> Any:
    """A value that a database may hold as JSON text. Text that is no JSON stays as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value


def metadata_of(own: Any, **more: Any) -> dict[str, Any]:
    """A record's own metadata, and those of its other fields that are set."""
    own = decoded(own) or {}
    extra = {name: value for name, value in more.items() if value not in (None, "", {}, [])}
    return {**extra, **(own if isinstance(own, dict) else {"metadata": own})}
