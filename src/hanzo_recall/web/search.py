"""Recall for a search box: a word that is half typed is completed, and the matched words are marked."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, cast

from hanzo_recall.model import limits
from hanzo_recall.model.fields import EndTime, Limit, Query, Scopes, Tags, Time
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.model.results import SearchResult
from hanzo_recall.model.terms import terms_of
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.query import parse
from hanzo_recall.recall.selection import select
from hanzo_recall.service import MemoryService
from hanzo_recall.service.operation import operation

# A word with its combining marks, or any one other sign, which may be an emoji.
_TOKEN = re.compile(r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0eff\u1000-\u109f\u1780-\u17d3]+|\S")
_LAST_WORD = re.compile(r"(?<!\w)\w{2,64}\Z")
_NEWEST = 2_000
_SNIPPET_CHARS = 400
_CHARS_BEFORE_MATCH = 80


@operation
async def search(
    service: MemoryService,
    query: Query = "",
    *,
    limit: Limit = 30,
    scope: Scopes = "*",
    tags: Tags | None = None,
    since: Time | None = None,
    until: EndTime | None = None,
    cursor: Query | None = None,
    forgotten: bool = False,
) -> SearchResult:
    """`recall` with ranks explained, and each content replaced by a snippet in `parts`, of which every second matched.

    If no memory has the last word, the newest memories complete it, and that is searched for too, as `completed`.
    """
    where = select(service.caller.reading(scope), tags=tags or (), forgotten=forgotten).where
    also = await _completed(await service.store(), where, query)
    reply: Any = await service.recall(
        query,
        also=also,
        limit=limit,
        scope=scope,
        tags=tags,
        since=since,
        until=until,
        cursor=cursor,
        forgotten=forgotten,
        explain=True,
    )
    asked = _query_terms(query, *also)
    for memory in reply["memories"]:
        memory["parts"] = marked(memory.pop("content"), asked)
    return cast(SearchResult, {**reply, "completed": also[0]} if also else reply)


def marked(content: str, terms: Set[str]) -> list[str]:
    """A snippet around the first match, split so that the parts at odd places are the matches."""
    first = next(_matches(content, terms), (0, 0))[0] if len(content) > _SNIPPET_CHARS else 0
    start = max(min(first - _CHARS_BEFORE_MATCH, len(content) - _SNIPPET_CHARS), 0)
    snippet = (
        "…" * (start > 0) + content[start : start + _SNIPPET_CHARS] + "…" * (start + _SNIPPET_CHARS < len(content))
    )
    cuts: list[int] = []
    for begin, end in _matches(snippet, terms):
        if cuts and begin <= cuts[-1]:
            cuts[-1] = max(end, cuts[-1])
        else:
            cuts += begin, end
    return [snippet[begin:end] for begin, end in pairwise([0, *cuts, len(snippet)])]


def _matches(text: str, terms: Set[str]) -> Iterator[tuple[int, int]]:
    for token in _TOKEN.finditer(text) if terms else ():
        own = terms_of(token[0]).split()
        if shared := terms & set(own):
            # An identifier, or a run of Chinese, has many terms: mark only those asked for, if they can be found.
            pattern = "|".join(map(re.escape, sorted(shared, key=len, reverse=True)))
            inner = re.compile(f"(?=({pattern}))", re.IGNORECASE).finditer(text, *token.span()) if own[1:] else ()
            yield from [each.span(1) for each in inner] or [token.span()]


def _query_terms(*phrasings: str) -> set[str]:
    """The terms that ranking searches for: no stop words, and no dates."""
    return set(parse(phrasings, datetime.now(UTC).date()).terms)


async def _completed(store: Store, where: Filter, query: str) -> list[str]:
    """The query with its last word completed, if that word needs it and can be."""
    last = _LAST_WORD.search(query)
    terms = list(_query_terms(query).intersection(terms_of(last[0]).split())) if last else []
    if not last or not terms or any((await store.match(terms, where, 1)).counts):
        return []
    prefix = last[0].lower()
    longer = re.compile(rf"\b{re.escape(prefix)}\w{{1,64}}")
    texts = (unpack(record)["content"][: 5 * _SNIPPET_CHARS].lower() for record in await store.scan(where, _NEWEST))
    words = Counter(word for text in texts if prefix in text for word in longer.findall(text))
    return [(query[: last.start()] + word)[: limits.QUERY_CHARS] for word, _ in words.most_common(1)]
