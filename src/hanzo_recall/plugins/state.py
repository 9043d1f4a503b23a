"""Reading and changing the entries of a store's state. See `Store.state`."""

from collections.abc import Mapping

from hanzo_recall.plugins.protocol import Store


async def get_entry(store: Store, key: str) -> str | None:
    return (await store.state(key)).get(key)


async def set_entry(store: Store, key: str, text: str | None) -> None:
    """Whatever it was before. None deletes it."""
    while (old := await get_entry(store, key)) != text and not await store.swap_state(key, old, text):
        pass


async def delete_entries(store: Store, entries: Mapping[str, str]) -> None:
    """Delete these, except any that has changed since it was read."""
    for key, text in entries.items():
        await store.swap_state(key, text, None)
