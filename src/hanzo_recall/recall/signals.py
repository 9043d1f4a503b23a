"""The signals. Each gives every candidate a value, about 0 to 1, and a score is their weighted sum."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import lru_cache
from itertools import filterfalse, pairwise
from math import sqrt

from hanzo_recall.model import times
from hanzo_recall.model.labels import LONG_CHARS
from hanzo_recall.model.packing import ASKS, NAMES, PINNED, POSITION_BITS, THREADED, words_of
from hanzo_recall.recall.pool import REACH, Pool
from hanzo_recall.recall.words import NUMBER, STOP, TIME

Values = Sequence[float]
"""One for each candidate, or none if the signal has nothing to say."""

EPOCH_DAY = date(1970, 1, 1).toordinal()
_DIGITS = re.compile(r" \d")
_DATE = re.compile(r" (?:19|20)\d\d ")


def keywords(pool: Pool) -> Values:
    """BM25: how much of the query it holds, rare words counting most."""
    scale = pool.scale()
    return [scale * coverage for coverage in pool.coverage]


def phrase(pool: Pool) -> Values:
    """Words that are side by side in the query are so in the memory too; best of all, the whole query is."""
    pairs = [
        (pool.bits[first] | pool.bits[second], f" {first} {second} ", f" {second} {first} ")
        for first, second in {pair for terms in pool.query.phrasings for pair in pairwise(terms)}
        if first in pool.bits and second in pool.bits
    ]
    possible = {held: [pair for pair in pairs if pair[0] & held == pair[0]] for held in set(pool.held)}
    values = [0.0] * len(pool.hits)
    for at, held in enumerate(pool.held):
        if possible[held]:
            if len(text := pool.texts[at]) <= LONG_CHARS:
                text = f" {' '.join(filterfalse(STOP.__contains__, text.split()))} "
            found = sum([forward in text or backward in text for _, forward, backward in possible[held]])
            values[at] = found / len(pairs) * pool.density[at]
    for needle in (f" {terms} " for terms in pool.query.verbatim if terms):
        for at in [at for at, text in enumerate(pool.texts) if needle in text]:
            values[at] = 2 * sqrt(pool.density[at])
    return values


def exact(pool: Pool) -> Values:
    """It is the query, word for word."""
    queries = tuple(filter(None, pool.query.verbatim))
    return [float(hit.terms.startswith(queries) and words_of(hit.terms) in queries) for hit in pool.hits]


def subject(pool: Pool) -> Values:
    """It opens with the first word of the query that opens any: who is speaking, or what it is about."""
    openers = [text[1 : text.find(" ", 1)] for text in pool.texts]
    term = next(filter(set(openers).__contains__, pool.bits), None)
    if term is None:
        return ()
    # The less is left of the query, the less this may add: it must not beat holding the rest.
    value = 1 - pool.shares[pool.bits[term]]
    return [value if opener == term else 0.0 for opener in openers]


def context(pool: Pool) -> Values:
    """What it lacks of the query is in its neighbours, above all in a question just before it."""
    slots = [hit.slot for hit in pool.hits]
    notes = zip(slots, pool.held, pool.density, strict=True)
    held = {slot: bits for slot, bits, density in notes if slot & THREADED and density > 0.75}
    if not held:
        return ()
    asking = {slot for slot, text in zip(slots, pool.texts, strict=True) if ASKS in text}
    shares, scale, at = pool.shares, pool.scale(), held.get
    values = []
    for slot, own in zip(slots, pool.held, strict=True):
        # Rings around the memory, each of which takes in the last. A word counts for the nearest that has it.
        before = own | at(slot - 1, 0)
        asked = before if slot - 1 in asking else own
        before |= at(slot - 2, 0)
        after = before | at(slot + 1, 0) | at(slot + 2, 0)
        wider = after | at(slot - 4, 0) | at(slot - 3, 0) | at(slot + 3, 0) | at(slot + 4, 0)
        near = shares[asked ^ own] + 0.65 * shares[before ^ asked] + 0.4 * shares[after ^ before]
        values.append(scale * (near + 0.2 * shares[wider ^ after]))
    return values


def thread(pool: Pool) -> Values:
    """The best match in its thread. A memory in no thread is a thread of one."""
    threads = [hit.slot >> POSITION_BITS if hit.slot & THREADED else hit.id for hit in pool.hits]
    scale = pool.scale()
    best: dict[object, float] = {}
    for name, coverage, contrast in zip(threads, pool.coverage, pool.contrast, strict=True):
        if (strength := scale * coverage + 2 * contrast) >= best.get(name, 0):
            best[name] = strength
    return [best[name] for name in threads]


def dated(pool: Pool) -> Values:
    """It is from a day that the query names, speaks of it, or is from near it: people tell of things days later."""
    if not (named := pool.query.days):
        return ()
    near = nearby_days(named)
    spellings = [[f" {term} " for term in terms] for terms in pool.query.spellings]

    def value(day: int, text: str) -> float:
        if day in named:
            return 1.0
        if any(all(map(text.__contains__, needles)) for needles in spellings):
            return 0.7
        return (0.7 if _tells_time(text) else 0.3) if day in near else 0.0

    return [
        value(hit.created_at // times.DAY + EPOCH_DAY, text) for hit, text in zip(pool.hits, pool.texts, strict=True)
    ]


def answer(pool: Pool) -> Values:
    """It has what the question word calls for: a time, a number or a name."""
    match pool.query.answer:
        case "time":
            return [float(_tells_time(text)) for text in pool.texts]
        case "number":
            return [0.7 * _holds_any(text, NUMBER, _DIGITS) for text in pool.texts]
        case "name":
            return [0.6 * (NAMES in text) for text in pool.texts]
    return ()


def statement(pool: Pool) -> Values:
    """It tells something: it is no question, is more than a few words, and speaks for its writer."""
    return [
        (0.0 if ASKS in text else 0.35)
        + (length / 100 if length < 40 else 0.4)
        + (0.25 if " i " in text or " my " in text or " we " in text else 0.0)
        for text, length in zip(pool.texts, pool.lengths, strict=True)
    ]


def pinned(pool: Pool) -> Values:
    return [float(PINNED in text) for text in pool.texts]


def meaning(pool: Pool) -> Values:
    """How close it is in meaning."""
    return pool.contrast if pool.sense else ()


def passage(pool: Pool) -> Values:
    """How close it is in meaning when read with its neighbours, which often name what it only refers to."""
    if not pool.sense:
        return ()
    places = {hit.slot: at for at, hit in enumerate(pool.hits) if hit.slot & THREADED}
    neighbours = ([places.get(hit.slot + step, -1) for hit in pool.hits] for step in REACH)
    return pool.sense.in_passages([hit.vectors for hit in pool.hits], neighbours)


SIGNALS: dict[str, tuple[Callable[[Pool], Values], float]] = {
    "keywords": (keywords, 4.5),
    "phrase": (phrase, 1.2),
    "exact": (exact, 2.0),
    "subject": (subject, 2.0),
    "context": (context, 4.3),
    "thread": (thread, 2.0),
    "date": (dated, 3.7),
    "answer": (answer, 1.7),
    "statement": (statement, 1.4),
    "pinned": (pinned, 2.0),
    "meaning": (meaning, 7.0),
    "passage": (passage, 4.0),
}
"""Each signal and its weight. docs/ranking.md says how the weights were chosen."""


@lru_cache(maxsize=4)
def nearby_days(days: frozenset[int]) -> frozenset[int]:
    last = date.max.toordinal()
    edges = [day for day in days if day - 1 not in days or day + 1 not in days]
    return frozenset(near for day in edges for near in range(max(day - 2, 1), min(day + 8, last) + 1)) - days


def _tells_time(text: str) -> bool:
    return _holds_any(text, TIME, _DATE)


def _holds_any(text: str, words: frozenset[str], pattern: re.Pattern[str]) -> bool:
    opening = text[:LONG_CHARS]
    return not words.isdisjoint(opening.split()) or bool(pattern.search(opening))
