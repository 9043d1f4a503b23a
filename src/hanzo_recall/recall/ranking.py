"""Putting a pool in order."""

from typing import NamedTuple

from hanzo_recall.recall import signals
from hanzo_recall.recall.pool import REACH, Pool
from hanzo_recall.recall.similar import are_twins, substance

_TWINS_AMONG = 20
# These tell two wordings of one thing apart by chance. A gap in the others, such as a date or a pin, is a reason.
_WORDING = ("phrase", "subject", "statement", "answer", "thread")
_TWIN_GAP = 1.0


class Ranking(NamedTuple):
    order: list[int]
    """The places in the pool of the candidates that match, best first."""
    scores: list[float]
    parts: dict[str, list[float]]
    """Each signal's part of each score."""


class _Substances(dict[int, set[str]]):
    """Made on demand, since few candidates get as far as a comparison."""

    def __init__(self, pool: Pool) -> None:
        self._hits = pool.hits

    def __missing__(self, at: int) -> set[str]:
        return self.setdefault(at, substance(self._hits[at].terms))


def rank(pool: Pool) -> Ranking:
    parts = {
        name: [weight * value for value in values]
        for name, (signal, weight) in signals.SIGNALS.items()
        if (values := signal(pool))
    }
    scores: list[float] = list(map(sum, zip(*parts.values(), strict=True)))
    keys = [(score, hit.created_at, hit.id) for score, hit in zip(scores, pool.hits, strict=True)]
    order = sorted(_matching(pool, parts.get("date")), key=keys.__getitem__, reverse=True)
    parts["newer"] = _lift_newer_twins(pool, order[:_TWINS_AMONG], scores, parts)
    order[:_TWINS_AMONG] = sorted(order[:_TWINS_AMONG], key=lambda at: (scores[at], keys[at][1:]), reverse=True)
    return Ranking(order, scores, parts)


def _matching(pool: Pool, dates: list[float] | None) -> list[int]:
    """Those that match by a word, by meaning or by date, and the neighbours of the first two kinds."""
    matches = [bool(held) or closeness >= pool.floor for held, closeness in zip(pool.held, pool.closeness, strict=True)]
    slots = {hit.slot for hit, match in zip(pool.hits, matches, strict=True) if match}
    return [
        at
        for at, hit in enumerate(pool.hits)
        if matches[at] or (dates and dates[at]) or any(hit.slot + step in slots for step in REACH)
    ]


def _lift_newer_twins(pool: Pool, best: list[int], scores: list[float], parts: dict[str, list[float]]) -> list[float]:
    """Raise a memory to the score of an older one that says nearly the same, since it is often a correction."""
    lifts = [0.0] * len(scores)
    hits, held, lengths = pool.hits, pool.held, pool.lengths
    wording = [parts[name] for name in _WORDING if name in parts]
    reasons = {at: scores[at] - sum([part[at] for part in wording]) for at in best}
    if "meaning" in parts:
        # Meaning has nothing to add about a memory that holds every word of the query.
        whole = 2 ** len(pool.query.terms) - 1
        reasons |= {at: reasons[at] - parts["meaning"][at] - parts["passage"][at] for at in best if held[at] == whole}
    said = _Substances(pool)
    for place, newer in enumerate(best):
        created_at, lacking = hits[newer].created_at, ~held[newer]
        for older in best[:place]:
            if (
                not held[older] & lacking
                and hits[older].created_at < created_at
                and 0.5 < lengths[older] / lengths[newer] < 2
                and reasons[older] - reasons[newer] < _TWIN_GAP
                and are_twins(said[older], said[newer])
            ):
                lifts[newer] = scores[older] - scores[newer]
                scores[newer] = scores[older]
                break
    return lifts
