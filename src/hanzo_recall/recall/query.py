"""Parsing a query into terms, dates and the type of answer that it asks for."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Literal, NamedTuple

from hanzo_recall.model.terms import folded, terms_of
from hanzo_recall.recall import pasted
from hanzo_recall.recall.dates import Span, dates_in
from hanzo_recall.recall.words import ERROR, without_stop_words

Answer = Literal["time", "version", "number", "name"]

_ANSWERS: dict[Answer, re.Pattern[str]] = {
    "time": re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|date|day|time)\b"),
    "version": re.compile(r"\bversions?\b(?! control)"),
    "number": re.compile(r"\bhow (?:many|much|old)\b|\b(?:what|which) (?:port|size|number)\b"),
    "name": re.compile(r"\b(?:where|who|which|names?|called)\b"),
}
# The terms of "k8s" are "k8s k 8 s". Its parts mean nothing, and "s" would match "30s".
_NUMERONYM_PARTS = re.compile(r"(?<!\S)(([a-z])(\d\d?)([a-z])) \2 \3 \4(?!\S)")
_STARRED = re.compile(r"(?<![\w*])(\w{2,64})\*\Z")
_QUESTION = re.compile(r"\?|^\W*(?:wh(?:at|ere|en|y|o|ich)|how|is|are|does|did|was|were)\b")
_SENTENCE = re.compile(r"\w (?:the|an?|this|that|it|these|and|my|our|all) \w")
_PAST_TENSE = re.compile(r"\b(?:did|was|were|had|happened|got|went)\b")
_EVENT = re.compile(r"\bdid (?:we|i|you)\b|\bhappened\b|\b(?:was|were|got)(?: we| i)? (?:\w+(?:ed|ing)|done)\b")
_EARLIER = re.compile(r"\b(?:before|previous(?:ly)?|original(?:ly)?|former(?:ly)?|initially|old|at first|back when)\b")
_USED_TO = re.compile(r"\b(?:we|i|you|it|they|he|she) used to\b|\bdid \w+ use to\b")
_LATEST = re.compile(
    r"\b(?:(?:leave|left) off|where (?:were we|was i|we were)(?=\W*$)|(?:last|previous) session"
    r"|(?:were we|was i) (?:working on|doing)(?: last)?(?=\W*$)|(?:work on|do) (?:last(?: time)?|recently)(?=\W*$))\b",
    re.IGNORECASE,
)


class ParsedQuery(NamedTuple):
    texts: Sequence[str]
    """Each phrasing as it was written, or for a pasted one its gist."""
    phrasings: list[list[str]]
    """For each phrasing, the terms that are worth searching for, in order. Of a pasted one, those of its message."""
    weights: dict[str, float]
    """Each distinct term, and how much it counts beside its idf: 1, or less in the lesser parts of pasted text."""
    verbatim: list[str]
    """For each phrasing, all its terms."""
    days: frozenset[int]
    """The days that it names, as ordinals."""
    spellings: list[list[str]]
    """For each date, the terms of a memory that speaks of it."""
    answer: Answer | None
    """What its question word calls for."""
    event: bool
    """It asks what happened or was done, and not how something is or was."""
    instruction: bool
    """It is a sentence, and no question: "commit this and push"."""
    earlier: bool
    """It asks how things stood before a change: "what did we use before?"."""
    latest: bool
    """It asks for the latest work: "where did we leave off?"."""
    is_pasted: bool
    """It is an error, a trace or a log."""
    completing: tuple[str, str] | None
    """If it ends in `word*`: that word's term, and how the words that it stands for begin."""

    @property
    def terms(self) -> list[str]:
        return list(self.weights)


def parse(given: Sequence[str], today: date) -> ParsedQuery:
    texts, spellings = [], []
    phrasings: list[list[str]] = []
    weights: dict[str, float] = {}
    days: set[int] = set()
    latest = False
    for text in given:
        if pasted.is_pasted(text):
            # The dates in a log say when it was written, and ask for nothing.
            spans, parts = list[Span](), pasted.parts_of(text)
            texts.append(pasted.gist(parts))
        else:
            # The words of a date are no keywords: "10" is not 10 May, and a saved "yesterday" was another day.
            spans, rest = dates_in(text, today)
            rest, found = _LATEST.subn(" ", rest)
            parts, latest = [pasted.Part(rest, 1.0)], latest or bool(found)
            texts.append(text)
        said = [(_NUMERONYM_PARTS.sub(r"\1", terms_of(part.text)).split(), part.weight) for part in parts]
        phrasings.append(without_stop_words(said[0][0]))
        if len(parts) > 1:
            phrasings[-1] = [term for term in phrasings[-1] if term not in ERROR]
        for terms, weight in said:
            for term in without_stop_words(terms):
                weights[term] = max(weight, weights.get(term, 0))
        for first, last, spelling in spans:
            days.update(range(first.toordinal(), last.toordinal() + 1))
            if spelling or not said[0][0]:
                spellings.append(terms_of(spelling or text).split())
    completing = None
    if (starred := _STARRED.search(given[0][-100:])) and (term := terms_of(starred[1]).partition(" ")[0]):
        completing, weights[term] = (term, "".join(folded(starred[1]).split())), 1.0
        phrasings[0] += [] if term in phrasings[0] else [term]
    verbatim = list(map(terms_of, texts))
    if not (days or latest or weights):
        weights = dict.fromkeys(" ".join(verbatim).split(), 1.0)
    is_pasted = pasted.is_pasted(given[0])
    asked = "" if is_pasted else given[0].lower()
    answer = next((kind for kind, pattern in _ANSWERS.items() if pattern.search(asked)), None)
    past = bool(_PAST_TENSE.search(asked))
    event = bool(_EVENT.search(asked)) or (past and len(weights) < 2)
    instruction = bool(_SENTENCE.search(asked)) and not _QUESTION.search(asked)
    earlier = not latest and bool((past and _EARLIER.search(asked)) or _USED_TO.search(asked))
    return ParsedQuery(
        texts,
        phrasings,
        weights,
        verbatim,
        frozenset(days),
        spellings,
        answer,
        event,
        instruction,
        earlier,
        latest,
        is_pasted,
        completing,
    )
