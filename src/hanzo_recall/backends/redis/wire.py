"""Records and filters as the scripts take them, and their replies as records and hits."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from pydantic_core import to_json

from hanzo_recall.model.labels import digest
from hanzo_recall.model.record import Filter, Hit, Record, Vectors
from hanzo_recall.model.times import FOREVER

_SHIFT = 2**63


class Reply(NamedTuple):
    value: Any
    data: bytes = b""
    """The bytes of vectors, end to end."""


def time_text(kind: str, moment: int) -> str:
    """Text that sorts as the times do. The kind is "c" for `created_at`, "e" for `live_until`."""
    return f"{kind}{min(max(moment + _SHIFT, 0), 2 * _SHIFT - 1):016x}"


def space_of(vectors: Vectors) -> str:
    """Vectors of one space can be compared. It starts with `model_digest`."""
    return f"{digest(vectors.model)}:{vectors.dims}"


def model_digest(model: str | None) -> str | bool:
    return model is not None and digest(model)


def floats(data: bytes) -> bytes:
    return array("f", array("b", data)).tobytes()


def arguments(record: Record, vector_sets: bool) -> tuple[bytes, bytes, bytes, bytes]:
    """The hit, the details, the vectors to keep and the vectors to index. Lua reads false as absent."""
    vectors = record.vectors
    details = (
        record.revision,
        record.key,
        str(record.slot),
        time_text("c", record.created_at),
        record.live_until != FOREVER and time_text("e", record.live_until),
        record.labels,
        *((space_of(vectors), len(vectors.data) // vectors.dims) if vectors else (False, 0)),
        vectors and (vectors.model, vectors.dims),
        record.body,
    )
    return (
        to_json((record.id, record.slot, record.created_at, record.terms)),
        to_json(details),
        f"{space_of(vectors)} ".encode() + vectors.data if vectors else b"",
        floats(vectors.data) if vectors and vector_sets else b"",
    )


def condition(where: Filter) -> dict[str, Any]:
    below, not_below = [], []
    groups = where.labels
    if where.live_at is not None:
        not_below.append(time_text("e", where.live_at + 1))
        if where.live_at >= FOREVER:
            groups = ((),)  # Nothing is live so late, but records that never end have no time to compare.
    if where.since is not None:
        not_below.append(time_text("c", where.since))
    if where.until is not None:
        below.append(time_text("c", where.until + 1))
    return {"labels": groups, "without": where.without, "below": below, "not_below": not_below}


def hits(reply: Reply) -> list[Hit]:
    rows, sizes = reply.value[:2]
    if not reply.data:
        return [Hit(*row) for row in rows]
    return [Hit._make((*row, data or None)) for row, data in zip(rows, cut(reply.data, sizes), strict=True)]


def records(reply: Reply) -> list[Record]:
    rows, sizes, details = reply.value[:3]
    found = []
    for hit, rest, data in zip(rows, details, cut(reply.data, sizes), strict=True):
        memory_id, slot, created_at, terms = hit
        revision, key, _, _, ends, labels, _, _, space, body = rest
        live_until = int(ends[1:], 16) - _SHIFT if ends else FOREVER
        vectors = space and Vectors(space[0], space[1], data)
        found.append(Record(memory_id, revision, key, slot, created_at, live_until, terms, labels, body, vectors))
    return found


def cut(data: bytes, sizes: Sequence[int]) -> Iterator[bytes]:
    return (data[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True))
