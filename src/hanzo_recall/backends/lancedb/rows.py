"""The rows of the log table, and records to and from them."""

from enum import IntEnum
from typing import Any

import pyarrow as pa

from hanzo_recall.model.record import Record
from hanzo_recall.plugins.protocol import FORMAT

Row = dict[str, Any]

FORMAT_KEY = b"hanzo_recall_format"
ROW_ID = "_rowid"
_FIELDS = [*Record._fields[:-1], "model", "dims", "vectors"]


class Kind(IntEnum):
    RECORD = 0
    ERASED = 1
    STATE = 2
    """An entry of the store's state, with its key in the column `id` and its value in `note`."""
    MARK = 3
    """The same, for the backend's own bookkeeping."""


# Lance packs short values in blocks, and decodes a whole block to take one row.
_UNPACKED = {"lance-encoding:structural-encoding": "fullzip"}

SCHEMA = pa.schema(
    [
        ("seq", pa.int64()),  # the row id that its writer expected it to get
        ("stamp", pa.int64()),  # when it was sent, in nanoseconds; a writer knows its commit by this
        ("kind", pa.int8()),
        ("born", pa.int64()),  # the seq of the record's first write
        ("id", pa.string()),
        ("note", pa.string()),
        ("revision", pa.int64()),
        ("key", pa.string()),
        ("slot", pa.int64()),
        ("created_at", pa.int64()),
        ("live_until", pa.int64()),
        pa.field("terms", pa.large_string(), metadata=_UNPACKED),
        pa.field("labels", pa.large_string(), metadata=_UNPACKED),
        pa.field("body", pa.large_string(), metadata=_UNPACKED),
        ("model", pa.string()),
        ("dims", pa.int32()),
        pa.field("vectors", pa.large_binary(), metadata=_UNPACKED),
    ],
    metadata={FORMAT_KEY: str(FORMAT)},
)


def row_of(record: Record, born: int) -> Row:
    values = (*record[:-1], *(record.vectors or (None, None, None)))
    return dict(zip(_FIELDS, values, strict=True), kind=Kind.RECORD, born=born)


def marks(**values: int) -> list[Row]:
    return [{"kind": Kind.MARK, "id": name, "note": str(value)} for name, value in values.items()]


def tuples(rows: pa.Table, columns: list[str]) -> list[tuple[Any, ...]]:
    return list(zip(*(rows[name].to_pylist() for name in columns), strict=True))
