"""Parsing a query into terms, dates and the type of answer that it asks for."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Literal, NamedTuple

from hanzo_recall.model.terms import terms_of
from hanzo_recall.recall.dates import dates_in
from hanzo_recall.recall.words import STOP

Answer = Literal["time", "number", "name"]

_FILLER = re.compile(r"\b(?:what|which) (?:kind|type|sort)s? of\b", re.IGNORECASE)
_ANSWERS: dict[Answer, re.Pattern[str]] = {
    "time": re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|date|day|time)\b", re.IGNORECASE),
    "number": re.compile(r"\bhow (?:many|much|old)\b", re.IGNORECASE),
    "name": re.compile(r"\b(?:where|who|which|names?|called)\b", re.IGNORECASE),
}


class ParsedQuery(NamedTuple):
    texts: Sequence[str]
    """Each phrasing, as it was written."""
    phrasings: list[list[str]]
    """For each phrasing, the terms that are worth searching for, in order."""
    verbatim: list[str]
    """For each phrasing, all its terms."""
    days: frozenset[int]
    """The days that it names, as ordinals."""
    spellings: list[list[str]]
    """For each date, the terms of a memory that speaks of it."""
    answer: Answer | None
    """What its question word calls for."""

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for phrasing in self.phrasings for term in phrasing))

    def without(self, terms: set[str]) -> list[str]:
        """Each text less the words that only say these terms, unless nothing worth searching for would be left."""
        texts = []
        for text in self.texts:
            words = [(word, set(terms_of(word).split()) - STOP) for word in text.split()]
            kept = [(word, said) for word, said in words if not said or not said <= terms]
            shorter = len(kept) < len(words) and any(said for _, said in kept)
            texts.append(" ".join(word for word, _ in kept) if shorter else text)
        return texts


def parse(texts: Sequence[str], today: date) -> ParsedQuery:
    phrasings, spellings = [], []
    days: set[int] = set()
    for text in texts:
        # The words of a date are no keywords: "10" is not 10 May, and "yesterday" meant another day when it was saved.
        spans, rest = dates_in(text, today)
        terms = terms_of(_FILLER.sub("what", rest)).split()
        phrasings.append([term for term in terms if term not in STOP])
        for first, last, spelling in spans:
            days.update(range(first.toordinal(), last.toordinal() + 1))
            if spelling or not terms:
                spellings.append(terms_of(spelling or text).split())
    verbatim = list(map(terms_of, texts))
    if not (days or any(phrasings)):
        phrasings = [terms.split() for terms in verbatim]
    answer = next((kind for kind, pattern in _ANSWERS.items() if pattern.search(texts[0])), None)
    return ParsedQuery(texts, phrasings, verbatim, frozenset(days), spellings, answer)
