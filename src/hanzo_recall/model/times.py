"""Time: microseconds since the epoch inside records, ISO 8601 in UTC everywhere else."""

import time
from datetime import UTC, date, datetime, timedelta

SECOND = 1_000_000
DAY = 86_400 * SECOND
FOREVER = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_FIRST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _TICK
_LAST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _TICK


def now() -> int:
    """The present. Call it as `times.now()`, so that a test can move the clock."""
    return time.time_ns() // 1000


def to_text(micros: int) -> str:
    """The canonical spelling. These strings sort in the order of their times."""
    return (_EPOCH + timedelta(microseconds=micros)).isoformat()


def to_micros(text: str) -> int:
    """Read a canonical spelling."""
    return (datetime.fromisoformat(text) - _EPOCH) // _TICK


def clamped(micros: int) -> int:
    """The nearest time that has a spelling: one in the years 1 to 9999."""
    return min(max(micros, _FIRST), _LAST)


def local_day(micros: int) -> int:
    """The day of a time in this machine's time zone, as an ordinal."""
    return min(max((micros + _utc_offset(micros)) // DAY + _EPOCH.toordinal(), 1), date.max.toordinal())


def day_start(day: int) -> int:
    """When a day, given as an ordinal, begins in this machine's time zone."""
    midnight = (day - _EPOCH.toordinal()) * DAY
    # Where the clocks change near midnight, the offsets of the day before and the day after differ.
    starts = sorted(midnight - _utc_offset(midnight + shift) for shift in (-DAY, DAY))
    return next((start for start in starts if start + _utc_offset(start) >= midnight), starts[-1])


def local_date(text: str) -> str:
    """The date of a canonical time in this machine's time zone."""
    return date.fromordinal(local_day(to_micros(text))).isoformat()


def _utc_offset(micros: int) -> int:
    # Windows knows no local time before 1970 or after 3000.
    return time.localtime(min(max(micros // SECOND, 86_400), 2**34)).tm_gmtoff * SECOND


def canonical(value: object, *, end_of_day: bool = False, local: bool = False) -> str:
    """Respell a time that a user gave. One with no offset is UTC, but with `local` a bare date is this machine's."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        if not isinstance(value, str | date):
            raise ValueError(text)
        moment = datetime.fromisoformat(text)
        bare = len(text) <= len("2027-03-05")
        if bare and local:
            return to_text(clamped(day_start(moment.toordinal() + end_of_day) - end_of_day))
        if bare and end_of_day:
            moment += timedelta(days=1) - _TICK
        return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text[:40]!r} is not an ISO 8601 time; write it like 2027-03-05 or 2027-03-05T14:30:00+01:00"
        ) from None
