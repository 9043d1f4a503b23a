"""Keeping a search from showing a stale note without its correction."""

from collections import deque
from collections.abc import Collection, Sequence
from itertools import islice

from hanzo_recall.model.labels import LONG_CHARS
from hanzo_recall.model.packing import DOCUMENT, PINNED
from hanzo_recall.model.record import Hit
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall import corrections
from hanzo_recall.recall.corrections import MOST_LATER, Pair, Subject, content_terms
from hanzo_recall.recall.results import Match
from hanzo_recall.recall.selection import Selection
from hanzo_recall.recall.semantic import QueryEmbedding
from hanzo_recall.recall.words import CHANGE, INQUIRY

WITH_LATER = 3
"""How many of the first results carry `later`."""

_LONGEST_CHAIN = 2
# A recall must be quick, so it searches by fewer terms of a note than a save does.
_SEARCHED_TERMS = 12
# A result seems to answer if it has this share of the first one's score, and this confidence.
_NEAR_FIRST, _ANSWERS = 0.9, 0.35
# The least affinity for `later`: for such a result, and for any other.
_LOOSE, _CLOSE = 0.33, 0.72
# A pair with less than this share of the best one's affinity is left out.
_SHARE_OF_BEST = 0.9
# What adds to an affinity, and what it must then reach for the other note to rank first.
_MATCHES_QUERY, _CHANGES_OTHER = 0.2, 0.4
_NEWER_FIRST, _OLDER_FIRST = 0.8, 0.6
# A first result with less of the query's words than this won by its meaning. Then a gap in similarity this wide holds.
_BY_MEANING, _CLEARLY_CLOSER = 0.6, 0.2
# Without a search: how many of the query's results are compared, and the weight of a term whose idf is not known.
_COMPARED_RESULTS, _USUAL_WEIGHT = 5, 0.7


