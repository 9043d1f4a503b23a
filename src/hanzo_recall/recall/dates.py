"""The dates that a query names, as spans of whole days."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

_MOST_SPANS = 4
_YEARS_AHEAD = 10
_LONGEST = timedelta(days=3_660)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
# The month in which each starts, in the northern hemisphere.
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}

_MONTH = f"(?P<month>{'|'.join(_MONTHS)}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\\b\\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_WITHIN = "in|during|(?:start|beginning|middle|end|week|weekend) of"
_COUNT = f"(?P<count>\\d{{1,3}}|an?|{'|'.join(_NUMBERS)})"
_UNIT = f"(?P<unit>{'|'.join(_UNIT_DAYS)})"
_WEEKDAY = f"(?P<name>{'|'.join(_WEEKDAYS)})"
_SEASON = f"(?P<season>{'|'.join(_SEASONS)})"
# In "in 2048 byte blocks" and "in 2000 rows", the number counts something.
_NO_COUNT = r"(?! (?:[kmgt]i?b|m?s|px|bit|byte|char|line|row|token|word|(?!was|does|its|this)[a-z]{2,}s)\b)"
_GAP = "\x1f"  # White space, to `terms_of`.
_RANGE = re.compile(f"between {_GAP} and {_GAP}|from {_GAP} (?:to|until) {_GAP}", re.IGNORECASE)
# Most queries name no date, and this tells so in one pass.
_HINT = re.compile(
    rf"\b(?:{_YEAR}|{_MONTH}|{_WEEKDAY}|today|tonight|yesterday|ago|last|past|this |weekend|{_SEASON}|on \d)"
)


class Span(NamedTuple):
    first: date
    last: date
    spelling: str = ""
    """The day, month and year as the text wrote them, if it did."""


_Parser = Callable[[dict[str, str], date], Iterator[Span]]


def dates_in(text: str, today: date) -> tuple[list[Span], str]:
    """The spans that a text names, and the rest of the text."""
    if not _HINT.search(text.lower()):
        return [], text
    # In "the week before 5 May", it is the date that counts.
    spans, rest = _read(_ABSOLUTE, text, today)
    if not spans:
        spans, rest = _read(_RELATIVE, text, today)
    elif len(spans) == 2 and _RANGE.search(rest):
        spans = [_joined(*spans, one_year=len(re.findall(_YEAR, text)) == 1)]
    spans = [span for span in spans if span.last - span.first <= _LONGEST]
    # A text with more dates is a log or a table, and asks about none of them.
    return (spans, rest) if len(spans) <= _MOST_SPANS else ([], text)


def _read(forms: list[tuple[str, _Parser]], text: str, today: date) -> tuple[list[Span], str]:
    spans: list[Span] = []

    def take(read: _Parser, found: re.Match[str]) -> str:
        known = len(spans)
        with suppress(ValueError, OverflowError):
            spans.extend(read({name: part.lower() for name, part in found.groupdict("").items()}, today))
        return _GAP if len(spans) > known else found[0]

    for pattern, read in forms:
        alone = f"(?<![\\w./-]){pattern}(?:['’]s)?(?![\\w-]|[./]\\w)"
        text = re.sub(alone, partial(take, read), text, flags=re.IGNORECASE | re.ASCII)
    return list(dict.fromkeys(spans)), text


def _joined(one: Span, other: Span, *, one_year: bool) -> Span:
    """Forms with a year are read first, and in "between May 1 and May 4, 2022" it serves for both."""
    if one_year:
        with suppress(ValueError):
            other = Span(other.first.replace(year=one.first.year), other.last.replace(year=one.last.year))
    return Span(min(one.first, other.first), max(one.last, other.last))


def _calendar(parts: dict[str, str], today: date) -> Iterator[Span]:
    """A day, a month or a year. With no year given, the latest that has begun."""
    name, day = parts.get("month", ""), int(parts.get("day") or 0)
    month = int(name or 1) if not name.isalpha() else [each[:3] for each in _MONTHS].index(name[:3]) + 1
    year = int(parts.get("year") or today.year - ((month, day) > (today.month, today.day)))
    spelling = " ".join(parts.get(part, "") for part in ("day", "month", "year"))
    if not name:
        yield Span(date(year, 1, 1), date(year, 12, 31), spelling)
    elif parts.get("day"):
        yield Span(date(year, month, day), date(year, month, day), spelling)
    else:
        yield Span(date(year, month, 1), date(year + month // 12, month % 12 + 1, 1) - timedelta(1), spelling)


def _either_order(parts: dict[str, str], today: date) -> Iterator[Span]:
    for day, month in (parts["day"], parts["month"]), (parts["month"], parts["day"]):
        with suppress(ValueError):
            yield from _calendar({**parts, "day": day, "month": month}, today)


def _named_day(parts: dict[str, str], today: date) -> Iterator[Span]:
    if parts["name"] in _WEEKDAYS:
        back = (today.weekday() - _WEEKDAYS.index(parts["name"])) % 7 or 7 * (parts.get("which") == "last")
        # "What is on Friday?" is answered by a memory that speaks of Friday.
        spelling = "" if parts.get("which") == "last" else parts["name"]
    else:
        back, spelling = {"yesterday": 1, "last night": 1, "day before yesterday": 2}.get(parts["name"], 0), ""
    yield Span(today - timedelta(back), today - timedelta(back), spelling)


def _weekend(parts: dict[str, str], today: date) -> Iterator[Span]:
    saturday = today - timedelta((today.weekday() - 5) % 7)
    yield Span(saturday, saturday + timedelta(1))


def _year(parts: dict[str, str], today: date) -> Iterator[Span]:
    if int(parts["year"]) <= today.year + _YEARS_AHEAD:
        yield from _calendar(parts, today)


def _season(parts: dict[str, str], today: date) -> Iterator[Span]:
    """Three months. A winter lies in two years, so a year names both of its own."""
    month = _SEASONS[parts["season"]]

    def span(year: int) -> Span:
        return Span(date(year, month, 1), date(year + (month + 2) // 12, (month + 2) % 12 + 1, 1) - timedelta(1))

    if year := int(parts.get("year") or 0):
        years = (year - 1, year) if parts["season"] == "winter" else (year,)
        yield from (span(each)._replace(spelling=f"{parts['season']} {year}") for each in years)
    else:
        begun = span(today.year - (month > today.month))
        yield span(begun.first.year - 1) if parts["which"] == "last" and today <= begun.last else begun


def _period(parts: dict[str, str], today: date) -> Iterator[Span]:
    """This, or the last, week, month or year of the calendar."""

    def start(day: date) -> date:
        if parts["unit"] == "week":
            return day - timedelta(day.weekday())
        return day.replace(day=1, month=day.month if parts["unit"] == "month" else 1)

    last = today if parts["which"] == "this" else start(today) - timedelta(1)
    yield Span(start(last), last)


def _counted(parts: dict[str, str], today: date) -> Iterator[Span]:
    """The past three weeks, or about three weeks ago."""
    count, unit = parts["count"], _UNIT_DAYS[parts["unit"]]
    number = int(count) if count.isdigit() else _NUMBERS.index(count) + 1 if count in _NUMBERS else 1
    then, slack = today - timedelta(number * unit), timedelta(unit // 2)
    yield Span(then - slack, then + slack) if "ago" in parts else Span(then, today)


_ABSOLUTE: list[tuple[str, _Parser]] = [
    (rf"{_YEAR}[-/](?P<month>\d\d)(?:[-/](?P<day>\d\d)(?:t[\d:]+z?)?)?", _calendar),
    (rf"{_DAY}\.(?P<month>\d\d?)\.{_YEAR}", _calendar),
    (rf"{_DAY}/(?P<month>\d\d?)/{_YEAR}", _either_order),
    (rf"on (?!24/7){_DAY}/(?P<month>\d\d?)(?! of)", _either_order),
    (rf"{_DAY} (?:of )?{_MONTH},? ?{_YEAR}", _calendar),
    (rf"{_MONTH} {_DAY}(?:, ?| ){_YEAR}", _calendar),
    (rf"{_MONTH},? (?:of )?{_YEAR}", _calendar),
    # "Step 2 may fail" names no date.
    (rf"(?:on (?:the )?|(?!\d+ may)){_DAY} (?:of )?{_MONTH}", _calendar),
    (rf"{_MONTH} {_DAY}", _calendar),
    (rf"(?:{_WITHIN}|last) {_MONTH}", _calendar),
    (rf"{_SEASON}(?: of)? {_YEAR}", _season),
    (rf"(?:{_WITHIN}) {_YEAR}{_NO_COUNT}", _year),
]
_RELATIVE: list[tuple[str, _Parser]] = [
    (r"(?P<name>day before yesterday|today|tonight|this (?:morning|afternoon)|yesterday|last night)", _named_day),
    (rf"(?P<which>last|on|this) {_WEEKDAY}", _named_day),
    (rf"{_WEEKDAY}(?=['’]s)", _named_day),
    (rf"(?:^|(?<=\bdo )|(?<=\bhappened )){_WEEKDAY}(?=\W*$)", _named_day),
    (r"(?:last|this|(?:over|at|on) the) weekend", _weekend),
    (rf"(?P<which>last|this) {_SEASON}", _season),
    (rf"{_COUNT} {_UNIT}s? (?P<ago>ago)", _counted),
    (rf"(?:past|last(?= {_COUNT.replace('P<count>', ':')} )) (?:{_COUNT} )?{_UNIT}s?", _counted),
    (r"(?P<which>this|last) (?P<unit>week|month|year)", _period),
]
