"""The memories that a new one may correct."""

from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store


async def similar(store: Store, record: Record, scope: str) -> list[Memory]:
    """Up to three live memories in the scope that say nearly the same as `record`."""
    terms = dict.fromkeys(record.terms.split())
    where = Filter(((labels.scope(scope),),), live_at=times.now())
    hits = (await store.match(list(terms)[:8], where, 4)).hits
    close = [
        hit.id
        for hit in hits
        if hit.id != record.id and 2 * len(terms.keys() & (held := set(hit.terms.split()))) >= len(terms.keys() | held)
    ]
    return [unpack(each) for each in await store.read(ids=close[:3])] if close else []
