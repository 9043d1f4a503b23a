"""Packing stored records again, with today's body, terms and labels."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic_core import from_json

from hanzo_recall.errors import Fenced
from hanzo_recall.migrations import format1
from hanzo_recall.model import labels
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Record
from hanzo_recall.plugins.protocol import Store

# No body gives these: the import that brought a record, and the stages of a move between scope owners.
_KEPT_LABELS = (labels.SOURCES, "is:arriving", "is:moved")


async def upgrade_records(store: Store, records: Sequence[Record]) -> bool:
    """Rewrite those that differ. False if another process wrote one of them first, or has finished."""
    changed = [new._replace(revision=old.revision + 1) for old in records if (new := upgraded(old)) != old]
    with suppress(Fenced):
        return not (changed and await store.write(changed))
    return False


def upgraded(record: Record) -> Record:
    new = pack(format1.upgrade(from_json(record.body)), record.revision, record.vectors)
    present = new.labels.split()
    kept = [label for label in record.labels.split() if label.startswith(_KEPT_LABELS) and label not in present]
    return new._replace(labels=" ".join(present + kept)) if kept else new
