"""Recall with a query."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import date
from itertools import chain
from math import inf
from typing import NamedTuple

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model import times
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall import corrections, successors
from hanzo_recall.recall.corrections import MOST_LATER, Pair
from hanzo_recall.recall.later import WITH_LATER, Corrector
from hanzo_recall.recall.query import parse
from hanzo_recall.recall.results import Match, Results
from hanzo_recall.recall.retrieval import Retriever
from hanzo_recall.recall.selection import Selection, only_notes, without_notes
from hanzo_recall.recall.semantic import embed_query
from hanzo_recall.recall.snippets import snippet_start

# A document or a conversation goes before a note only if its confidence, times one of these, is still the greater.
_FOR_FIRST_PLACE, _FOR_OTHER_PLACES = 0.15, 0.35
_NO_SUBJECT = {"use"}


class ScoredMemory(NamedTuple):
    memory: Memory
    score: float = 0.0
    signals: dict[str, float] | None = None
    """Each signal's part of the score."""
    snippet_at: int = 0
    """The offset in the content of the passage that matched."""
    confidence: float = 0.0
    """From 0 to 1, and comparable between queries as scores are not. See `confidence.CLEAR` and `WEAK`."""
    later: Sequence[Memory] = ()
    """Newer notes on its subject, which may correct it, and are not above it in the list."""
    replaced: Sequence[Memory] = ()
    """Memories that it superseded, and that bear on the query."""


async def search(
    store: Store, meaning: Meaning, phrasings: Sequence[str], selection: Selection, count: int
) -> list[ScoredMemory]:
    """The best `count` memories for a query and its other phrasings. A longer list starts with the shorter."""
    query = parse(phrasings, date.fromordinal(times.local_day(_moment(selection))))
    # "What did we use before?" names no subject, so any earlier state may be meant.
    bare = query.earlier and set(query.terms) <= _NO_SUBJECT and not query.days and selection.where.live_at is not None
    if bare and (replaced := await successors.newest_superseded(store, selection, count)):
        return [ScoredMemory(memory, later=[successor]) for memory, successor in replaced]
    # "Yesterday" and "where did we leave off?" have no subject for a memory to be close to.
    embedding = await embed_query(meaning, query.texts) if query.weights else None
    # Notes are ranked among themselves, so that nothing imported or captured changes their idf or their order.
    notes, others = (
        Results(store, Retriever(store, meaning, query, embedding, selection, kinds(selection.where)), selection)
        for kinds in (only_notes, without_notes)
    )
    corrector = Corrector(store, selection, embedding)
    if await notes.peek():
        await corrector.promote(notes.waiting)
    found: list[ScoredMemory] = []
    async with aclosing(_merged(notes, others)) as matches:
        while len(found) < count:
            batch = [each for _ in range(count - len(found)) if (each := await anext(matches, None))]
            if not batch:
                break
            found += await _read(store, selection, corrector, batch, found)
    return found


def _moment(selection: Selection) -> int:
    return times.to_micros(selection.as_of) if selection.as_of else times.now()


async def _merged(notes: Results, others: Results) -> AsyncGenerator[tuple[Match, float], None]:
    """Both lists as one, each match with its confidence. The other kinds are not searched while no match could pass."""
    listed: set[str] = set()
    while True:
        source, note = notes, await notes.peek()
        confidence, factor = note.confidence if note else -1.0, _FOR_OTHER_PLACES if listed else _FOR_FIRST_PLACE
        if confidence < factor and (other := await others.peek()) and other.confidence * factor > confidence:
            source, confidence = others, other.confidence
        if not source.waiting:
            return
        # A successor may be of another kind than the memory that it replaced, and so be in both lists.
        if (match := source.waiting.popleft()).hit.id not in listed:
            listed.add(match.hit.id)
            yield match, confidence


async def _read(
    store: Store,
    selection: Selection,
    corrector: Corrector,
    batch: list[tuple[Match, float]],
    above: list[ScoredMemory],
) -> list[ScoredMemory]:
    """The memories of these matches, which follow those `above`.

    Candidates may come from a mirror that lags, so each is checked against the store.
    """
    ids = [match.hit.id for match, _ in batch]
    records = {record.id: record for record in await store.read(ids=ids)}
    found: list[ScoredMemory] = []
    later: list[list[Pair]] = []
    last_score = above[-1].score if above else inf
    for match, confidence in batch:
        where = successors.with_superseded(selection.where) if match.successor else selection.where
        record = records.get(match.hit.id)
        if not (record and where.passes(record) and (memory := selection.admit(unpack(record)))):
            continue
        candidates, (_, scores, parts), _ = match.scored
        # A match from a deeper retrieval, or of another kind, may outscore the last one listed. Scores must descend.
        score = scores[match.scored_as]
        shrink = last_score / score if score > last_score else 1
        last_score = min(last_score, score)
        signals = {name: shrink * part[match.at] for name, part in parts.items() if part[match.at]}
        if lift := score - scores[match.at]:
            name = "older" if candidates.query.earlier else "newer"
            signals[name] = signals.get(name, 0) + shrink * lift
        own = candidates.hits[match.at].id == record.id
        start = snippet_start(memory["content"], candidates, match.at) if own else 0
        replaced = match.replaced[:1]
        if len(above) + len(found) < WITH_LATER:
            before = [*above, *found]
            share = last_score / before[0].score if before and before[0].score else 1
            later.append(await corrector.later(match, {each.memory["id"] for each in before}, share))
            replaced = match.replaced
            if candidates.query.earlier and not replaced and selection.where.live_at is not None:
                replaced = await successors.predecessors(store, selection, record.id)
        found.append(ScoredMemory(memory, last_score, signals, start, confidence, (), replaced[:MOST_LATER]))
    newer = {m["id"]: m for m in await corrections.memories_of(store, selection, list(chain(*later)), records.values())}
    for at, pairs in enumerate(later):
        if memories := [newer[pair.other.id] for pair in pairs if pair.other.id in newer]:
            found[at] = found[at]._replace(later=memories)
    return found
