"""Parsing the times, tags, metadata and names that several formats share."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from hanzo_recall.model import limits, times
from hanzo_recall.model.fields import decode_json

_DEFAULT_NAMES = ("", "default", "default_user", "global")
_DAYS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y")
_NAMED_DAYS = ("%d/%b/%Y", "%d/%B/%Y", "%d/%b/%y", "%b/%d/%Y", "%B/%d/%Y")
_CLOCK = re.compile(r"[ T,]+(?:at )?(\d\d?):(\d\d)(?::(\d\d))? ?([AP]M)?(?: UTC)?$", re.IGNORECASE)


def moment(value: Any) -> Any:
    """A time from seconds or milliseconds since the epoch. Any other value is returned as it is."""
    if isinstance(value, str) and re.fullmatch(r"\d{9,13}(\.\d+)?", value):
        value = float(value)
    if type(value) not in (int, float):
        return value
    return datetime.fromtimestamp(value / 1000 if abs(value) > 1e11 else value, UTC).isoformat()


def written_time(text: str) -> str:
    """A time as people and spreadsheets write it, in ISO 8601, unless it could be read in two ways.

    A date with no time of day stays one, so that it is taken as the user's own day.
    """
    with suppress(ValueError):
        time = times.canonical(given := moment(text))
        return time[:10] if len(given.strip()) <= len("2027-03-05") else time
    clock = _CLOCK.search(text[:60])
    day = re.sub(r"[ ,./-]+", "/", text[: clock.start() if clock else 60])
    readings = set()
    for spelling in *_DAYS, *_NAMED_DAYS:
        with suppress(ValueError):
            readings.add(datetime.strptime(day, spelling).replace(tzinfo=UTC))
    if len(readings) != 1:
        fault = "could be read day first or month first" if readings else "is not a date"
        raise ValueError(f"{text[:40]!r} {fault}; write it like 2027-03-05")
    if not clock:
        return readings.pop().date().isoformat()
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    if clock[4]:
        hour = hour % 12 + 12 * (clock[4].upper() == "PM")
    return readings.pop().replace(hour=hour, minute=minute, second=second).isoformat()


def metadata_of(own: Any, **more: Any) -> dict[str, Any]:
    """A record's own metadata, and those of its other fields that are set."""
    own = decode_json(own) or {}
    extra = {name: value for name, value in more.items() if value not in (None, "", {}, [])}
    return {**extra, **(own if isinstance(own, dict) else {"metadata": own})}


def tags_of(*groups: Any) -> list[str]:
    """Tags from lists, or from text with commas. A tag past the limits is dropped, and its memory kept."""
    found: list[Any] = []
    for group in map(decode_json, filter(None, groups)):
        found += group if isinstance(group, list) else str(group).split(",")
    tags = dict.fromkeys(str(tag).strip().removeprefix("#") for tag in found if tag is not None)
    return [tag for tag in tags if tag.strip() and len(tag) <= limits.NAME_CHARS][: limits.TAGS]


def name_of(value: Any) -> str | None:
    """The name of a user or a project; None for a program's default one."""
    return None if value is None or str(value) in _DEFAULT_NAMES else str(value)


def ref_of(kind: str, key: Any) -> str | None:
    return None if key in (None, "") else f"{kind}:{key}"
