"""Bands: nested labels for ranges of a metadata value, by which a store can narrow a comparison such as `gt`.

A value is written as hex digits that sort as the values do. Its band at each level is a longer prefix of those, so
the bands form a trie. The bands under one parent sort as their values do.
"""

import struct
from functools import lru_cache
from hashlib import blake2b

PARTIAL = "+"
"""Ends a band that holds many values. A band without it holds exactly one."""
UNSORTED = "?"
"""Ends the band of the values under a parent that were given no finer bands."""

# Digits at each level. For epoch seconds, the last four are 48 days, 5 hours, a minute and a quarter of a second.
_NUMBER_LEVELS = (3, 4, 5, 7, 9, 11)
# Two digits a byte. For an ISO time, the finer levels are its year, month, day, hour and minute.
_TEXT_LEVELS = (4, 8, 14, 20, 26, 32)
# Longer than any ISO time. Longer texts are ids, paths and prose, whose bands would take much room and serve little.
_LONGEST_SORTED = 35


def path(key: str, value: float | str) -> list[tuple[str, str]]:
    """For each level, coarsest first: the prefix that the value's band shares with its siblings, and that band."""
    text = isinstance(value, str)
    digits = value[:_LONGEST_SORTED].encode(errors="surrogatepass").hex() if isinstance(value, str) else _digits(value)
    steps: list[tuple[str, str]] = []
    done = 0
    for length in _TEXT_LEVELS if text else _NUMBER_LEVELS:
        siblings = _under(key, text, digits[:done])
        if len(digits) <= length:
            return [*steps, (siblings, siblings + digits[done:])]
        steps.append((siblings, siblings + digits[done:length] + PARTIAL))
        done = length
    return steps


def of_value(key: str, value: float | str, *, coarse: bool = False) -> list[str]:
    """The bands that a memory carries for this value."""
    steps = path(key, value)
    if len(steps) > 1 and (coarse or (isinstance(value, str) and len(value) > _LONGEST_SORTED)):
        return [steps[0][1], steps[1][0] + UNSORTED]
    return [band for _, band in steps]


@lru_cache(maxsize=1024)
def _under(key: str, text: bool, parent: str) -> str:
    """The prefix of the bands under a parent. Its hash is short, since a collision only makes a filter pass more."""
    return "b:" + blake2b(f"{text} {parent} {key}".encode(), digest_size=4).hexdigest()


def _digits(number: float) -> str:
    nearest = max(min(number, 1e300), -1e300) + 0.0
    bits = int.from_bytes(struct.pack(">d", nearest))
    bits ^= 2**64 - 1 if bits >> 63 else 2**63
    # An integer that no float equals sorts just after the float below it.
    return f"{bits:016x}".rstrip("0") if nearest == number else f"{bits - (nearest > number):016x}1"
