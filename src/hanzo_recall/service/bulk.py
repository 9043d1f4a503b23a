"""Choosing the memories of a bulk change or an export."""

from collections.abc import Sequence

from hanzo_recall.model import labels
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.selection import select


def everything_in(caller: Caller, scopes: Sequence[str], tags: Sequence[str] | None) -> Filter:
    """The memories in these scopes that have all the tags, whether they are live or not."""
    where = select(caller.reading(scopes, inherited=False)).where
    # Unlike a recall, a change to many memories takes each tag exactly as it is spelled.
    for tag in tags or ():
        where = where.having(labels.tag(tag))
    return where._replace(live_at=None).lacking(labels.PURGED)


async def count_by_scope(store: Store, where: Filter) -> dict[str, int]:
    return labels.counts_under(labels.SCOPES, await store.tally([labels.SCOPES], where))
