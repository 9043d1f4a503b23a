"""The inverted index, as bitmaps in this process.

Counting and ranking on the server would read every holder of a common word at each query. So a process
caches the bitmaps that it has used. Every search makes one round trip, which brings the changes since the last
one and the bitmaps that the cache lacks, all from one snapshot.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count
from typing import Any, NamedTuple

from pyroaring import BitMap

from hanzo_recall.backends.bitmaps import count_labels, evict, select
from hanzo_recall.backends.postgres.server import Server
from hanzo_recall.backends.vocabulary import Vocabulary
from hanzo_recall.model.record import Filter, Vectors
from hanzo_recall.model.times import DAY, FOREVER

LABEL = " "
ALL = "* all"

_CACHED = 4_096
_CACHED_SPANS = 32
_CACHED_PER_TALLY = 1_000
"""The labels of a tally are cached if they are no more than this, so that they never push out all the terms."""
_FAR_BEHIND = 2_000
"""Past this many changes, fetching bitmaps again is quicker than applying the changes."""

# A restart may be a failover or a restore, and a new table is a new store: either can reuse a `seq`.
_HEADER = """
SELECT 'header', tableoid || ' ' || pg_postmaster_start_time(), ARRAY[last_doc], NULL::text[], seq, NULL::bigint
FROM $schema.recall_header
"""
# The parts that may follow it, each only when it is needed. `$?` is the part's next value.
_CHANGES = f"""
SELECT 'changed', NULL, ARRAY[doc], tokens, created_at, live_until FROM CAST($? AS bigint) AS since, LATERAL (
    SELECT doc, ARRAY(SELECT * FROM $schema.recall_tokens(terms, labels, model, dims)) AS tokens, created_at, live_until
    FROM $schema.recall_records WHERE seq > since
    UNION ALL SELECT doc, NULL, NULL, NULL FROM $schema.recall_erased WHERE seq > since
) AS changes WHERE (SELECT seq FROM $schema.recall_header) - since <= {_FAR_BEHIND}
"""
_TOKENS = """
SELECT 'token', asked, ARRAY(
    SELECT unnest(docs) FROM $schema.recall_postings
    WHERE $schema.recall_clip(token) = $schema.recall_clip(asked COLLATE "C")
), NULL, NULL, NULL FROM unnest($?::text[]) AS asked
"""
# A loose index scan: it steps from one label to the next, and reads the rows of only those that are not cached.
_LABELS = """
SELECT 'label', token, docs, NULL, NULL, NULL FROM unnest($?::text[]) AS prefix, LATERAL (
    WITH RECURSIVE names (name) AS (
        SELECT min($schema.recall_clip(token)) FROM $schema.recall_postings
        WHERE $schema.recall_clip(token) >= left(prefix, 400)
        UNION ALL SELECT (
            SELECT min($schema.recall_clip(token)) FROM $schema.recall_postings WHERE $schema.recall_clip(token) > name
        ) FROM names WHERE starts_with(name, left(prefix, 400))
    ) SELECT name FROM names WHERE starts_with(name, left(prefix, 400)) AND name <> ALL ($?::text[]) OFFSET 0
) AS uncached, LATERAL (
    SELECT token, docs FROM $schema.recall_postings
    WHERE $schema.recall_clip(token) = name AND starts_with(token, prefix) OFFSET 0
) AS found
"""
_TERMS = """
SELECT 'terms', initial, NULL, ARRAY(
    SELECT DISTINCT token FROM $schema.recall_postings
    WHERE $schema.recall_clip(token) >= initial AND $schema.recall_clip(token) < initial || chr(1114111)
), NULL, NULL FROM unnest($?::text[]) AS initial
"""
_SPANS = f"""
SELECT 'span', kind, CASE kind
    WHEN 'created' THEN ARRAY(SELECT doc FROM $schema.recall_records WHERE created_at BETWEEN low AND high)
    ELSE ARRAY(SELECT doc FROM $schema.recall_records WHERE live_until BETWEEN low AND high AND live_until < {FOREVER})
