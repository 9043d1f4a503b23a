"""Labels: the strings by which backends filter, so that none has to know what a tag or a scope is.

A label is `kind:value`, in printable ASCII with no space or quote.
"""

import json
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any
from urllib.parse import quote, unquote

from hanzo_recall.model import bands, times
from hanzo_recall.model.memory import Event, Memory
from hanzo_recall.model.rules import grade_of

PINNED = "is:pinned"
LONG = "is:long"
CAPTURED = "is:captured"
"""A conversation that no token wrote. A shared server shows it only to the tokens that were granted those."""
CHANGED = "is:changed"
"""It was changed or backdated, so it has the `periods` labels of each of its events."""
EXPIRING = "is:expiring"
"""It has an expiry, past or to come."""
EDITED = "is:edited"
"""Its text or metadata was changed by an update since it was last saved."""
RELOCATED = "is:relocated"
"""It may have been in another scope before."""
CURRENT = "state:current"
SUPERSEDED = "state:superseded"
FORGOTTEN = "state:forgotten"
PURGED = "state:purged"
"""Carried by the marker that a purge leaves, which is no memory."""

LONG_CHARS = 2_000
_LONGEST_SORTED_LIST = 10
_PERIOD_DIGITS = (6, 8, 10, 15)
PERIOD_LEVELS = len(_PERIOD_DIGITS)

# Prefixes, for `tally`.
STATES = "state:"
SCOPES = "scope:"
TAGS = "tag:"
DAYS = "day:"
FORGOTTEN_DAYS = "forgot:"
MODELS = "model:"
SOURCES = "source:"
FORMER = "was:"

_TAG_ALIASES = "alias:"
# Between digits a separator counts: 1-12 is not 11-2.
_TAG_SEPARATOR = re.compile(r"^#|(?<!\d)[-_ ]|[-_ ](?!\d)")


def digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=8).hexdigest()


def value_of(label: str) -> str:
    """The scope, tag, day or state that a label stands for."""
    return unquote(label.partition(":")[2])


def counts_under(prefix: str, tally: Mapping[str, int]) -> dict[str, int]:
    """The counts of the labels with this prefix, in order, each under the value that it stands for."""
    return {value_of(label): tally[label] for label in sorted(tally) if label.startswith(prefix)}


@lru_cache(maxsize=4096)
def _readable(prefix: str, value: str) -> str:
    return prefix + quote(value, safe="/")


def scope(pattern: str) -> str:
    """The label of one scope, or of all that lie under `name/*`."""
    return _readable("under:", pattern[:-1]) if pattern.endswith("/*") else _readable(SCOPES, pattern)


@lru_cache(maxsize=1024)
def of_scope(name: str) -> tuple[str, ...]:
    """Every label that a memory in this scope carries."""
    folders = (name[: at + 1] + "*" for at, char in enumerate(name) if char == "/")
    return (_readable(SCOPES, name), *map(scope, folders))


def tag(name: str) -> str:
    return _readable(TAGS, name)


def tag_spellings(name: str) -> tuple[str, ...]:
    """Labels of which a memory has one if it has this tag in any spelling: `bugfix`, `BugFix` or `bug-fix`."""
    return tag(plain := plain_tag(name)), _readable(_TAG_ALIASES, plain)


@lru_cache(maxsize=1024)
def plain_tag(name: str) -> str:
    return _TAG_SEPARATOR.sub("", unicodedata.normalize("NFC", name).casefold()) or name


def kind(name: str) -> str:
    """Carried by documents and conversations. A note has none."""
    return "kind:" + name


def rule(grade: int) -> str:
    """Carried by a note that reads as a standing rule, so that a briefing finds those without reading the rest."""
    return f"rule:{grade}"


def key(name: str) -> str:
    return "key:" + digest(name)


@lru_cache(maxsize=256)
def thread(scope_name: str, name: str) -> str:
    return "thread:" + digest(scope_name, name)


def link(target: str) -> str:
    """Carried by the memories that link to `target`, or that it superseded."""
    return "link:" + digest(target)


@lru_cache(maxsize=256)
def source(key: str, value: str) -> str:
    return SOURCES + digest(key, value)


@lru_cache(maxsize=256)
def periods(micros: int) -> tuple[str, ...]:
    """The nested periods that a time is in: about 19 hours, 4 minutes, a second, and the microsecond itself.

    The labels of one level sort as their times do.
    """
    digits = f"{micros + 2**56:015x}"
    return tuple(f"t{level}:{digits[:length]}" for level, length in enumerate(_PERIOD_DIGITS))


