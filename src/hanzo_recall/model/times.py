"""Time: microseconds since the epoch inside records, ISO 8601 in UTC everywhere else."""

import time
from datetime import UTC, date, datetime, timedelta

SECOND = 1_000_000
DAY = 86_400 * SECOND
FOREVER = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def now() -> int:
    """The present. Call it as `times.now()`, so that a test can move the clock."""
    return time.time_ns() // 1000


def to_text(micros: int) -> str:
    """The canonical spelling. These strings sort in the order of their times."""
    return (_EPOCH + timedelta(microseconds=micros)).isoformat()


def to_micros(text: str) -> int:
    """Read a canonical spelling."""
    return (datetime.fromisoformat(text) - _EPOCH) // _TICK


def canonical(value: object, *, end_of_day: bool = False) -> str:
    """Respell a time that a user gave. One with no offset is UTC."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        if not isinstance(value, str | date):
            raise ValueError(text)
        moment = datetime.fromisoformat(text)
        if end_of_day and len(text) <= len("2027-03-05"):
            moment += timedelta(days=1) - _TICK
        return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text[:40]!r} is not an ISO 8601 time; write it like 2027-03-05 or 2027-03-05T14:30:00+01:00"
        ) from None