class Corrector:
    """Finds the notes on the same subject as one search's first results."""

    def __init__(self, store: Store, selection: Selection, embedding: QueryEmbedding | None) -> None:
        self._store, self._selection, self._embedding = store, selection, embedding
        self._best_notes: list[Hit] = []
        self._first_ids: set[str] = set()
        self._shown: set[str] = set()
        self._subjects: list[Subject] = []
        self._pairs: dict[tuple[str, bool], list[Pair]] = {}

    async def promote(self, matches: deque[Match]) -> None:
        """Put a note before the first match if the evidence is strong that it corrects it.

        If the query asks how things stood before, put first the note that it corrects.
        """
        self._best_notes = [match.hit for match in islice(matches, _COMPARED_RESULTS) if not match.successor]
        self._first_ids = {hit.id for hit in self._best_notes[:WITH_LATER]}
        for _ in range(_LONGEST_CHAIN):
            first = matches[0]
            query = first.scored.candidates.query
            better = await (self._older(first, matches) if query.earlier else self._newer(first))
            if not better:
                return
            listed = next((match for match in matches if match.hit.id == better.id), None)
            if listed:
                matches.remove(listed)
            matches.appendleft((listed or Match(better, first.scored, first.at))._replace(in_place_of=first.scored_as))
            if query.earlier:
                return

    async def later(self, match: Match, above: Collection[str], share_of_best: float) -> list[Pair]:
        """The pairs for a result's `later`.

        `above` has the ids of the results before it. `share_of_best` is its score as a share of the first one's.
        """
        if match.successor:
            pairs = [Pair(1.0, match.successor)] * (match.successor.id not in above)
        else:
            # An agent is likely to act on a result that seems to answer, so that one gets the looser pairs too.
            query = match.scored.candidates.query
            answers = share_of_best >= _NEAR_FIRST and match.confidence >= _ANSWERS
            loose = (answers and not (query.days or query.instruction)) or match.hit.id in self._shown
            pairs = [pair for pair in await self._newer_pairs(match, search=loose) if pair.other.id not in above]
            # A part of a document shares some word with many notes.
            least = corrections.LIKELY if DOCUMENT in match.hit.terms else _LOOSE
            pairs = corrections.best(pairs, MOST_LATER + WITH_LATER, least if loose else _CLOSE)
            unseen = max((pair.affinity for pair in pairs if pair.other.id not in self._first_ids), default=0)
            pairs = [pair for pair in pairs if pair.affinity >= _SHARE_OF_BEST * unseen]
            # If not all fit, those that are among the first results anyway give way, though never the closest.
            pairs[1:] = sorted(pairs[1:], key=lambda pair: pair.other.id in self._first_ids)
        self._shown.update(pair.other.id for pair in pairs)
        return pairs[:MOST_LATER]

    async def _newer(self, first: Match) -> Hit | None:
        candidates, (_, _, parts), _ = first.scored
        query = candidates.query
        # These ask for one memory in particular.
        exact = "exact" in parts and parts["exact"][first.at]
        if query.days or query.latest or query.instruction or PINNED in first.hit.terms or exact:
            return None
        # Only the start of a long text is compared, and that may not be what matched.
        if len(first.hit.terms) > LONG_CHARS:
            return None
        pairs = await self._newer_pairs(first, search=first.confidence >= _ANSWERS)
        pairs = corrections.best(pairs, MOST_LATER, _NEWER_FIRST - _MATCHES_QUERY)
        pairs = [Pair(self._evidence(first, pair), pair.other) for pair in pairs]
        return next((pair.other for pair in corrections.best(pairs, 1, _NEWER_FIRST)), None)

    def _evidence(self, first: Match, pair: Pair) -> float:
        """The pair's affinity, adjusted for this query. 0 if the newer note cannot be the better answer."""
        candidates, (_, scores, parts), _ = first.scored
        at = next((at for at, hit in enumerate(candidates.hits) if hit.id == pair.other.id), None)
        if _is_sibling(first, pair.other) or _only_mentions(first.hit, pair.other):
            return 0.0
        # It must have the type of answer that is asked for, if the first has.
        answers = parts["answer"] if candidates.query.answer not in (None, "name") else None
        if answers and at is not None and answers[first.at] and not answers[at]:
            return 0.0
        if self._embedding and candidates.bm25[first.at] * candidates.found_share < _BY_MEANING:
            [similarity] = self._embedding.similarity([pair.other.vectors])
            if similarity < candidates.similarity[first.at] - _CLEARLY_CLOSER:
                return 0.0
        matches_query = min(scores[at] / (scores[first.at] or 1), 1) if at is not None else 0
        # A note that reports a change names what it changes. If that is nothing of the first, it is something else.
        names_old = max((weight for term, weight in pair.shared if term not in candidates.query.weights), default=0)
        changes_other = 0 if CHANGE.isdisjoint(pair.other.terms.split()) else 1 - names_old
        return pair.affinity + _MATCHES_QUERY * matches_query - _CHANGES_OTHER * changes_other

    async def _older(self, first: Match, matches: Sequence[Match]) -> Hit | None:
        if first.successor:
            return None
        if superseded := next((each for each in matches if each.successor and each.successor.id == first.hit.id), None):
            return superseded.hit
        older = (await self._subject(first)).pairs(newer=False)
        older = [pair for pair in older if not _is_sibling(first, pair.other)]
        return next((pair.other for pair in corrections.best(older, 1, _OLDER_FIRST)), None)

    async def _newer_pairs(self, match: Match, *, search: bool) -> list[Pair]:
        pairs = self._pairs.get((match.hit.id, True), self._pairs.get((match.hit.id, search)))
        if pairs is None:
            pairs = self._pairs[match.hit.id, search] = (await self._subject(match, search=search)).pairs(newer=True)
        return pairs

    async def _subject(self, match: Match, *, search: bool = True) -> Subject:
        """A search is skipped if it is not asked for, or an earlier one was for the same subject."""
        note = match.hit
        embedding = self._embedding.of_memory(note.vectors) if self._embedding else None
        near = [subject for subject in self._subjects if any(other.id == note.id for other in subject.others)]
        if search and not (near and _shares_most(near[0], note)):
            where = self._selection.where
            self._subjects.append(await corrections.subject_of(self._store, where, note, embedding, _SEARCHED_TERMS))
            return self._subjects[-1]
        # The notes at hand will do: those that the query or that search found.
        known = self._subjects[0].weights if self._subjects else {}
        weights = {term: known.get(term, _USUAL_WEIGHT) for term in content_terms(note.terms) if not term[0].isdigit()}
        return Subject(
            note, embedding, weights, [*self._best_notes, *(hit for subject in near for hit in subject.others)]
        )


def _shares_most(subject: Subject, note: Hit) -> bool:
    return corrections.are_near_duplicates(content_terms(subject.note.terms).keys(), content_terms(note.terms).keys())


def _only_mentions(note: Hit, other: Hit) -> bool:
    """Whether the other note says that the subject came up, and gives no change or new number: "I asked about it"."""
    added = content_terms(other.terms).keys() - content_terms(note.terms).keys()
    return not INQUIRY.isdisjoint(added) and CHANGE.isdisjoint(added) and not any(term[0].isdigit() for term in added)


def _is_sibling(first: Match, other: Hit) -> bool:
    """Whether the other note lacks a word of the query in a way that shows it to be about something else."""
    candidates = first.scored.candidates
    old, new = content_terms(first.hit.terms), content_terms(other.terms)
    lacking = [term for term in candidates.bits if term in old and term not in new]
    quoted = any(f" {terms} " in candidates.texts[first.at] for terms in candidates.query.verbatim)
    return bool(lacking and quoted) or any(_is_replaced(term, list(old), list(new)) for term in lacking)


def _is_replaced(term: str, old: list[str], new: list[str]) -> bool:
    """Whether the new note has another word where the old has this one, as a note on a sibling does.

    "Staging listens on 5433" and "Production listens on 5432" differ in the word before "listens".
    """
    at = old.index(term)
    places = [
        new.index(old[at + step]) - step for step in (-1, 1) if 0 <= at + step < len(old) and old[at + step] in new
    ]
    others = (new[place] for place in places if 0 <= place < len(new))
    return any(
        word not in old and word not in CHANGE and (term[0].isdigit() or not word[0].isdigit()) for word in others
    )
