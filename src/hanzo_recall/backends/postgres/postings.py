"""The inverted index, as bitmaps in this process.

Counting and ranking on the server would read every holder of a common word at each query. So a process
keeps the bitmaps that it has used. One round trip brings it the changes since its last look, and the
bitmaps that it lacks, all from one snapshot. No answer comes from the cache without that trip.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyroaring import BitMap

from hanzo_recall.backends.postgres.server import Server
from hanzo_recall.model.record import Filter, Vectors
from hanzo_recall.model.times import DAY, FOREVER

LABEL = " "
ALL = "* all"

_CACHED = 4_096
_CACHED_SPANS = 32
_FAR_BEHIND = 2_000
"""Past this many changes, fetching bitmaps again is quicker than following."""

# A restart may be a failover or a restore, and a new table is a new store: either can reuse a `seq`.
_LOOK = f"""
WITH header AS MATERIALIZED (
    SELECT seq, last_doc, tableoid || ' ' || pg_postmaster_start_time() AS epoch FROM $schema.recall_header
), followed AS MATERIALIZED (
    SELECT CASE WHEN epoch = $1 AND seq - $2 <= {_FAR_BEHIND} THEN $2 ELSE seq END AS since FROM header
)
SELECT 'header', epoch, ARRAY[last_doc], NULL::text[], seq, since FROM header, followed
UNION ALL
SELECT 'changed', NULL, ARRAY[doc], ARRAY(SELECT * FROM $schema.recall_tokens(terms, labels, model, dims)),
    created_at, live_until
FROM $schema.recall_records WHERE seq > (SELECT since FROM followed)
UNION ALL
SELECT 'erased', NULL, ARRAY[doc], NULL, NULL, NULL FROM $schema.recall_erased WHERE seq > (SELECT since FROM followed)
UNION ALL
SELECT 'token', asked, ARRAY(
    SELECT unnest(docs) FROM $schema.recall_postings
    WHERE $schema.recall_clip(token) = $schema.recall_clip(asked COLLATE "C")
), NULL, NULL, NULL FROM unnest($3::text[]) AS asked
UNION ALL
SELECT 'label', token, docs, NULL, NULL, NULL FROM unnest($4::text[]) AS prefix, LATERAL (
    SELECT token, docs FROM $schema.recall_postings
    WHERE $schema.recall_clip(token) >= left(prefix, 400) AND $schema.recall_clip(token) < left(prefix, 400) || chr(127)
    AND starts_with(token, prefix) OFFSET 0
) AS found
UNION ALL
SELECT 'span', kind, CASE kind
    WHEN 'created' THEN ARRAY(SELECT doc FROM $schema.recall_records WHERE created_at BETWEEN low AND high)
    ELSE ARRAY(SELECT doc FROM $schema.recall_records WHERE live_until BETWEEN low AND high AND live_until < {FOREVER})
END, NULL, low, high FROM unnest($5::text[], $6::bigint[], $7::bigint[]) AS asked (kind, low, high)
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
class _Look:
    """What the callers that wait for one round trip want, and then what it brought."""

    tokens: set[str] = field(default_factory=set)
    prefixes: set[str] = field(default_factory=set)
    spans: set[Span] = field(default_factory=set)
    labels: defaultdict[str, BitMap] | None = None


def of_space(vectors: Vectors) -> str:
    """The token of the records that have vectors like these."""
    return f"* {vectors.dims} {vectors.model}"


