"""The ranked matches among one kind of memory, produced in order as they are needed."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import SUPERSEDED
from hanzo_recall.model.record import Hit, hit_of
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall import successors
from hanzo_recall.recall.candidates import Candidates
from hanzo_recall.recall.confidence import Confidence
from hanzo_recall.recall.ranking import Ranking, rank
from hanzo_recall.recall.retrieval import Retriever
from hanzo_recall.recall.selection import Selection

FIRST_DEPTH = 48
_GROWTH = 6


class Scored(NamedTuple):
    """One retrieval, ranked."""

    candidates: Candidates
    ranking: Ranking
    confidence: Confidence


class Match(NamedTuple):
    hit: Hit
    """The memory to show: the candidate itself, or the one that superseded it."""
    scored: Scored
    at: int
    """The candidate's index."""
    replaced: Sequence[Memory] = ()
    """The superseded memories that match too, and that this one stands for."""
    successor: Hit | None = None
    """If the memory to show is superseded, the one that is live in its place."""
    in_place_of: int | None = None
    """If it was promoted: the index of the candidate whose score it takes."""

    @property
    def scored_as(self) -> int:
        """The index of the candidate whose score and confidence it has."""
        return self.at if self.in_place_of is None else self.in_place_of

    @property
    def confidence(self) -> float:
        return self.scored.confidence(self.scored_as)


class Results:
    """The candidates grow in fixed steps that each append to the list, so its order never depends on its length."""

    def __init__(self, store: Store, retriever: Retriever, selection: Selection) -> None:
        self._store, self._retriever, self._selection = store, retriever, selection
        self._size, self._complete = FIRST_DEPTH, False
        self._listed: set[str] = set()
        self.waiting: deque[Match] = deque()

    async def peek(self) -> Match | None:
        """The next match, which stays in `waiting`."""
        while not self.waiting and not self._complete:
            await self._deepen()
        return self.waiting[0] if self.waiting else None

    async def _deepen(self) -> None:
        candidates, self._complete = await self._retriever.retrieve(self._size)
        if candidates and candidates.hits:
            scored = Scored(candidates, rank(candidates), Confidence(candidates, self._retriever.idf))
            order = scored.ranking.order
            # Only the better half is safe to list: memories that were not retrieved may outrank the rest.
            order = order if self._complete else order[: min(len(order), self._size) // 2]
            for match in await self._with_successors([Match(candidates.hits[at], scored, at) for at in order]):
                if match.hit.id not in self._listed:
                    self._listed.add(match.hit.id)
                    self.waiting.append(match)
        self._size *= _GROWTH

    async def _with_successors(self, matches: list[Match]) -> list[Match]:
        """Put each superseded memory's successor in its place, unless the query asks for the earlier state."""
        superseded = [match.hit.id for match in matches if SUPERSEDED in match.hit.terms]
        if not superseded or self._selection.where.live_at is None:
            return matches
        followed = await successors.follow(self._store, self._selection, superseded)
        replaced = defaultdict(list)
        for memory, successor in filter(None, map(followed.get, superseded)):
            replaced[successor.id].append(memory)
        result = []
        for match in matches:
            if SUPERSEDED not in match.hit.terms:
                result.append(match._replace(replaced=replaced.get(match.hit.id, ())))
            elif match.hit.id in followed:
                successor_hit = hit_of(followed[match.hit.id][1], self._retriever.model)
                if match.scored.candidates.query.earlier:
                    result.append(match._replace(successor=successor_hit))
                else:
                    result.append(match._replace(hit=successor_hit, replaced=replaced[successor_hit.id]))
        return result
