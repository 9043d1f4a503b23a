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
from hanzo_recall.recall.confidence import Confidence
from hanzo_recall.recall.query import parse
from hanzo_recall.recall.ranking import rank
from hanzo_recall.recall.retrieval import Retriever
from hanzo_recall.recall.selection import Selection
from hanzo_recall.recall.semantic import embed_query
from hanzo_recall.recall.snippets import snippet_start

FIRST_DEPTH = 64
_GROWTH = 6


class ScoredMemory(NamedTuple):
    memory: Memory
    score: float = 0.0
    signals: dict[str, float] | None = None
    """Each signal's part of the score."""
    snippet_at: int = 0
    """The offset in the content of the passage that matched."""
    confidence: float = 0.0
    """From 0 to 1, and comparable between queries as scores are not. From 0.5, it is clearly relevant."""


async def search(
    store: Store, meaning: Meaning, phrasings: Sequence[str], selection: Selection, count: int
) -> list[ScoredMemory]:
    """The best `count` memories for a query and its other phrasings.

    The candidates grow in fixed steps, and each step appends to the results. So the order never depends on `count`.
    """
    query = parse(phrasings, date.fromisoformat((selection.as_of or times.to_text(times.now()))[:10]))
    retriever = Retriever(store, meaning, query, await embed_query(meaning, phrasings), selection)
    found: list[ScoredMemory] = []
    settled: set[str] = set()
    size, complete, last_score = FIRST_DEPTH, False, inf
    while len(found) < count and not complete:
        candidates, complete = await retriever.retrieve(size)
        order, scores, parts = rank(candidates)
        # Only the better half is safe to list: memories that were not retrieved may outrank the rest.
        trusted = order if complete else order[: min(len(order), size) // 2]
        waiting = [at for at in trusted if candidates.hits[at].id not in settled]
        # A deeper retrieval may find a better memory than the last one listed, yet scores must descend.
        shrink = min(last_score / scores[waiting[0]], 1) if waiting and scores[waiting[0]] else 1
        confidence = Confidence(candidates, retriever.idf)
        while batch := waiting[: count - len(found)]:
            del waiting[: len(batch)]
            ids = [candidates.hits[at].id for at in batch]
            settled.update(ids)
            # Candidates may come from a mirror that lags, so each is checked against the store.
            records = {record.id: record for record in await store.read(ids=ids) if selection.where.passes(record)}
            for at, record in zip(batch, map(records.get, ids), strict=True):
                if record and (memory := selection.admit(unpack(record))):
                    last_score = min(last_score, shrink * scores[at])
                    shares = {name: shrink * part[at] for name, part in parts.items() if part[at]}
                    found.append(
                        ScoredMemory(
                            memory, last_score, shares, snippet_start(memory["content"], candidates, at), confidence(at)
                        )
                    )
        size *= _GROWTH
    return found
