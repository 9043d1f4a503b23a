"""The signals. Each gives every candidate a value, about 0 to 1, and a score is their weighted sum."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import lru_cache
from heapq import nlargest
from itertools import filterfalse, pairwise
from math import sqrt

from hanzo_recall.model import times
from hanzo_recall.model.labels import LONG_CHARS
from hanzo_recall.model.packing import ASKS, NAMES, PINNED, POSITION_BITS, THREADED, words_of
from hanzo_recall.recall.candidates import NEIGHBOURS, Candidates
from hanzo_recall.recall.words import NUMBER, RULE, STOP, TIME

Values = Sequence[float]
"""One for each candidate, or none if the signal has nothing to say."""

LATEST = 10
"""How many of the newest memories answer "where did we leave off?"."""

_THAT_DAY = 5.0
_PHRASES_AMONG = 24
_USUAL_STATEMENT = 0.75
_LONG_MESSAGE = 60
_DIGITS = re.compile(r" \d")
_VERSION = re.compile(r" v?\d+(?:\.\d+){1,2}(?= )")
# Right after the name of a thing, a small whole number is a version too, as in "Node 20".
_OWN_VERSION = re.compile(r" (\S+) (?:is )?v?(?:\d+(?:\.\d+){1,2}|\d\d?)(?= )")
_NUMBER = re.compile(r" (\S+) (?:is |are |to )?\d")
_DATE = re.compile(r" (?:19|20)\d\d ")


def keywords(candidates: Candidates) -> Values:
    """BM25: how much of the query it holds, rare words counting most."""
    scale = candidates.scale
    return [scale * bm25 for bm25 in candidates.bm25]


def phrase(candidates: Candidates) -> Values:
    """Words that are side by side in the query are so in the memory too; best of all, the whole query is."""
    pairs = [
        (candidates.bits[first] | candidates.bits[second], f" {first} {second} ", f" {second} {first} ")
        for first, second in {pair for terms in candidates.query.phrasings for pair in pairwise(terms)}
        if first in candidates.bits and second in candidates.bits
    ]
    possible = {
        matched: [pair for pair in pairs if pair[0] & matched == pair[0]] for matched in set(candidates.matched)
    }
    values = [0.0] * len(candidates.hits)
    # It is slow, and cannot lift a candidate that lacks much of what the best one holds.
    least = sorted(candidates.bm25)[-_PHRASES_AMONG:][0]
    for at, matched in enumerate(candidates.matched):
        if possible[matched] and candidates.bm25[at] >= least:
            if len(text := candidates.texts[at]) <= LONG_CHARS:
                text = f" {' '.join(filterfalse(STOP.__contains__, text.split()))} "
            found = sum([forward in text or backward in text for _, forward, backward in possible[matched]])
            values[at] = found / len(pairs) * candidates.length_norm[at]
    for needle in (f" {terms} " for terms in candidates.query.verbatim if terms):
        for at in [at for at, text in enumerate(candidates.texts) if needle in text]:
            values[at] = 2 * sqrt(candidates.length_norm[at])
    return values


def exact(candidates: Candidates) -> Values:
    """It is the query, word for word."""
    queries = tuple(filter(None, candidates.query.verbatim))
    return _if_any([hit.terms.startswith(queries) and words_of(hit.terms) in queries for hit in candidates.hits])


def opening(candidates: Candidates) -> Values:
    """The query's words come early in it, where a note names its subject."""
    return [candidates.scale * share for share in candidates.opening]


def subject(candidates: Candidates) -> Values:
    """In a chat: it opens with the first word of the query that opens any, such as the name of who is speaking."""
    if not any(candidates.in_chat):
        return ()
    texts = zip(candidates.texts, candidates.in_chat, strict=True)
    openers = [text[1 : text.find(" ", 1)] if in_chat else "" for text, in_chat in texts]
    term = next(filter(set(openers).__contains__, candidates.bits), None)
    if term is None:
        return ()
    # Scaled by the weight of the other query terms, so that it never outweighs matching those.
    value = 1 - candidates.shares[candidates.bits[term]]
    return [value if opener == term else 0.0 for opener in openers]


