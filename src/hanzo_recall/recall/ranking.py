"""Scoring the candidates and putting them in order."""

from typing import NamedTuple

from hanzo_recall.model.packing import hit_stated_at
from hanzo_recall.recall import signals
from hanzo_recall.recall.candidates import NEIGHBOURS, Candidates
from hanzo_recall.recall.corrections import are_both_true, are_near_duplicates, content_terms

_NEAR_DUPLICATES_AMONG = 10
# These signals vary by chance between two wordings of one fact, so they cannot keep the older one first.
_WORDING = ("phrase", "opening", "subject", "statement", "answer", "thread")
_LARGEST_GAP = 1.0


class Ranking(NamedTuple):
    order: list[int]
    """The indexes of the candidates that match, best first."""
    scores: list[float]
    parts: dict[str, list[float]]
    """Each signal's part of each score."""


def rank(candidates: Candidates) -> Ranking:
    parts = {
        name: [weight * value for value in values]
        for name, (signal, weight) in signals.SIGNALS.items()
        if (values := signal(candidates))
    }
    scores: list[float] = list(map(sum, zip(*parts.values(), strict=True)))
    keys = [(score, hit_stated_at(hit), hit.id) for score, hit in zip(scores, candidates.hits, strict=True)]
    order = sorted(_matching(candidates, parts.get("date") or parts.get("latest")), key=keys.__getitem__, reverse=True)
    if candidates.query.earlier:
        return Ranking(order, scores, parts)
    parts["newer"] = _promote_newer(candidates, order[:_NEAR_DUPLICATES_AMONG], scores, parts)
    order[:_NEAR_DUPLICATES_AMONG] = sorted(
        order[:_NEAR_DUPLICATES_AMONG], key=lambda at: (scores[at], keys[at][1:]), reverse=True
    )
    return Ranking(order, scores, parts)


def _matching(candidates: Candidates, dates: list[float] | None) -> list[int]:
    """Those that match by a word, by meaning or by date, and the neighbours of the first two kinds."""
    matches = [
        bool(matched) or similarity >= candidates.threshold
        for matched, similarity in zip(candidates.matched, candidates.similarity, strict=True)
    ]
    if all(matches):
        return list(range(len(matches)))
    slots = {hit.slot for hit, match in zip(candidates.hits, matches, strict=True) if match}
    return [
        at
        for at, hit in enumerate(candidates.hits)
        if matches[at] or (dates and dates[at]) or any(hit.slot + step in slots for step in NEIGHBOURS)
    ]


def _promote_newer(
    candidates: Candidates, best: list[int], scores: list[float], parts: dict[str, list[float]]
) -> list[float]:
    """Raise a memory to the score of an older one that says nearly the same, since it is often a correction."""
    lifts = [0.0] * len(scores)
    hits, matched, lengths = candidates.hits, candidates.matched, candidates.lengths
    wording = [parts[name] for name in _WORDING if name in parts]
    reasons = {at: scores[at] - sum([part[at] for part in wording]) for at in best}
    if "meaning" in parts:
        # Meaning has nothing to add about a memory that holds every word of the query.
        whole = 2 ** len(candidates.query.terms) - 1
        reasons |= {
            at: reasons[at] - parts["meaning"][at] - parts["passage"][at] for at in best if matched[at] == whole
        }
    stated = {at: hit_stated_at(hits[at]) for at in best}
    for place, newer in enumerate(best):
        moment, lacking = stated[newer], ~matched[newer]
        for older in best[:place]:
            if (
                not matched[older] & lacking
                and stated[older] < moment
                and 0.5 < lengths[older] / lengths[newer] < 2
                and reasons[older] - reasons[newer] < _LARGEST_GAP
                and are_near_duplicates(
                    content_terms(hits[older].terms).keys(), content_terms(hits[newer].terms).keys()
                )
                and not are_both_true(hits[older], hits[newer])
            ):
                lifts[newer] = scores[older] - scores[newer]
                scores[newer] = scores[older]
                break
    return lifts
