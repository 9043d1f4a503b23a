"""Recall with a query."""

from collections.abc import Sequence
from datetime import date
from math import inf
from typing import NamedTuple

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model import times
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.candidates import Candidates
from hanzo_recall.recall.closeness import sense_of
from hanzo_recall.recall.confidence import Confidence
from hanzo_recall.recall.focus import focus_of
from hanzo_recall.recall.query import parse
from hanzo_recall.recall.ranking import rank
from hanzo_recall.recall.selection import Selection

FIRST_POOL = 64
_GROWTH = 6


class Found(NamedTuple):
    memory: Memory
    score: float = 0.0
    signals: dict[str, float] | None = None
    """Each signal's part of the score."""
    focus: int = 0
    """Where in the content the part that matched begins."""
    confidence: float = 0.0
    """From 0 to 1, and comparable between queries as scores are not. From 0.5, it is clearly relevant."""


async def search(
    store: Store, meaning: Meaning, phrasings: Sequence[str], selection: Selection, count: int
) -> list[Found]:
    """The best `count` memories for a query and its other phrasings.

    Pools grow in fixed steps, and each settles the next stretch of the list. So a longer list starts with the shorter.
    """
    query = parse(phrasings, date.fromisoformat((selection.as_of or times.to_text(times.now()))[:10]))
    candidates = Candidates(store, meaning, query, await sense_of(meaning, phrasings), selection)
    found: list[Found] = []
    settled: set[str] = set()
    size, complete, ceiling = FIRST_POOL, False, inf
    while len(found) < count and not complete:
        pool, complete = await candidates.pool(size)
        order, scores, parts = rank(pool)
        # The worse half of a pool may be worse than memories that were left out of it.
        trusted = order if complete else order[: min(len(order), size) // 2]
        waiting = [at for at in trusted if pool.hits[at].id not in settled]
        # A larger pool may hold a better memory than the last one listed, yet scores must descend.
        shrink = min(ceiling / scores[waiting[0]], 1) if waiting and scores[waiting[0]] else 1
        confidence = Confidence(pool, candidates.rarity)
        while batch := waiting[: count - len(found)]:
            del waiting[: len(batch)]
            ids = [pool.hits[at].id for at in batch]
            settled.update(ids)
            # Candidates may come from a mirror that lags, so the store has the last word.
            records = {record.id: record for record in await store.read(ids=ids) if selection.where.passes(record)}
            for at, record in zip(batch, map(records.get, ids), strict=True):
                if record and (memory := selection.admit(unpack(record))):
                    ceiling = min(ceiling, shrink * scores[at])
                    shares = {name: shrink * part[at] for name, part in parts.items() if part[at]}
                    found.append(Found(memory, ceiling, shares, focus_of(memory["content"], pool, at), confidence(at)))
        size *= _GROWTH
    return found