END, NULL, low, high FROM unnest($?::text[], $?::bigint[], $?::bigint[]) AS asked (kind, low, high)
"""


class Span(NamedTuple):
    """The records that were `created`, or that `ended`, from `low` to `high`."""

    kind: str
    low: int
    high: int


class Selected(NamedTuple):
    allowed: BitMap
    """The docs that pass the filter. The two others hold only these."""
    holders: list[BitMap]
    labelled: dict[str, int]


@dataclass
class _Request:
    """What the callers that share one round trip need. `labels` is set once the trip is over."""

    tokens: set[str] = field(default_factory=set)
    prefixes: set[str] = field(default_factory=set)
    spans: set[Span] = field(default_factory=set)
    term_prefixes: set[str] = field(default_factory=set)
    labels: defaultdict[str, BitMap] | None = None


def of_space(vectors: Vectors) -> str:
    """The token of the records that have vectors like these."""
    return f"* {vectors.dims} {vectors.model}"


class Postings:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock, self._next = asyncio.Lock(), _Request()
        self._epoch, self._seq, self._last_doc = "", 0, 0
        self._tokens: dict[str, BitMap] = {}
        self._spans: dict[Span, BitMap] = {}
        self._vocabulary = Vocabulary()

    async def select(self, where: Filter, tokens: Sequence[str] = (), prefixes: Sequence[str] = ()) -> Selected:
        """The docs that pass; those of them that hold each token; and counts of their labels with these prefixes."""
        every = [] if where.labels else [ALL]
        starts = tuple(LABEL + prefix for prefix in prefixes)
        created, ended = _created(where), self._ended(where.live_at)
        request = self._next
        request.tokens.update(tokens, every, (LABEL + label for label in chain(where.without, *where.labels)))
        request.prefixes.update(starts)
        request.spans.update(created, ended)
        found = await self._send(request)
        if ended and ended[-1].high != where.live_at and self._spans[ended[-1]]:
            # Some record expires today, which was not known before. Ask again with the exact time.
            return await self.select(where, tokens, prefixes)
        within = [*(self._tokens[token] for token in every), *(self._spans[span] for span in created)]
        allowed = select(where, lambda label: self._tokens[LABEL + label], within, [self._spans[at] for at in ended])
        labels = ((token[1:], docs) for token, docs in found.items() if token.startswith(starts))
        holders = [self._tokens[token] & allowed for token in tokens]
        return Selected(allowed.copy(), holders, count_labels(labels, allowed))

    async def vocabulary(self, prefixes: Sequence[str]) -> set[str]:
        self._next.term_prefixes.update(prefixes)
        await self._send(self._next)
        return self._vocabulary.starting(prefixes)

    async def _send(self, request: _Request) -> defaultdict[str, BitMap]:
        """Callers share the next round trip. The one under way may have begun before a write that they know of."""
        async with self._server.in_time(), self._lock:
            if request.labels is None:
                if request is self._next:
                    self._next = _Request()
                request.labels = await self._fetch(request)
        return request.labels

    def _ended(self, moment: int | None) -> list[Span]:
        """Spans of whole days stay cached. The time of day is asked for only while some record ends that day."""
        if moment is None:
            return []
        midnight = moment - moment % DAY
        earlier, today = Span("ended", -FOREVER, midnight), Span("ended", midnight + 1, midnight + DAY)
        return [earlier, today._replace(high=moment) if self._spans.get(today) else today]

    async def _fetch(self, request: _Request) -> defaultdict[str, BitMap]:
        # The lock is first come, first served, so no caller of the previous request still needs the cache.
        evict(self._tokens, request.tokens, _CACHED)
        evict(self._spans, request.spans, _CACHED_SPANS)
        while True:
            tokens = [token for token in request.tokens if token not in self._tokens]
            spans = [span for span in request.spans if span not in self._spans]
            initials = list(self._vocabulary.missing(request.term_prefixes))
            starts = tuple(request.prefixes)
            known = [token for token in self._tokens if token.startswith(starts)] if starts else []
            parts: dict[str, Sequence[Any]] = {
                _CHANGES: [self._seq] if self._tokens or self._spans or self._vocabulary.loaded else [],
                _TOKENS: [tokens] if tokens else [],
                _LABELS: [list(starts), known] if starts else [],
                _TERMS: [initials] if initials else [],
                _SPANS: list(zip(*spans, strict=True)),
            }
            sql = _joined(_HEADER, *filter(parts.get, parts))
            labels = self._apply(await self._server.rows(sql, *chain(*parts.values())))
            cached = self._tokens.keys() >= {*request.tokens, *known} and request.spans <= self._spans.keys()
            if cached and not self._vocabulary.missing(request.term_prefixes):
                if len(labels) + len(known) <= _CACHED_PER_TALLY:
                    self._tokens.update(labels)
                labels.update((token, self._tokens[token]) for token in known)
                return labels

    def _apply(self, rows: list[Any]) -> defaultdict[str, BitMap]:
        kinds: defaultdict[str, list[Any]] = defaultdict(list)
        for row in rows:
            kinds[row[0]].append(row)
        [(_, epoch, [last_doc], _, seq, _)] = kinds["header"]
        if epoch != self._epoch or not 0 <= seq - self._seq <= _FAR_BEHIND:
            self._tokens, self._spans, self._vocabulary = {}, {}, Vocabulary()
        self._apply_changes(kinds["changed"])
        self._epoch, self._seq, self._last_doc = epoch, seq, last_doc
        self._tokens.update((token, BitMap(docs)) for _, token, docs, *_ in kinds["token"])
        self._spans.update((Span(kind, low, high), BitMap(docs)) for _, kind, docs, _, low, high in kinds["span"])
        for _, initial, _, terms, *_ in kinds["terms"]:
            self._vocabulary.add(terms, initial)
        labels: defaultdict[str, BitMap] = defaultdict(BitMap)
        for _, token, docs, *_ in kinds["label"]:
            labels[token].update(docs)
        return labels

    def _apply_changes(self, changed: list[Any]) -> None:
        """An erased doc comes with no tokens."""
        if touched := BitMap([doc for _, _, [doc], *_ in changed if doc <= self._last_doc]):
            for docs in *self._tokens.values(), *self._spans.values():
                docs.difference_update(touched)
        for _, _, [doc], tokens, created_at, live_until in (row for row in changed if row[3]):
            self._vocabulary.add(tokens)
            for token in self._tokens.keys() & tokens:
                self._tokens[token].add(doc)
            for span, docs in self._spans.items():
                if span.low <= (created_at if span.kind == "created" else live_until) <= span.high:
                    docs.add(doc)


def _created(where: Filter) -> list[Span]:
    since, until = where.since, where.until
    if since is None and until is None:
        return []
    return [Span("created", -FOREVER if since is None else since, FOREVER if until is None else until)]


@cache
def _joined(*parts: str) -> str:
    numbers = count(1)
    return re.sub(r"\$\?", lambda _: f"${next(numbers)}", "UNION ALL".join(parts))
