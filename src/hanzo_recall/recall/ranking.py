"""Putting a pool in order."""

from typing import NamedTuple

from hanzo_recall.recall import signals
from hanzo_recall.recall.closeness import FLOOR
from hanzo_recall.recall.pool import REACH, Pool
from hanzo_recall.recall.similar import are_twins, substance

_TWINS_AMONG = 20
# A wider gap has a reason, such as a date or a pin, that outweighs being newer.
_TWIN_GAP = 1.2


class Ranking(NamedTuple):
    order: list[int]
    """The places in the pool of the candidates that match, best first."""
    scores: list[float]
    parts: dict[str, list[float]]
    """Each signal's part of each score."""


def rank(pool: Pool) -> Ranking:
    parts = {
        name: [weight * value for value in values]
        for name, (signal, weight) in signals.SIGNALS.items()
        if (values := signal(pool))
    }
    scores: list[float] = list(map(sum, zip(*parts.values(), strict=True)))
    keys = [(score, hit.created_at, hit.id) for score, hit in zip(scores, pool.hits, strict=True)]
    order = sorted(_matching(pool, parts.get("date")), key=keys.__getitem__, reverse=True)
    parts["newer"] = _lift_newer_twins(pool, order[:_TWINS_AMONG], scores)
    order[:_TWINS_AMONG] = sorted(order[:_TWINS_AMONG], key=lambda at: (scores[at], keys[at][1:]), reverse=True)
    return Ranking(order, scores, parts)


def _matching(pool: Pool, dates: list[float] | None) -> list[int]:
    """Those that match by a word, by meaning or by date, and the neighbours of the first two kinds."""
    matches = [bool(held) or closeness >= FLOOR for held, closeness in zip(pool.held, pool.closeness, strict=True)]
    slots = {hit.slot for hit, match in zip(pool.hits, matches, strict=True) if match}
    return [
        at
        for at, hit in enumerate(pool.hits)
        if matches[at] or (dates and dates[at]) or any(hit.slot + step in slots for step in REACH)
    ]


def _lift_newer_twins(pool: Pool, best: list[int], scores: list[float]) -> list[float]:
    """Raise a memory to the score of an older one that says nearly the same, since it is often a correction."""
    lifts = [0.0] * len(scores)
    hits, held = pool.hits, pool.held
    said: dict[int, set[str]] = {}
    for place, newer in enumerate(best):
        for older in best[:place]:
            gap = scores[older] - scores[newer]
            if (
                0 < gap < _TWIN_GAP
                and hits[older].created_at < hits[newer].created_at
                and not held[older] & ~held[newer]
            ):
                for at in older, newer:
                    if at not in said:
                        said[at] = substance(hits[at].terms)
                if are_twins(said[older], said[newer]):
                    lifts[newer] += gap
                    scores[newer] = scores[older]
    return lifts
