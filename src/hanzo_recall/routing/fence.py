"""The entries of a store's state that say what it is: its lineage, and the fence of one that is not the primary."""

import json
import os
import socket
from typing import Any, NamedTuple

from hanzo_recall.config import PluginConfig
from hanzo_recall.config.files import FILE_NAME
from hanzo_recall.errors import BackendError
from hanzo_recall.model import labels
from hanzo_recall.model.paths import data_folder
from hanzo_recall.plugins.protocol import FENCE, FORMAT, Store
from hanzo_recall.plugins.state import get_entry, set_entry

SHARED = "shared/"
"""Entries with this prefix are the user's data, such as tokens, and are copied with the memories."""
LINEAGE = "lineage"
FORKED_FROM = "forked-from"
"""In a copy that was promoted as it was, the identity of the store that it was a copy of, and the time."""
CHECKPOINT = "replicated/"
"""In a primary, one counter for each mirror. See `Fence.checkpoint`."""

SWITCH_KEYS = "fence"
"""The prefix of `FENCE` and of the next three, so that one call reads them all."""
SUCCESSOR = "fence/successor"
"""Announces a switch, so that other processes open the new primary in time."""
OPENING = "fence/opening/"
"""One entry for each process that is opening the new primary. The switch waits for them."""
RECORDED = "fence/recorded"
"""In a retired primary, the config file to which the switch was written."""

_MOST_ANCESTORS = 200


class Fence(NamedTuple):
    """The state entry of a store that takes no writes: a mirror, or a retired primary. Times are in nanoseconds."""

    source: str
    """The identity of the store whose memories it holds."""
    name: str
    location: str
    """With `name`, the primary."""
    retired: bool = False
    """It was the primary, so a writer that comes here is redirected."""
    until: int = 0
    """If set, the switch is not committed yet, and is void after this time."""
    cursor: str | None = None
    """How far it has followed the primary's change feed."""
    synced: int = 0
    """It holds every change made before this time. Zero until it is a whole copy."""
    mirror_id: str = ""
    checkpoint: int = 0
    """Counted up here and in the primary before each write. A primary with a lower count was restored from a backup."""
    holder: str = ""
    """The machine that is copying or switching. With `lease`, it is kept by a `Lease`."""
    lease: int = 0
    stored: str = ""
    """The text that this was parsed from."""

    def fields(self) -> dict[str, Any]:
        return {"format": FORMAT} | {name: value for name, value in self._asdict().items() if name != "stored"}


def parse(text: str) -> Fence:
    try:
        fields = json.loads(text)
        if fields.pop("format") > FORMAT:
            raise ValueError(text)
        return Fence(**fields, stored=text)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise BackendError("A store was fenced by a newer hanzo-recall, and was left as it is. Upgrade.") from error


async def fence_of(store: Store) -> Fence | None:
    text = await get_entry(store, FENCE)
    return None if text is None else parse(text)


async def swap_fence(store: Store, old: Fence | None, new: Fence | None) -> bool:
    before = (old.stored or json.dumps(old.fields())) if old else None
    return await store.swap_state(FENCE, before, json.dumps(new.fields()) if new else None)


async def is_copy_of(primary: Store, fence: Fence | None) -> bool:
    """Whether the primary has had every change that the store with this fence holds."""
    if not fence or fence.source not in (await get_entry(primary, LINEAGE) or "").split():
        return False
    return not fence.checkpoint or fence.checkpoint <= int(await get_entry(primary, CHECKPOINT + fence.mirror_id) or 0)


async def lineage_of(store: Store) -> list[str]:
    """Its identity, then those of the stores whose memories it has taken over."""
    while not (text := await get_entry(store, LINEAGE)):
        await store.swap_state(LINEAGE, None, new_identity())
    return text.split()


async def set_lineage(store: Store, identities: list[str]) -> None:
    await set_entry(store, LINEAGE, " ".join(list(dict.fromkeys(identities))[:_MOST_ANCESTORS]))


def new_identity() -> str:
    return os.urandom(12).hex()


def machine() -> str:
    """Processes for which this is the same see each other's lock files."""
    return labels.digest(socket.gethostname(), ascii(str(data_folder())))


def config_identity(config: PluginConfig, field: str = "enabled_backends") -> str | None:
    """A digest of this machine and the config file that sets the field. None for a config made in Python."""
    if not config.origin.folder:
        return None
    file = config.origin.fields.get(field) or config.origin.explicit or data_folder() / FILE_NAME
    return labels.digest(socket.gethostname(), ascii(str(file.resolve())))
