"""The inverted index, as bitmaps in this process.

Counting and ranking on the server would read every holder of a common word at each query. So a process
caches the bitmaps that it has used. Every search makes one round trip, which brings the changes since the last
one and the bitmaps that the cache lacks, all from one snapshot.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import chain, count
from typing import Any, NamedTuple

from pyroaring import BitMap

from hanzo_recall.backends.bitmaps import count_labels, evict, select
from hanzo_recall.backends.postgres.batching import Batcher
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
_FAR_BEHIND, _FAR_BEHIND_BYTES = 2_000, 300_000
"""Past this many changes, or bytes of their terms and labels, fetching bitmaps again is quicker than catching up."""

# A restart may be a failover or a restore, and a new table is a new store: either can reuse a `seq`.
_HEADER = """
SELECT 'header', tableoid || ' ' || pg_postmaster_start_time(), ARRAY[last_doc], NULL::text[], seq, NULL::bigint
FROM $schema.recall_header
"""
# The parts that may follow it, each only when it is needed. `$?` is the part's next value.
_CHANGES = f"""
SELECT kind, NULL, ARRAY[doc], tokens, created_at, live_until FROM CAST($? AS bigint) AS since, LATERAL (
    SELECT CASE WHEN seq = since THEN false WHEN seq - since NOT BETWEEN 0 AND {_FAR_BEHIND} THEN true ELSE (
        SELECT coalesce(sum(octet_length(terms) + 20 * cardinality(labels)), 0) > {_FAR_BEHIND_BYTES}
        FROM $schema.recall_records WHERE seq > since
    ) END AS far FROM $schema.recall_header OFFSET 0
) AS behind, LATERAL (
    SELECT 'changed' AS kind, doc, ARRAY(SELECT * FROM $schema.recall_tokens(terms, labels, model, dims)) AS tokens,
        created_at, live_until
    FROM $schema.recall_records WHERE seq > since AND NOT far
    UNION ALL SELECT 'changed', doc, NULL, NULL, NULL FROM $schema.recall_erased WHERE seq > since AND NOT far
    UNION ALL SELECT 'far', NULL, NULL, NULL, NULL WHERE far
) AS changes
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
    seq: int
    """The last change that they reflect."""


class _Request(NamedTuple):
    """What one caller needs in the cache."""

    tokens: Sequence[str] = ()
    prefixes: Sequence[str] = ()
    spans: Sequence[Span] = ()
    term_prefixes: Sequence[str] = ()


class _Fetched(NamedTuple):
    """What a batch of callers asked for, which the next batch may evict from the cache."""

    tokens: dict[str, BitMap]
    spans: dict[Span, BitMap]
    labels: dict[str, BitMap]
    vocabulary: Vocabulary
    seq: int


def of_space(vectors: Vectors) -> str:
    """The token of the records that have vectors like these."""
    return f"* {vectors.dims} {vectors.model}"


class Postings:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._batcher = Batcher(self._fetch, one_at_a_time=True)
        self._epoch, self._seq, self._last_doc = "", 0, 0
        self._tokens: dict[str, BitMap] = {}
        self._spans: dict[Span, BitMap] = {}
        self._vocabulary = Vocabulary()

    async def select(self, where: Filter, tokens: Sequence[str] = (), prefixes: Sequence[str] = ()) -> Selected:
        """The docs that pass; those of them that hold each token; and counts of their labels with these prefixes."""
        every = [] if where.labels else [ALL]
        starts = tuple(LABEL + prefix for prefix in prefixes)
        created, ended = _created(where), self._ended(where.live_at)
        filtering = [LABEL + label for label in chain(where.without, *where.labels)]
        found = await self._send(_Request([*tokens, *every, *filtering], starts, [*created, *ended]))
        if ended and ended[-1].high != where.live_at and found.spans[ended[-1]]:
            # Some record expires today, which was not known before. Ask again with the exact time.
            return await self.select(where, tokens, prefixes)
        within = [*(found.tokens[token] for token in every), *(found.spans[span] for span in created)]
        allowed = select(where, lambda label: found.tokens[LABEL + label], within, [found.spans[at] for at in ended])
        labels = [(token[1:], docs) for token, docs in found.labels.items() if token.startswith(starts)]
        holders = [found.tokens[token] & allowed for token in tokens]
        return Selected(allowed.copy(), holders, count_labels(labels, allowed) if labels else {}, found.seq)

    async def vocabulary(self, prefixes: Sequence[str]) -> set[str]:
        return (await self._send(_Request(term_prefixes=prefixes))).vocabulary.starting(prefixes)

    async def _send(self, request: _Request) -> _Fetched:
        async with self._server.in_time():
            return await self._batcher.ask(request)

    def _ended(self, moment: int | None) -> list[Span]:
        """Spans of whole days stay cached. The time of day is asked for only while some record ends that day."""
        if moment is None:
            return []
        midnight = moment - moment % DAY
        earlier, today = Span("ended", -FOREVER, midnight), Span("ended", midnight + 1, midnight + DAY)
        return [earlier, today._replace(high=moment) if self._spans.get(today) else today]

    async def _fetch(self, requests: list[_Request]) -> _Fetched:
        wanted, prefixes, wanted_spans, term_prefixes = (set(chain(*each)) for each in zip(*requests, strict=True))
        evict(self._tokens, wanted, _CACHED)
        evict(self._spans, wanted_spans, _CACHED_SPANS)
        while True:
            tokens = [token for token in wanted if token not in self._tokens]
            spans = [span for span in wanted_spans if span not in self._spans]
            initials = list(self._vocabulary.missing(term_prefixes))
            starts = tuple(prefixes)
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
            cached = self._tokens.keys() >= {*wanted, *known} and wanted_spans <= self._spans.keys()
            if cached and not self._vocabulary.missing(term_prefixes):
                if len(labels) + len(known) <= _CACHED_PER_TALLY:
                    self._tokens.update(labels)
                labels.update((token, self._tokens[token]) for token in known)
                found = {token: self._tokens[token] for token in wanted}
                return _Fetched(found, self._spans.copy(), labels, self._vocabulary, self._seq)

    def _apply(self, rows: list[Any]) -> defaultdict[str, BitMap]:
        kinds: defaultdict[str, list[Any]] = defaultdict(list)
        for row in rows:
            kinds[row[0]].append(row)
        [(_, epoch, [last_doc], _, seq, _)] = kinds["header"]
        if epoch != self._epoch or kinds["far"]:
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
