"""Snippets for a search box, with the words that matched marked."""

import re
from collections.abc import Iterator, Sequence, Set
from datetime import UTC, datetime
from itertools import pairwise

from hanzo_recall.model.terms import folded, terms_of
from hanzo_recall.recall.query import parse

# A word with its combining marks, or any one other sign, which may be an emoji.
_TOKEN = re.compile(r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0eff\u1000-\u109f\u1780-\u17d3]+|\S")
_SNIPPET_CHARS = 320
_CHARS_BEFORE_MATCH = 60
_SHORTEST_PREFIX = 2


def query_terms(phrasings: Sequence[str]) -> set[str]:
    """The terms that ranking searches for: no stop words, and no dates."""
    return set(parse(phrasings, datetime.now(UTC).date()).terms) if phrasings else set()


def marked(content: str, terms: Set[str], prefix: str = "", match_at: int = 0) -> list[str]:
    """A snippet around a match, split so that the parts at odd places are the matches.

    A word matches by its terms, or by starting with `prefix`. `match_at` is where ranking found the best passage.
    """
    prefix = folded(prefix) if len(prefix) >= _SHORTEST_PREFIX else ""
    passage = content[match_at : match_at + 10 * _SNIPPET_CHARS]
    first = match_at + next(_matches(passage, terms, prefix), (0, 0))[0]
    lead, start = content[:first], 0
    if len(content) > _SNIPPET_CHARS and (first > 2 * _CHARS_BEFORE_MATCH or lead.count("\n") > 2):
        # Start at the match's own line, or else at a word.
        start = max(first - _CHARS_BEFORE_MATCH, 0)
        start = lead.rfind("\n", start) + 1 or lead.find(" ", start) + 1 or start
    end = start + _SNIPPET_CHARS
    snippet = "…" * (start > 0) + content[start:end] + "…" * (end < len(content))
    cuts: list[int] = []
    for begin, end in _matches(snippet, terms, prefix):
        if cuts and begin <= cuts[-1]:
            cuts[-1] = max(end, cuts[-1])
        else:
            cuts += begin, end
    return [snippet[begin:end] for begin, end in pairwise([0, *cuts, len(snippet)])]


def _matches(text: str, terms: Set[str], prefix: str) -> Iterator[tuple[int, int]]:
    for token in _TOKEN.finditer(text) if terms or prefix else ():
        own = terms_of(token[0]).split()
        if shared := {term for term in own if term in terms or (prefix and term.startswith(prefix))}:
            # An identifier, or a run of Chinese, has many terms: mark only those asked for, if they can be found.
            pattern = "|".join(map(re.escape, sorted(shared, key=len, reverse=True)))
            inner = re.compile(f"(?=({pattern}))", re.IGNORECASE).finditer(text, *token.span()) if own[1:] else ()
            yield from [each.span(1) for each in inner] or [token.span()]
        elif prefix and folded(token[0]).startswith(prefix):
            yield token.span()
