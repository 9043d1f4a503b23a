"""What a query asks for."""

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


class Query(NamedTuple):
    phrasings: list[list[str]]
    """For each phrasing, the terms that are worth searching for, in order."""
    verbatim: list[str]
    """For each phrasing, all its terms."""
    days: frozenset[int]
    """The days that it names, as ordinals."""
    answer: Answer | None
    """What its question word calls for."""

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for phrasing in self.phrasings for term in phrasing))


def parse(texts: Sequence[str], today: date) -> Query:
    phrasings = []
    days: set[int] = set()
    for text in texts:
        spans, rest = dates_in(text, today)
        for first, last in spans:
            days.update(range(first.toordinal(), last.toordinal() + 1))
        terms = terms_of(_FILLER.sub("what", rest)).split()
        phrasings.append([term for term in terms if term not in STOP])
    verbatim = list(map(terms_of, texts))
    if not any(phrasings):
        # A bare "yesterday" may also be a word to find, but the rest of "what did I do yesterday" is not.
        phrasings = [[term for term in terms.split() if not (days and term in STOP)] for terms in verbatim]
    answer = next((kind for kind, pattern in _ANSWERS.items() if pattern.search(texts[0])), None)
    return Query(phrasings, verbatim, frozenset(days), answer)
