"""Finding, among all the notes of one scope, the duplicates and the notes that a later one may correct."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from hanzo_recall.model import labels
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import stated_at
from hanzo_recall.model.record import Hit, idf
from hanzo_recall.model.terms import terms_of
from hanzo_recall.recall import corrections

# A note is compared with the few earlier ones that share the most of its rarest terms, so the time stays linear.
_RAREST, _LATEST_HOLDERS, _COMPARED = 10, 30, 4
# In a small scope every word looks common, so idf is taken as if it had this many more notes.
_SMOOTHING = 30
# Terms leave these out, though they tell `x == y` from `x != y`, -1 from 1, and the option -f from -F.
_OPERATORS = re.compile(r"[<>=+/%&|~^$€£]|![=\w]|(?<![\w-])--?\w+")


class Note(NamedTuple):
    """The little that is kept of each note, so that a large store fits in memory."""

    hit: Hit
    """With only the terms that say what it is about, and dated when its text was last stated."""
    wording: str
    """Equal for texts that differ only in case, punctuation and inflection, and not in an operator or option."""

    @classmethod
    def of(cls, memory: Memory) -> "Note":
        terms = terms_of(memory["content"])
        hit = Hit(memory["id"], 0, stated_at(memory), " ".join(corrections.content_terms(terms)))
        return cls(hit, labels.digest(terms or memory["content"], *_OPERATORS.findall(memory["content"])))


class Pair(NamedTuple):
    affinity: float
    kind: Literal["duplicate", "correction"]
    older: str
    newer: str


def pairs_among(notes: Sequence[Note]) -> Iterator[list[Pair]]:
    """For each note, oldest first, its pairs with the earlier notes that are most like it."""
    notes = sorted(notes, key=lambda note: (note.hit.created_at, note.hit.id))
    counts = Counter(chain.from_iterable(note.hit.terms.split() for note in notes))
    total = len(notes) + _SMOOTHING
    # A number is what a correction changes, so it says nothing of the subject.
    weights = {t: idf(count, total) / idf(1, total) for t, count in counts.items() if count > 1 and not t[0].isdigit()}
    holders: defaultdict[str, list[int]] = defaultdict(list)
    last_worded: dict[str, str] = {}
    for place, (hit, wording) in enumerate(notes):
        own = {term: weights[term] for term in hit.terms.split() if term in weights}
        if same := last_worded.get(wording):
            yield [Pair(1.0, "duplicate", same, hit.id)]
        else:
            rarest = sorted(own, key=counts.__getitem__)[:_RAREST]
            sharing = Counter(chain.from_iterable(holders[term][-_LATEST_HOLDERS:] for term in rarest))
            others = [notes[other].hit for other, _ in sharing.most_common(_COMPARED)]
            pairs = corrections.Subject(hit, None, own, others).pairs(newer=False)
            best = corrections.best(pairs, 2, corrections.LIKELY) or corrections.best(pairs, 1, corrections.LISTED)
            yield [Pair(pair.affinity, "correction", pair.other.id, hit.id) for pair in best]
        last_worded[wording] = hit.id
        for term in own:
            holders[term].append(place)
