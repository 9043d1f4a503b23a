"""Filters, label counts and keyword top-k on bitmaps, for any backend that can list the records with a term.

A *doc* is the number that a backend gives a record. The *postings* of a term or label are the docs that hold it.
No function here changes a bitmap that it is given.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Any

from pyroaring import BitMap

from hanzo_recall.model.record import Filter, idf


def select(where: Filter, labelled: Callable[[str], BitMap], within: list[BitMap], outside: list[BitMap]) -> BitMap:
    """The docs that meet the filter's conditions on labels, and are in all of `within` and none of `outside`.

    Those two stand for its conditions on time. If it asks for no label, `within` must not be empty.
    """

    def any_of(labels: Iterable[str]) -> BitMap:
        found = list(filter(None, map(labelled, labels)))
        return found[0] if len(found) == 1 else BitMap().union(*found)

    docs, *others = *map(any_of, where.labels), *within
    for other in others:
        docs = docs & other
    if not docs:
        return docs
    for other in filter(None, (any_of(where.without), *outside)):
        docs = docs - other
    return docs


def count_labels(postings: Iterable[tuple[str, BitMap]], allowed: BitMap) -> dict[str, int]:
    """How many allowed docs have each label, without zeros. A label's postings may come in several pieces."""
    counts: Counter[str] = Counter()
    for label, docs in postings:
        counts[label] += docs.intersection_cardinality(allowed)
    return dict(+counts)


def shortest(prefixes: Iterable[str]) -> list[str]:
    """The prefixes that start with no other, so that no label is found twice."""
    kept: list[str] = []
    for prefix in sorted(prefixes):
        if not kept or not prefix.startswith(kept[-1]):
            kept.append(prefix)
    return kept


def top_k(
    holders: Sequence[BitMap], total: int, limit: int, oldest_first: Callable[[BitMap], Any] = lambda docs: docs
) -> list[int]:
    """The `limit` docs with the greatest summed idf. Ties go to the newest, which by default are the highest.

    `holders` has the postings of each term, out of `total` docs. This is a best-first search over sets of docs:
    a set is split by one term at a time, so the cost does not grow with the number of matches.
    """
    terms = sorted(filter(None, holders), key=len)
    matching = BitMap().union(*terms)
    if len(matching) <= limit:
        return list(matching)
    # Whole numbers, so that equal sums are equal in any order.
    weights = [round(idf(len(term), total) * 2**32) for term in terms]
    order = count()
    # An entry: the weight of the terms that its docs lack, a tie-breaker, how many terms were tried, and its docs as
    # one set less another. Most entries are never reached, so the subtraction waits until then.
    queue: list[tuple[int, int, int, BitMap, BitMap | None]] = [(0, next(order), 0, matching, None)]
    chosen: list[int] = []
    ties, tied_at = BitMap(), -1
    while queue:
        missed, _, tried, docs, excluded = heappop(queue)
        if missed != tied_at and ties:
            if len(chosen) + len(ties) >= limit:
                break
            chosen += ties
            ties = BitMap()
        tied_at, docs = missed, docs - excluded if excluded else docs
        if (size := len(docs)) == 1 and tried < len(terms):
            # Scoring a single doc is quicker than splitting it.
            doc = docs.min()
            missed += sum([weights[at] for at in range(tried, len(terms)) if doc not in terms[at]])
            heappush(queue, (missed, next(order), len(terms), docs, None))
            continue
        for at in range(tried, len(terms)):
            if (held := len(holding := docs & terms[at])) < size:
                heappush(queue, (missed + weights[at], next(order), at + 1, docs, holding))
                if not held:
                    break
                docs, size = holding, held
        else:
            ties |= docs
    return chosen + list(oldest_first(ties)[max(len(chosen) + len(ties) - limit, 0) :])


def evict(cache: dict[Any, BitMap], wanted: Collection[Any], size: int) -> None:
    """Shrink a cache to `size` entries, least recently wanted first. The keys in `wanted` always stay."""
    for key in wanted:
        if key in cache:
            cache[key] = cache.pop(key)
    for _ in range(len(cache) - max(size, len(wanted))):
        del cache[next(iter(cache))]
