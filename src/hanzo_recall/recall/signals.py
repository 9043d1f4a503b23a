"""The signals. Each gives every candidate a value, about 0 to 1, and a score is their weighted sum."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import lru_cache
from itertools import pairwise

from hanzo_recall.model import times
from hanzo_recall.model.packing import ASKS, NAMES, PINNED, POSITION_BITS, THREADED, words_of
from hanzo_recall.recall.pool import Pool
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
    """Words that are side by side in the query are so in the memory too."""
    pairs = [
        (pool.bits[first] | pool.bits[second], f" {first} {second} ", f" {second} {first} ")
        for first, second in {pair for terms in pool.query.phrasings for pair in pairwise(terms)}
        if first in pool.bits and second in pool.bits
    ]
    values = [0.0] * len(pool.hits)
    for at, held in enumerate(pool.held):
        if held & held - 1 and (possible := [pair for pair in pairs if pair[0] & held == pair[0]]):
            text = f" {' '.join([term for term in pool.texts[at].split() if term not in STOP])} "
            found = sum([forward in text or backward in text for _, forward, backward in possible])
            values[at] = found / len(pairs) * min(pool.coverage[at] / pool.shares[held], 1)
    return values


def exact(pool: Pool) -> Values:
    """It has the whole query word for word; most of all, it is the query."""
    values = [0.0] * len(pool.hits)
    for terms in filter(None, pool.query.verbatim):
        needle = f" {terms} "
        for at in [at for at, text in enumerate(pool.texts) if needle in text]:
            whole = words_of(pool.hits[at].terms) == terms
            values[at] = max(values[at], 1.0 if whole else 0.5 * min(pool.coverage[at], 1))
    return values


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
    """The words that it lacks are in its neighbours, above all in a question just before it."""
    held = {hit.slot: bits for hit, bits in zip(pool.hits, pool.held, strict=True) if hit.slot & THREADED}
    if not held:
        return ()
    asking = {hit.slot for hit in pool.hits if ASKS in hit.terms}
    shares, scale, at = pool.shares, pool.scale(), held.get
    values = []
    for hit, own in zip(pool.hits, pool.held, strict=True):
        slot = hit.slot
        asked = at(slot - 1, 0) & ~own if slot - 1 in asking else 0
        near = (at(slot - 2, 0) | at(slot - 1, 0) | at(slot + 1, 0) | at(slot + 2, 0)) & ~own
        values.append(scale * (0.55 * shares[near] + 0.45 * shares[asked]))
    return values


def thread(pool: Pool) -> Values:
    """The best match in its thread. A memory in no thread is a thread of one."""
    threads = [hit.slot >> POSITION_BITS if hit.slot & THREADED else hit.id for hit in pool.hits]
    scale = pool.scale()
    best: dict[object, float] = {}
    for name, coverage, closeness in zip(threads, pool.coverage, pool.closeness, strict=True):
        if (strength := scale * coverage + 2 * closeness) >= best.get(name, 0):
            best[name] = strength
    return [best[name] for name in threads]


def dated(pool: Pool) -> Values:
    """It is from a day that the query names, or from near one: people tell of things some days later."""
    if not (named := pool.query.days):
        return ()
    near = nearby_days(named)
    days = [hit.created_at // times.DAY + EPOCH_DAY for hit in pool.hits]
    return [
        1.0 if day in named else (0.7 if _tells_time(text) else 0.3) if day in near else 0.0
        for day, text in zip(days, pool.texts, strict=True)
    ]


def answer(pool: Pool) -> Values:
    """It has what the question word calls for: a time, a number or a name."""
    match pool.query.answer:
        case "time":
            return [float(_tells_time(text)) for text in pool.texts]
        case "number":
            return [0.7 * bool(_DIGITS.search(text) or not NUMBER.isdisjoint(text.split())) for text in pool.texts]
        case "name":
            return [0.6 * (NAMES in text) for text in pool.texts]
    return ()


def statement(pool: Pool) -> Values:
    """It tells something: it is no question, and more than a few words."""
    return [
        (0.0 if ASKS in text else 0.5) + (length / 80 if length < 40 else 0.5)
        for text, length in zip(pool.texts, pool.lengths, strict=True)
    ]


def pinned(pool: Pool) -> Values:
    return [float(PINNED in text) for text in pool.texts]


def meaning(pool: Pool) -> Values:
    """How close it is in meaning."""
    return pool.closeness if pool.sense else ()


SIGNALS: dict[str, tuple[Callable[[Pool], Values], float]] = {
    "keywords": (keywords, 5.0),
    "phrase": (phrase, 1.6),
    "exact": (exact, 3.0),
    "subject": (subject, 2.0),
    "context": (context, 4.5),
    "thread": (thread, 2.0),
    "date": (dated, 3.5),
    "answer": (answer, 1.5),
    "statement": (statement, 1.0),
    "pinned": (pinned, 1.5),
    "meaning": (meaning, 6.0),
}
"""Each signal and its weight."""


@lru_cache(maxsize=4)
def nearby_days(days: frozenset[int]) -> frozenset[int]:
    last = date.max.toordinal()
    edges = [day for day in days if day - 1 not in days or day + 1 not in days]
    return frozenset(near for day in edges for near in range(max(day - 2, 1), min(day + 8, last) + 1)) - days


def _tells_time(text: str) -> bool:
    return not TIME.isdisjoint(text.split()) or bool(_DATE.search(text))
