"""Records, hits and filters, to SQL and back."""

from collections.abc import Iterable
from typing import Any

from hanzo_recall.model.record import Filter, Hit, Record, Vectors

RECORD = (
    "id, revision, key, slot, created_at, live_until, terms, array_to_string(labels, ' '), body, model, dims, vectors"
)
HIT = "id, slot, created_at, terms, CASE WHEN model = $1 THEN vectors END"
"""Its query takes the model as the first value."""


def records_of(rows: Iterable[Any]) -> list[Record]:
    return [Record._make((row[0].decode(), *row[1:9], None if row[9] is None else Vectors(*row[9:12]))) for row in rows]


def hits_of(rows: Iterable[Any]) -> list[Hit]:
    return [Hit(id.decode(), slot, created_at, terms, vectors) for id, slot, created_at, terms, vectors in rows]


def passing(where: Filter, values: list[Any]) -> str:
    """A condition on recall_records. It appends what the condition refers to to `values`."""
    tests: list[tuple[str, Any]] = [("labels && $", group) for group in where.labels]
    tests += [
        ("NOT labels && $", where.without or None),
        ("live_until > $", where.live_at),
        ("created_at >= $", where.since),
        ("created_at <= $", where.until),
    ]
    conditions = ["true"]
    for test, value in tests:
        if value is not None:
            values.append(value)
            conditions.append(f"{test}{len(values)}")
    return " AND ".join(conditions)
