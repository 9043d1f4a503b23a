"""Our own JSON Lines, and any JSON whose records have `content`."""

import re
from contextlib import suppress
from typing import Any, get_args

from hanzo_recall.errors import InvalidInput
from hanzo_recall.export_format import VERSION, VERSION_FIELD
from hanzo_recall.model.memory import EDITABLE, ENDINGS, Kind, Memory
from hanzo_recall.transfer.readers.streaming import Records, has_keys, json_items, json_lines, loads, raw_lines
from hanzo_recall.transfer.readers.values import metadata_of, moment, name_of
from hanzo_recall.transfer.reading import Entries, Entry, Problem, Reader, each
from hanzo_recall.transfer.sources import Source

_EXPORTED = frozenset(Memory.__annotations__) - {"purged"} | {"history", "version", VERSION_FIELD}
# Other programs' ids and sources mean something else than ours, and would collide with them.
_PLAIN = frozenset({*EDITABLE, *ENDINGS, "updated_at", "supersedes"})
_CURRENT = f'{{"{VERSION_FIELD}":{VERSION},"id":'.encode()
# A ChatGPT export has this file, whose records have `content` too.
_NOT_MEMORIES = "/message_feedback.json", "/model_comparisons.json"


def convert(place: str, record: Any) -> Entries:
    if not isinstance(record, dict):
        raise ValueError('must be a JSON object, such as {"content": "some text"}')
    exported = record.get(VERSION_FIELD) is not None
    if exported and "purged" in record:
        return  # The marker of a purge, from a sync folder. An import erases nothing.
    user = None if exported else name_of(record.get("user_id"))
    known = _EXPORTED if exported else _PLAIN if record.get("kind") in get_args(Kind) else _PLAIN - {"kind"}
    if not record.keys() <= known:
        others = {name: record.pop(name) for name in list(record) if name not in known}
        record["metadata"] = {**others, **metadata_of(record.get("metadata"))}
    if "created_at" in record:
        record["created_at"] = moment(record["created_at"])
    yield Entry(place, record, user=user)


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


def _records(source: Source) -> Records:
    return json_items(source, "memories" if has_keys(source, "memories") else None)


def _vet_records(source: Source) -> None:
    if VERSION_FIELD in source.head:
        for record in _records(source):
            if not isinstance(record, Problem):
                _check_version(source, *record)


def _is_json(source: Source) -> bool:
    if source.name.endswith(_NOT_MEMORIES):
        return False
    indented = re.match(r"\{\s*\n", source.head) and has_keys(source, "content")
    return bool(indented) or has_keys(source, "item.content") or has_keys(source, "memories.item.content")


def _is_lines(source: Source) -> bool:
    by_name = source.suffix in (".jsonl", ".ndjson") or (not source.suffix and source.opener and not source.size)
    return bool(by_name or has_keys(source, "content") or has_keys(source, VERSION_FIELD)) and not _is_json(source)


LINES = Reader(
    "JSON Lines", _is_lines, lambda s: each(json_lines(s), convert), general=True, splits=False, vet=_vet_lines
)
ARRAY = Reader("JSON", _is_json, lambda s: each(_records(s), convert), general=True, vet=_vet_records)