def context(candidates: Candidates) -> Values:
    """In a chat: what it lacks of the query is in its neighbours, above all in a question just before it."""
    if not any(candidates.in_chat):
        return ()
    slots = [hit.slot for hit in candidates.hits]
    messages = zip(slots, candidates.matched, candidates.length_norm, candidates.in_chat, strict=True)
    matched = {slot: bits for slot, bits, length_norm, in_chat in messages if in_chat and length_norm > 0.75}
    if not matched:
        return ()
    asking = {slot for slot, text in zip(slots, candidates.texts, strict=True) if ASKS in text}
    shares, scale, at = candidates.shares, candidates.scale, matched.get
    values = []
    for slot, own in zip(slots, candidates.matched, strict=True):
        # Each mask adds more distant neighbours to the one before. A term counts once, at its nearest distance.
        before = own | at(slot - 1, 0)
        asked = before if slot - 1 in asking else own
        before |= at(slot - 2, 0)
        after = before | at(slot + 1, 0) | at(slot + 2, 0)
        wider = after | at(slot - 4, 0) | at(slot - 3, 0) | at(slot + 3, 0) | at(slot + 4, 0)
        near = shares[asked ^ own] + 0.65 * shares[before ^ asked] + 0.4 * shares[after ^ before]
        values.append(scale * (near + 0.2 * shares[wider ^ after]))
    return values


def thread(candidates: Candidates) -> Values:
    """The best match in its thread. A memory in no thread is a thread of one."""
    if not candidates.embedding and not any(hit.slot & THREADED for hit in candidates.hits):
        return keywords(candidates)
    threads = [hit.slot >> POSITION_BITS if hit.slot & THREADED else hit.id for hit in candidates.hits]
    scale = candidates.scale
    best: dict[object, float] = {}
    for name, bm25, centered in zip(threads, candidates.bm25, candidates.centered, strict=True):
        if (strength := scale * bm25 + 2 * centered) >= best.get(name, 0):
            best[name] = strength
    return [best[name] for name in threads]


def dated(candidates: Candidates) -> Values:
    """It is from a day that the query names, speaks of it, or is from near it: people tell of things days later."""
    if not (named := candidates.query.days):
        return ()
    near = nearby_days(named)
    spellings = [[f" {term} " for term in terms] for terms in candidates.query.spellings]

    # In "what did we fix on Monday?" the day matters more than any word, if few memories are from it.
    days, on_day = [times.local_day(hit.created_at) for hit in candidates.hits], 1.0
    if candidates.query.event and len(named) == 1 and len(candidates.query.weights) < 3:
        on_day += _THAT_DAY / max(sum(map(named.__contains__, days)), 1)

    def value(day: int, text: str) -> float:
        if day in named:
            return on_day
        if any(all(map(text.__contains__, needles)) for needles in spellings):
            return 0.7
        return (0.7 if _tells_time(text) else 0.3) if day in near else 0.0

    return list(map(value, days, candidates.texts))


def answer(candidates: Candidates) -> Values:
    """It has what the question word calls for: a time, a version, a number or a name."""
    match candidates.query.answer:
        case "time":
            return [float(_tells_time(text)) for text in candidates.texts]
        case "version":
            return [
                4.0
                if _follows_query_word(_OWN_VERSION, text, candidates)
                else float(bool(_VERSION.search(text, 0, LONG_CHARS)))
                for text in candidates.texts
            ]
        case "number":
            return [
                0.7 * _holds_any(text, NUMBER, _DIGITS) + _follows_query_word(_NUMBER, text, candidates)
                for text in candidates.texts
            ]
        case "name":
            return [0.6 * (NAMES in text) for text in candidates.texts]
    # Any other query may ask for the value of its last word, as "the staging port" does of "the port is 5433".
    if all(candidates.in_chat) or not candidates.query.terms:
        return ()
    stated = f" {candidates.query.terms[-1]} is "
    return _if_any([stated in text and 0.6 * text.partition(stated)[2][:1].isdigit() for text in candidates.texts])