def periods_in(parent: str, level: int) -> str:
    """The prefix of the periods of this level that lie in `parent`, which is "" for all time."""
    return f"t{level}:{parent.partition(':')[2]}"


@lru_cache(maxsize=256)
def sizes(writer: str) -> str:
    """The prefix of the sizes of the records that a token wrote."""
    return f"size:{digest(writer)}:"


def size(writer: str, length: int) -> str:
    """The length is rounded up, by an eighth at most, so that a token's records have few of these labels."""
    step = 1 << max(length.bit_length() - 4, 0)
    return f"{sizes(writer)}{-(-length // step) * step}"


def model(name: str) -> str:
    return MODELS + digest(name)


@lru_cache(maxsize=1024)
def has_field(key: str) -> str:
    return "field:" + digest(key)


def field(key: str, value: Any) -> str:
    """Carried where metadata has this value at `key`, or a list there that holds it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "value:" + digest(key, json.dumps(value, sort_keys=True))


def former(label: str) -> str:
    """Carried where an earlier version had this scope, tag, kind or key, or another value in this `has_field`."""
    return FORMER + digest(label)


def _of_earlier_versions(memory: Memory) -> list[str]:
    present: dict[str, Any] = dict(memory)
    found, moved = [], False
    for place, event in enumerate(memory["events"]):
        for cell, value in event.get("set", {}).items():
            group, _, name = cell.partition(".")
            moved = moved or (place > 0 and cell == "scope")
            if group == "tags" and name not in present.get("tags", ()):
                found.append(tag(plain_tag(name)))
            elif group == "metadata":
                now = present.get("metadata", {})
                # By `repr`, since Python takes 1 for True.
                found += [] if name in now and repr(now[name]) == repr(value) else [has_field(name)]
            elif cell in ("scope", "kind", "key") and value != present.get(cell):
                found += of_scope(value) if cell == "scope" else [kind(value) if cell == "kind" else key(value)]
    return [*map(former, dict.fromkeys(found)), *[RELOCATED] * moved]


def _is_edited(events: list[Event]) -> bool:
    for event in reversed(events):
        if event["action"] == "save":
            break
        cells = (*event.get("set", ()), *event.get("unset", ())) if event["action"] == "edit" else ()
        if any(cell.startswith(("content", "metadata.")) for cell in cells):
            return True
    return False


def of_memory(memory: Memory) -> list[str]:
    if "purged" in memory:
        return [*of_scope(memory["scope"]), PURGED]
    found = [*of_scope(memory["scope"]), DAYS + memory["created_at"][:10]]
    if "forgotten_at" in memory:
        found += FORGOTTEN, FORGOTTEN_DAYS + memory["forgotten_at"][:10]
    else:
        found.append(SUPERSEDED if "superseded_at" in memory else CURRENT)
    if "saved_at" in memory:
        found += CHANGED, *periods(times.to_micros(memory["saved_at"]))
    if "events" in memory:
        found += CHANGED, *(label for event in memory["events"] for label in periods(times.to_micros(event["at"])))
        found += _of_earlier_versions(memory)
    if "expires_at" in memory:
        found.append(EXPIRING)
    if "events" in memory and _is_edited(memory["events"]):
        found.append(EDITED)
    if "kind" in memory:
        found.append(kind(memory["kind"]))
    if memory.get("kind") == "conversation" and "author" not in memory:
        found.append(CAPTURED)
    if "key" in memory:
        found.append(key(memory["key"]))
    if len(memory["content"]) > LONG_CHARS:
        found.append(LONG)
    if grade := grade_of(memory):
        found.append(rule(grade))
    if "pinned" in memory:
        found.append(PINNED)
    if "thread" in memory:
        found.append(thread(memory["scope"], memory["thread"]))
    if "superseded_by" in memory:
        found.append(link(memory["superseded_by"]))
    for name in memory.get("tags", ()):
        found += (tag(name),) if name == plain_tag(name) else (tag(name), tag_spellings(name)[1])
    for each in memory.get("links", ()):
        found.append(link(each["id"]))
    found += (source(*pair) for pair in memory.get("source", {}).items())
    for name, value in memory.get("metadata", {}).items():
        found.append(has_field(name))
        for item in (items := value if isinstance(value, list) else [value]):
            found.append(field(name, item))
            if type(item) in (int, float, str):
                found += bands.of_value(name, item, coarse=len(items) > _LONGEST_SORTED_LIST)
    return list(dict.fromkeys(found))
