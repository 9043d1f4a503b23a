"""Renaming and merging tags."""

from collections.abc import Collection

from hanzo_recall.model import history, labels
from hanzo_recall.model.memory import Memory, folder_tags
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import pages
from hanzo_recall.writing.editing import edit, may_change


async def rename_tags(store: Store, where: Filter, old: Collection[str], new: str, by: str) -> int:
    """Replace each of the `old` tags with `new`, in the memories that pass and that the caller may change."""

    def change(memory: Memory) -> Memory:
        renamed = set(old) - folder_tags(memory)
        tags = dict.fromkeys(new if tag in renamed else tag for tag in memory.get("tags", ()))
        return history.revise(memory, {"tags": list(tags)}, "edit", by)

    count = 0
    async for page in pages(store, where.having(*map(labels.tag, old))):
        count += len(await edit(store, [record.id for record in page if may_change(store, record)], change))
    return count
