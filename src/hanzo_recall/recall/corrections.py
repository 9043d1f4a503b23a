"""Pairing a note with earlier notes that it may correct, and with later ones that may correct it.

Neither words nor a small model can tell a correction from a note about a sibling. So a pair is only ever shown,
for an agent or a person to judge.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import lru_cache
from math import sqrt
from operator import itemgetter
from typing import NamedTuple

from hanzo_recall.model import labels
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import BOTH_TRUE_MARK, KEYED, MARK, both_true, hit_stated_at, unpack, words_of
from hanzo_recall.model.record import Filter, Hit, Record, idf
from hanzo_recall.model.terms import PAST
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.selection import Selection, only_notes
from hanzo_recall.recall.semantic import QueryEmbedding
from hanzo_recall.recall.words import STOP, WEEKDAYS, without_stop_words

LISTED = 0.44
"""The least affinity of a pair that is worth showing."""
LIKELY = 0.55
"""Below this affinity a pair is shown as weak: few such pairs are corrections."""

MOST_EARLIER, MOST_LATER = 3, 2

_SEARCHED_TERMS = 24
_CANDIDATES = 10
# In a small store every word looks common, so idf is taken as if it had this many more notes.
_SMOOTHING = 30
# What adds to an affinity. A differing value counts only where the affinity has reached `_RELATED` without it.
_OPENING, _OTHER_VALUE, _RELATED = 0.1, 0.08, 0.25
# The share of meaning in an affinity, and what brings a similarity to the scale of the words.
_MEANING, _MEANING_OFFSET = 0.8, 0.15
_SHARE_OF_BEST = 0.6
_SHORT_NOTE = 8
_NOT_WORDS = MARK + PAST
_IN_A_TAG = 1_000
"""The place of a term that only a tag has."""


class Pair(NamedTuple):
    affinity: float
    """How surely two notes are on one subject. See `LISTED` and `LIKELY`."""
    other: Hit
    shared: Sequence[tuple[str, float]] = ()
    """The terms that both hold, each with its idf as a share of the greatest."""


class Subject(NamedTuple):
    """A note, and the others that may be on its subject."""

    note: Hit
    embedding: QueryEmbedding | None
    weights: Mapping[str, float]
    """The note's terms, each with its idf as a share of the greatest."""
    others: Sequence[Hit]

    def pairs(self, *, newer: bool) -> list[Pair]:
        """With the others that were stated after it, or with the rest."""
        moment, terms = hit_stated_at(self.note), content_terms(self.note.terms)
        others = {hit.id: hit for hit in self.others if (hit_stated_at(hit) > moment) == newer}
        others.pop(self.note.id, None)
        pairs = [_by_words(terms, hit, self.weights) for hit in others.values() if not are_both_true(self.note, hit)]
        if self.embedding and pairs:
            for at, similarity in enumerate(self.embedding.similarity([pair.other.vectors for pair in pairs])):
                if pairs[at].other.vectors:
                    mixed = (1 - _MEANING) * pairs[at].affinity + _MEANING * (similarity + _MEANING_OFFSET)
                    pairs[at] = pairs[at]._replace(affinity=mixed)
        if not _value_types(terms.keys()):
            return pairs
        return [
            Pair(pair.affinity + _OTHER_VALUE, *pair[1:])
            if pair.affinity > _RELATED and _has_other_value(terms, pair)
            else pair
            for pair in pairs
        ]


async def earlier(
    store: Store, selection: Selection, note: Hit, embedding: QueryEmbedding | None = None, count: int = MOST_EARLIER
) -> list[Pair]:
    """The notes that `note` may correct, the likeliest first. `embedding` is its own: see `embed_memory`."""
    return shortlist((await subject_of(store, selection.where, note, embedding)).pairs(newer=False), count)


async def later(store: Store, selection: Selection, note: Hit, embedding: QueryEmbedding | None = None) -> list[Pair]:
    """Up to two notes that may correct `note`, the likeliest first."""
    return shortlist((await subject_of(store, selection.where, note, embedding)).pairs(newer=True), MOST_LATER)


def shortlist(pairs: Iterable[Pair], count: int) -> list[Pair]:
    """The pairs that are worth showing: from `LISTED`, and not far below the best."""
    chosen = best(pairs, count, LISTED)
    return [pair for pair in chosen if pair.affinity >= _SHARE_OF_BEST * chosen[0].affinity]


def best(pairs: Iterable[Pair], count: int, least: float) -> list[Pair]:
    """The `count` with the greatest affinity, from `least` on. Of equals, the newest come first."""
    passing = [pair for pair in pairs if pair.affinity >= least]
    return sorted(passing, key=lambda pair: (pair.affinity, pair.other.created_at, pair.other.id), reverse=True)[:count]