def statement(candidates: Candidates) -> Values:
    """In a chat: it is no question, is more than a few words, and speaks for its writer."""
    if not any(candidates.in_chat):
        return ()
    return [
        (0.0 if ASKS in text else 0.35)
        + (length / 100 if length < 40 else 0.4)
        + (0.25 if " i " in text or " my " in text or " we " in text else 0.0)
        if in_chat
        else _USUAL_STATEMENT
        for text, length, in_chat in zip(candidates.texts, candidates.lengths, candidates.in_chat, strict=True)
    ]


def brevity(candidates: Candidates) -> Values:
    """In a chat: it is not long. People state facts in short messages, and long answers go over them again."""
    if not any(candidates.in_chat) or max(candidates.lengths) <= _LONG_MESSAGE:
        return ()
    return [
        sqrt(_LONG_MESSAGE / length) if in_chat and length > _LONG_MESSAGE else 1.0
        for length, in_chat in zip(candidates.lengths, candidates.in_chat, strict=True)
    ]


def rule(candidates: Candidates) -> Values:
    """It lays down a rule, and the query is an instruction that the rule may bear on."""
    if not candidates.query.instruction:
        return ()
    return [
        sqrt(candidates.scale * bm25) + similarity if not RULE.isdisjoint(text[:LONG_CHARS].split()) else 0.0
        for text, bm25, similarity in zip(candidates.texts, candidates.bm25, candidates.similarity, strict=True)
    ]


def latest(candidates: Candidates) -> Values:
    """It is among the newest, for a query that asks where the work stands."""
    if not candidates.query.latest:
        return ()
    newest = nlargest(LATEST, range(len(candidates.hits)), key=lambda at: candidates.hits[at].created_at)
    return [1 - newest.index(at) / LATEST if at in newest else 0.0 for at in range(len(candidates.hits))]


def pinned(candidates: Candidates) -> Values:
    return _if_any([PINNED in text for text in candidates.texts])


def meaning(candidates: Candidates) -> Values:
    """How close it is in meaning."""
    return candidates.centered if candidates.embedding else ()


def passage(candidates: Candidates) -> Values:
    """How close it is in meaning when read with its neighbours, which often name what it only refers to."""
    if not candidates.embedding:
        return ()
    places = {hit.slot: at for at, hit in enumerate(candidates.hits) if hit.slot & THREADED}
    neighbours = [[places.get(hit.slot + step, -1) for hit in candidates.hits] for step in NEIGHBOURS if places]
    return candidates.embedding.in_passages([hit.vectors for hit in candidates.hits], neighbours)


SIGNALS: dict[str, tuple[Callable[[Candidates], Values], float]] = {
    "keywords": (keywords, 4.5),
    "phrase": (phrase, 1.2),
    "exact": (exact, 2.0),
    "opening": (opening, 2.0),
    "rule": (rule, 5.0),
    "brevity": (brevity, 4.0),
    "subject": (subject, 2.0),
    "context": (context, 4.3),
    "thread": (thread, 2.0),
    "date": (dated, 3.7),
    "answer": (answer, 1.7),
    "statement": (statement, 1.4),
    "latest": (latest, 8.0),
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


def _if_any(values: Values) -> Values:
    """Leaving out a signal that is zero throughout spares the work of weighting and adding it."""
    return values if any(values) else ()


def _follows_query_word(value: re.Pattern[str], text: str, candidates: Candidates) -> bool:
    """As in "Go 1.22" and "the port is 5433". The pattern's group is the word before the value."""
    return not candidates.bits.keys().isdisjoint(value.findall(text, 0, LONG_CHARS))


def _tells_time(text: str) -> bool:
    return _holds_any(text, TIME, _DATE)


def _holds_any(text: str, words: frozenset[str], pattern: re.Pattern[str]) -> bool:
    opening = text[:LONG_CHARS]
    return not words.isdisjoint(opening.split()) or bool(pattern.search(opening))