class Postings:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock, self._next = asyncio.Lock(), _Look()
        self._epoch, self._seq, self._last_doc = "", 0, 0
        self._tokens: dict[str, BitMap] = {}
        self._spans: dict[Span, BitMap] = {}

    async def select(self, where: Filter, tokens: Sequence[str] = (), prefixes: Sequence[str] = ()) -> Selected:
        """The docs that pass; those of them that hold each token; and counts of their labels with these prefixes."""
        groups = [[LABEL + label for label in group] for group in where.labels] or [[ALL]]
        without = [LABEL + label for label in where.without]
        starts = tuple(LABEL + prefix for prefix in prefixes)
        created, ended = _spans_of(where)
        # Callers share the next look, never the one under way, which may predate a write that they know of.
        look = self._next
        look.tokens.update(tokens, without, *groups)
        look.prefixes.update(starts)
        look.spans.update(created, ended)
        async with self._server.in_time(), self._lock:
            if look.labels is None:
                if look is self._next:
                    self._next = _Look()
                look.labels = await self._take(look)
        allowed = BitMap.intersection(*map(self._any_of, groups), *(self._spans[span] for span in created))
        for gone in self._any_of(without), *(self._spans[span] for span in ended):
            if gone:
                allowed -= gone
        counts = {
            token.removeprefix(LABEL): count
            for token, docs in look.labels.items()
            if token.startswith(starts) and (count := docs.intersection_cardinality(allowed))
        }
        return Selected(allowed, [self._tokens[token] & allowed for token in tokens], counts)

    def _any_of(self, tokens: Iterable[str]) -> BitMap:
        return BitMap().union(*(self._tokens[token] for token in tokens))

    async def _take(self, look: _Look) -> defaultdict[str, BitMap]:
        # The lock is fair, so every caller of the look before has had its answer by now.
        _make_room(self._tokens, look.tokens, _CACHED)
        _make_room(self._spans, look.spans, _CACHED_SPANS)
        while True:
            tokens = [token for token in look.tokens if token not in self._tokens]
            spans = [span for span in look.spans if span not in self._spans]
            columns = [[span[at] for span in spans] for at in range(3)]
            labels = self._apply(
                await self._server.rows(_LOOK, self._epoch, self._seq, tokens, list(look.prefixes), *columns)
            )
            if look.tokens <= self._tokens.keys() and look.spans <= self._spans.keys():
                return labels

    def _apply(self, rows: list[Any]) -> defaultdict[str, BitMap]:
        kinds: defaultdict[str, list[Any]] = defaultdict(list)
        for row in rows:
            kinds[row[0]].append(row)
        [(_, epoch, [last_doc], _, seq, since)] = kinds["header"]
        if (epoch, since) != (self._epoch, self._seq) or seq < since:
            self._tokens, self._spans = {}, {}
        self._follow(kinds["changed"], kinds["erased"])
        self._epoch, self._seq, self._last_doc = epoch, seq, last_doc
        self._tokens.update((token, BitMap(docs)) for _, token, docs, *_ in kinds["token"])
        self._spans.update((Span(kind, low, high), BitMap(docs)) for _, kind, docs, _, low, high in kinds["span"])
        labels: defaultdict[str, BitMap] = defaultdict(BitMap)
        for _, token, docs, *_ in kinds["label"]:
            labels[token].update(docs)
        return labels

    def _follow(self, changed: list[Any], erased: list[Any]) -> None:
        if touched := BitMap([doc for _, _, [doc], *_ in (*changed, *erased) if doc <= self._last_doc]):
            for docs in *self._tokens.values(), *self._spans.values():
                docs.difference_update(touched)
        for _, _, [doc], tokens, created_at, live_until in changed:
            for token in self._tokens.keys() & tokens:
                self._tokens[token].add(doc)
            for span, docs in self._spans.items():
                if span.low <= (created_at if span.kind == "created" else live_until) <= span.high:
                    docs.add(doc)


def _spans_of(where: Filter) -> tuple[list[Span], list[Span]]:
    """The spans that a record must be in, and those that it must not."""
    created, ended = [], []
    if where.since is not None or where.until is not None:
        low, high = -FOREVER if where.since is None else where.since, FOREVER if where.until is None else where.until
        created = [Span("created", low, high)]
    if where.live_at is not None:
        # The long part stays the same all day, and so stays cached.
        midnight = where.live_at - where.live_at % DAY
        ended = [Span("ended", -FOREVER, midnight), Span("ended", midnight, where.live_at)]
    return created, ended


def _make_room(cache: dict[Any, BitMap], wanted: set[Any], size: int) -> None:
    """Drop the least recently wanted."""
    for key in wanted:
        if key in cache:
            cache[key] = cache.pop(key)
    for _ in range(len(cache) - max(size, len(wanted))):
        del cache[next(iter(cache))]
