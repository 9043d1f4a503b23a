"""Recall with a query."""

from collections.abc import Sequence
from typing import NamedTuple

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import rarity
from hanzo_recall.model.terms import PAST, terms_of
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.selection import Selection


class Found(NamedTuple):
    memory: Memory
    score: float = 0.0
    signals: dict[str, float] | None = None
    """Each signal's part of the score."""
    focus: int = 0
    """Where in the content the part that matched begins."""


async def search(
    store: Store, meaning: Meaning, phrasings: Sequence[str], selection: Selection, count: int
) -> list[Found]:
    """The best `count` memories for a query and its other phrasings."""
    asked = list(dict.fromkeys(terms_of(" ".join(phrasings)).split()))
    past = [PAST + term for term in asked] if selection.as_of else []
    total, counts, hits = await store.match(asked + past, selection.where, max(count, 200))
    found = []
    for record in await store.read(ids=[hit.id for hit in hits]):
        if memory := selection.admit(unpack(record)):
            held = terms_of(memory["content"]).split() if past else record.terms.split()
            damping = 1.2 * (0.6 + 0.4 * len(held) / 25)
            score = sum(
                rarity(holders, total) * held.count(term) / (held.count(term) + damping)
                for term, holders in zip(asked, counts, strict=False)
            )
            if score:
                found.append(Found(memory, score, {"keywords": score}))
    return sorted(found, key=lambda each: (each.score, each.memory["created_at"]), reverse=True)[:count]
