"""A filter as a bitmap of records."""

from pyroaring import BitMap

from hanzo_recall.backends.sqlite.database import Database
from hanzo_recall.backends.sqlite.postings import ALL, LABEL, PERIOD_BITS, RETIRED, Postings, period
from hanzo_recall.model.record import Filter

_EARLIEST, _LATEST = -(2**58), 2**58


def select(database: Database, postings: Postings, where: Filter) -> BitMap:
    """The docs that pass. The caller must not change the result."""
    groups = [_any_of(postings, group) for group in where.labels] or [postings.docs(ALL)]
    docs = groups[0].intersection(*groups[1:]) if len(groups) > 1 else groups[0]
    if where.without:
        docs = docs - _any_of(postings, where.without)
    if where.live_at is not None:
        for gone in filter(None, (postings.docs(RETIRED), postings.expired(where.live_at))):
            docs = docs - gone
    if docs and (where.since is not None or where.until is not None):
        since = _EARLIEST if where.since is None else where.since
        until = _LATEST if where.until is None else where.until
        docs = docs & _created(database, postings, since, until) if since <= until else BitMap()
    return docs


def _any_of(postings: Postings, labels: tuple[str, ...]) -> BitMap:
    found = [docs for label in labels if (docs := postings.docs(LABEL + label))]
    return found[0] if len(found) == 1 else BitMap().union(*found)


def _created(database: Database, postings: Postings, since: int, until: int) -> BitMap:
    """Whole periods come from the postings, and only the two at the ends from the index of times."""
    first, last = since >> PERIOD_BITS, until >> PERIOD_BITS
    docs = BitMap().union(*[docs for _, docs in postings.between(period(first), period(last + 1))])
    for low, high in (first << PERIOD_BITS, since - 1), (until + 1, (last + 1 << PERIOD_BITS) - 1):
        outside = database.rows("SELECT doc FROM recall_records WHERE created_at BETWEEN ? AND ?", low, high)
        docs -= BitMap([doc for (doc,) in outside])
    return docs
