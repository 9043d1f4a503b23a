"""Choosing keyword candidates from bitmaps, for any backend that can list the holders of a term."""

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import count

from pyroaring import BitMap

from hanzo_recall.model.record import rarity


def strongest(holders: Sequence[BitMap], total: int, limit: int) -> list[int]:
    """The `limit` numbers with the greatest summed `rarity`; of equals, the highest numbers.

    `holders` has, for each term, the numbers of the records that hold it, out of `total` records.
    The search splits sets by one term at a time, best bound first, so it never looks at single records.
    """
    terms = sorted(filter(None, holders), key=len)
    everyone = BitMap().union(*terms)
    if len(everyone) <= limit:
        return list(everyone)
    # Whole numbers, so that equal sums are equal in any order.
    weights = [round(rarity(len(term), total) * 2**32) for term in terms]
    order = count()
    # Each entry: the weight that its records have missed so far, and how many terms were tried.
    queue = [(0, next(order), 0, everyone)]
    chosen: list[int] = []
    ties, tied_at = BitMap(), -1
    while queue:
        missed, _, tried, docs = heappop(queue)
        if missed != tied_at:
            if len(chosen) + len(ties) >= limit:
                break
            chosen += ties
            ties, tied_at = BitMap(), missed
        for at in range(tried, len(terms)):
            holding = docs & terms[at]
            if len(holding) < len(docs):
                heappush(queue, (missed + weights[at], next(order), at + 1, docs - holding if holding else docs))
            docs = holding
            if not docs:
                break
        ties |= docs
    return chosen + list(ties[max(len(chosen) + len(ties) - limit, 0) :])
