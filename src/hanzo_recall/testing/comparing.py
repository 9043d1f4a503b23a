"""Asking a backend and the reference the same question."""

from collections.abc import Sequence

from hanzo_recall.model.record import Filter, Hit, Record, Vectors, closeness, hit_of, idf
from hanzo_recall.plugins.protocol import VECTOR_INDEX, VECTORS, RecordBackend, Store
from hanzo_recall.testing.reference import ReferenceBackend
from hanzo_recall.testing.samples import Dice

# Rounding to bytes leaves a vector's length up to 1% off, so a dot product may stand in for the cosine.
_COSINE_SLACK = 0.03
_EXACT_UP_TO = 100


class Follower:
    """A copy of a store that is kept by its change feed alone."""

    def __init__(self) -> None:
        self.records: dict[str, Record] = {}
        self.cursor: str | None = None

    async def step(self, store: Store, limit: int) -> int:
        records, erased, self.cursor = await store.changes(self.cursor, limit)
        assert isinstance(self.cursor, str)
        assert not {record.id for record in records}.intersection(erased)
        self.records.update((record.id, record) for record in records)
        for record_id in erased:
            self.records.pop(record_id, None)
        return len(records) + len(erased)

    async def catch_up(self, store: Store, limit: int = 100) -> dict[str, Record]:
        for _ in range(10_000):
            if not await self.step(store, limit):
                return self.records
        raise AssertionError("The change feed never reaches an empty page.")


class Comparison:
    def __init__(self, store: RecordBackend, reference: ReferenceBackend, *, ordered_ties: bool) -> None:
        self.store, self.reference = store, reference
        # The inherited `match` works from `scan`, which does not tell the order in which records were added.
        knows_order = type(store).match is not RecordBackend.match or isinstance(store, ReferenceBackend)
        self._ordered_ties = ordered_ties and knows_order

    async def write(self, records: Sequence[Record], *, copy: bool = False) -> None:
        assert await self.store.write(records, copy=copy) == await self.reference.write(records, copy=copy)

    async def erase(self, ids: Sequence[str], *, copy: bool = False) -> None:
        await self.store.erase(ids, copy=copy)
        await self.reference.erase(ids, copy=copy)

    async def everything(self, dice: Dice) -> None:
        """One random question of each kind."""
        store, reference, where, limit = self.store, self.reference, dice.filter(), dice.choice([1, 2, 5, 20, 200])
        known = list(reference.records) or ["absent"]
        ids, keys = ["absent", *dice.choices(known, k=3)], [dice.key()]
        assert sorted(await store.read(ids=ids, keys=keys)) == sorted(await reference.read(ids=ids, keys=keys)), (
            ids,
            keys,
        )
        before = dice.choice([None, (dice.time(), dice.choice(known))])
        assert await store.scan(where, limit, before) == await reference.scan(where, limit, before), (
            where,
            limit,
            before,
        )
        prefixes = dice.prefixes()
        assert await store.tally(prefixes, where) == await reference.tally(prefixes, where), (prefixes, where)
        starts = [term[: dice.randint(1, 2)] for term in dice.terms()]
        listed = set(await store.vocabulary(starts, where))
        held = {term for record in reference.passing(where) for term in record.terms.split()}
        assert listed >= {term for term in held if term.startswith(tuple(starts))}, (starts, where)
        assert all(term.startswith(tuple(starts)) and " " not in term for term in listed), starts
        asked = (sorted({dice.slot() for _ in range(4)}), where, dice.choice([None, dice.model()]))
        assert sorted(await store.at_slots(*asked)) == sorted(await reference.at_slots(*asked)), asked
        await self.match(dice.terms(), where, limit, dice.choice([None, dice.model()]))
        if VECTORS in store.capabilities:
            await self.nearest(dice.vectors(dice.model()), where, limit)

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> None:
        asked = f"match({terms}, {where}, {limit})"
        found = await self.store.match(terms, where, limit, model)
        right = await self.reference.match(terms, where, limit, model)
        assert (found.total, list(found.counts)) == (right.total, right.counts), asked
        self._check_hits(found.hits, len(right.hits), where, model, asked)

        def weights(hit: Hit) -> list[float]:
            held = hit.terms.split()
            return sorted(idf(n, right.total) for term, n in zip(terms, right.counts, strict=True) if term in held)

        for ours, best in zip(*(sorted(map(sum, map(weights, m.hits))) for m in (found, right)), strict=True):
            assert abs(ours - best) < 1e-5, f"{asked} left out a stronger match"
        # Different weights can have the same sum, and then rounding decides.
        if self._ordered_ties and sorted(map(weights, found.hits)) == sorted(map(weights, right.hits)):
            assert sorted(found.hits) == sorted(right.hits), f"{asked} did not take the last added of equal matches"

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> None:
        asked = f"nearest({query}, {where}, {limit})"
        found, right = await self.store.nearest(query, where, limit), await self.reference.nearest(query, where, limit)
        self._check_hits(found, len(right), where, query.model, asked)
        assert all(hit.vectors for hit in found), f"{asked} gave a record with no vector from that model"
        if right:
            far = [hit.id for hit in found if closeness(query, hit) < closeness(query, right[-1]) - _COSINE_SLACK]
            approximate = VECTOR_INDEX in self.store.capabilities and len(self.reference.records) > _EXACT_UP_TO
            assert len(far) <= (len(right) // 5 + 1 if approximate else 0), f"{asked} left out closer records"

    def _check_hits(self, hits: list[Hit], count: int, where: Filter, model: str | None, asked: str) -> None:
        assert len(hits) == len({hit.id for hit in hits}) == count, asked
        for hit in hits:
            assert hit.id in self.reference.records, f"{asked} gave a record that is gone"
            assert where.passes(self.reference.records[hit.id]), f"{asked} gave a record that the filter excludes"
            assert hit == hit_of(self.reference.records[hit.id], model), asked
