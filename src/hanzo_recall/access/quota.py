"""The limit on what one token may store.

A record's label says which token last wrote it and how large it is, so every instance of a server gets the same sum.
"""

from collections.abc import Sequence

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import labels, limits
from hanzo_recall.model.history import GROWING, events_of
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store

_RECOUNT_BYTES = 2**20

_allowances: dict[tuple[str, str], int] = {}
"""By a token's name and private scope: the bytes that it may write through this process before the next count."""


async def charge(store: Store, name: str, private: str, records: Sequence[Record], replaced: Sequence[Record]) -> None:
    """Raise if writing these records would take the token past its limit. It can always forget and purge."""
    prefix = labels.sizes(name)
    growth = _bytes_of(records, prefix) - _bytes_of(replaced, prefix)
    if growth <= 0:
        return
    allowance = _allowances.get((name, private), 0)
    if growth > allowance:
        counts = await store.tally([prefix], Filter())
        room = limits.TOKEN_BYTES - sum(int(label.removeprefix(prefix)) * count for label, count in counts.items())
        if growth > room and any(events_of(unpack(record))[-1]["action"] in GROWING for record in records):
            raise InvalidInput(
                f"This token would store over {limits.TOKEN_BYTES:,} bytes, so nothing was saved."
                " Purge memories that it no longer needs, or ask whoever runs the server for another token."
            )
        allowance = min(room, growth + _RECOUNT_BYTES)
    _allowances[name, private] = allowance - growth


def _bytes_of(records: Sequence[Record], prefix: str) -> int:
    return sum(int(record.labels.partition(f" {prefix}")[2].partition(" ")[0] or 0) for record in records)
