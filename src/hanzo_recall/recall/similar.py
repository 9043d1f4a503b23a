"""The memories that a new one may correct."""

from heapq import nlargest

from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack, words_of
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.words import STOP

_SHOWN = 3
_PROBES = 6


async def similar(store: Store, record: Record, scope: str) -> list[Memory]:
    """Up to three live memories in the scope that say nearly the same as `record`, the closest first."""
    if not (terms := content_terms(record.terms)):
        return []
    # A near-duplicate has most of the words, so a few find it: long ones, which are rarer, and no numbers.
    probes = nlargest(_PROBES, terms, key=lambda term: (term.isalpha(), len(term), term))
    where = Filter(((labels.scope(scope),),), live_at=times.now())
    where = (
        where.having(labels.LONG) if labels.LONG in record.labels.split() else where._replace(without=(labels.LONG,))
    )
    close = [
        (len(terms & other) / len(terms | other), hit.created_at, hit.id)
        for hit in (await store.match(probes, where, _SHOWN + 3)).hits
        if hit.id != record.id and are_near_duplicates(terms, other := content_terms(hit.terms))
    ]
    if not (ids := [each[-1] for each in sorted(close, reverse=True)]):
        return []
    records = sorted(filter(where.passes, await store.read(ids=ids)), key=lambda each: ids.index(each.id))
    return list(map(unpack, records[:_SHOWN]))


def content_terms(terms: str) -> set[str]:
    """The terms that say what a memory is about. For a document, those of its opening."""
    return set(words_of(terms[: labels.LONG_CHARS]).split()) - STOP


def are_near_duplicates(one: set[str], other: set[str]) -> bool:
    """Whether they share about half of their terms. Very short ones may share less: "plan is Pro"."""
    shared = len(one & other)
    return shared > 0 and 3 * shared + 1 >= len(one) + len(other)
