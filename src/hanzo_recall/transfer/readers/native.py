"""Our own JSON Lines, and any JSON whose records have `content`."""

import re
from contextlib import suppress
from typing import Any

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model.memory import Memory
from hanzo_recall.transfer.checking import VERSION, VERSION_FIELD
from hanzo_recall.transfer.readers.parsing import is_json, json_items, json_lines, loads, metadata_of, moment, raw_lines
from hanzo_recall.transfer.reading import Entry, Found, Reader, each
from hanzo_recall.transfer.sources import Source

_EXPORTED = frozenset(Memory.__annotations__)
# Other programs' ids and sources mean something else than ours, and would collide with them.
_PLAIN = _EXPORTED - {"id", "source", "position", "author", "history"}
_CURRENT = f'{{"{VERSION_FIELD}":{VERSION},"id":'.encode()
_WRAPPED = re.compile(r'\{.{0,2000}?"memories"\s*:\s*\[', re.DOTALL)


def convert(place: str, record: Any) -> Found:
    if not isinstance(record, dict):
        raise ValueError('must be a JSON object, such as {"content": "some text"}')
    exported = record.pop(VERSION_FIELD, None) is not None
    known = _EXPORTED if exported else _PLAIN
    if not record.keys() <= known:
        others = {name: record.pop(name) for name in list(record) if name not in known}
        record["metadata"] = {**others, **metadata_of(record.get("metadata"))}
    if "created_at" in record:
        record["created_at"] = moment(record["created_at"])
    yield Entry(place, record)


def _check_version(source: Source, place: str, record: Any) -> None:
    version = record.get(VERSION_FIELD, VERSION) if isinstance(record, dict) else VERSION
    if type(version) not in (int, float) or version > VERSION:
        raise InvalidInput(
            f"{source.name}, {place}, has format version {str(version)[:20]}, from a newer hanzo-recall; this one"
            f" reads up to {VERSION}. Upgrade hanzo-recall. Nothing was imported."
        )


def _vet_lines(source: Source) -> None:
    for number, line in raw_lines(source):
        if line and not line.startswith(_CURRENT) and VERSION_FIELD.encode() in line:
            record = None
            with suppress(ValueError):
                record = loads(line)
            _check_version(source, f"line {number}", record)


def _vet_array(source: Source) -> None:
    if VERSION_FIELD in source.head:
        for place, record in json_items(source, "memories"):
            _check_version(source, place, record)


def _is_array(source: Source) -> bool:
    wrapped = source.suffix == ".json" and _WRAPPED.match(source.head)
    return is_json(source, "content") and bool(wrapped or re.match(r"\[\s*\{", source.head))


def _is_lines(source: Source) -> bool:
    named = source.suffix in (".jsonl", ".ndjson")
    return (named or is_json(source, "content") or is_json(source, VERSION_FIELD)) and not _is_array(source)


LINES = Reader(
    "JSON Lines", _is_lines, lambda s: each(json_lines(s), convert), general=True, splits=False, vet=_vet_lines
)
ARRAY = Reader("JSON", _is_array, lambda s: each(json_items(s, "memories"), convert), general=True, vet=_vet_array)