async def memories_of(
    store: Store, selection: Selection, pairs: Sequence[Pair], already_read: Iterable[Record] = ()
) -> list[Memory]:
    """The other memory of each pair, less those that have changed since and no longer pass."""
    ids = {pair.other.id for pair in pairs}
    records = [record for record in already_read if record.id in ids]
    if unread := ids.difference(record.id for record in records):
        records += await store.read(ids=list(unread))
    memories = {record.id: selection.admit(unpack(record)) for record in records if selection.where.passes(record)}
    return [memory for pair in pairs if (memory := memories.get(pair.other.id))]


async def subject_of(
    store: Store, where: Filter, note: Hit, embedding: QueryEmbedding | None, most_terms: int = _SEARCHED_TERMS
) -> Subject:
    """Search for the notes that share the most with `note`."""
    # A number is what a correction changes, so it says nothing of the subject.
    searched = [term for term in content_terms(note.terms) if not term[0].isdigit()][:most_terms]
    where = only_notes(where)
    # A long text holds many words by chance.
    where = where if len(note.terms) > labels.LONG_CHARS // 2 else where.lacking(labels.LONG)
    model = embedding.model if embedding else None
    total, counts, hits = await store.match(searched, where, _CANDIDATES, model) if searched else (0, [], [])
    if embedding:
        hits = [*hits, *await store.nearest(embedding.vectors[0], where, _CANDIDATES)]
    rarest = idf(1, total + _SMOOTHING)
    weights = {term: idf(count, total + _SMOOTHING) / rarest for term, count in zip(searched, counts, strict=True)}
    return Subject(note, embedding, weights, hits)


def content_terms(terms: str) -> Mapping[str, int]:
    """The distinct terms that say what a memory is about, each with its place. For a document, those of its opening."""
    return _content_terms(terms[: labels.LONG_CHARS])


@lru_cache(maxsize=1024)
def _content_terms(terms: str) -> Mapping[str, int]:
    words = words_of(terms)
    places = dict(zip(dict.fromkeys(without_stop_words(words.split())), itertools.count()))
    for term in terms[len(words) :].split():
        if term[0] not in _NOT_WORDS and term not in STOP:
            places.setdefault(term, _IN_A_TAG)
    return places


def are_both_true(one: Hit, other: Hit) -> bool:
    """Whether someone has judged that neither corrects the other, or has saved each under a key of its own."""
    if KEYED in one.terms and KEYED in other.terms:
        return True
    if BOTH_TRUE_MARK not in one.terms and BOTH_TRUE_MARK not in other.terms:
        return False
    return both_true(other.id) in one.terms or both_true(one.id) in other.terms


def are_near_duplicates(one: Set[str], other: Set[str]) -> bool:
    """Whether they share about half of their terms. Very short ones may share less: "plan is Pro"."""
    shared = len(one & other)
    return shared > 0 and 3 * shared + 1 >= len(one) + len(other)


def _by_words(one: Mapping[str, int], hit: Hit, weights: Mapping[str, float]) -> Pair:
    """The root of a cosine over idf weights, and more if the shared terms open a note, as its subject does."""
    other = content_terms(hit.terms)
    shared = [pair for pair in weights.items() if pair[0] in other]
    # Whole groups of notes have the same tags, so only one such term counts.
    if tagged := [pair for pair in shared if one[pair[0]] == other[pair[0]] == _IN_A_TAG]:
        shared = [*(pair for pair in shared if pair not in tagged), max(tagged, key=itemgetter(1))]
    if not shared:
        return Pair(0.0, hit)
    # Of a long note only the start is compared. One shared word is much of two short notes, yet is often chance.
    size = sqrt(min(len(one), 2 * len(weights)) * len(other))
    if size < _SHORT_NOTE and (tagged or not are_near_duplicates(one.keys(), other.keys())):
        size = _SHORT_NOTE
    product = early_in_one = early_in_other = 0.0
    for term, weight in shared:
        product += weight * weight
        early_in_one += weight / (2 + one[term])
        early_in_other += weight / (2 + other[term])
    affinity = sqrt(product / size) + _OPENING * (sqrt(2 * early_in_one) + sqrt(2 * early_in_other))
    return Pair(affinity, hit, shared)


def _has_other_value(one: Mapping[str, int], pair: Pair) -> bool:
    """Whether the two give different values of one type."""
    other = content_terms(pair.other.terms).keys()
    return bool((own := _value_types(one.keys() - other)) and own & _value_types(other - one.keys()))


def _value_types(terms: Set[str]) -> int:
    """A bit for a number among the terms, and one for a day of the week."""
    # Digits sort before letters.
    return (min(terms, default="a") < ":") | 2 * (not WEEKDAYS.isdisjoint(terms))
