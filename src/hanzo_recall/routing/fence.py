"""What a store says about itself: which stores it descends from, and whose copy it is."""

import json
import os
import socket
from typing import NamedTuple

from hanzo_recall.config import PluginConfig
from hanzo_recall.config.files import FILE_NAME
from hanzo_recall.config.settings import home
from hanzo_recall.errors import BackendError
from hanzo_recall.model import labels
from hanzo_recall.plugins.protocol import FENCE, FORMAT, Store

LINEAGE = "lineage"
# These start with FENCE, so that one call reads them all.
HEIR = f"{FENCE}/heir"
"""Set on a primary that is about to hand over, so that other processes open its heir in time."""
OPENING = f"{FENCE}/opening/"
"""One for each process that is doing so."""
RECORDED = f"{FENCE}/recorded"
"""The config file in which the handover was written down."""

_MOST_ANCESTORS = 200


class Fence(NamedTuple):
    """The note of a store that takes no writes: a mirror, or a former primary. Times are in nanoseconds."""

    source: str
    """The identity of the store whose memories it holds."""
    name: str
    location: str
    """With `name`, the primary."""
    retired: bool = False
    """It was the primary, so a writer that comes here is sent on."""
    until: int = 0
    """If set, the handover is not final, and is void after this."""
    cursor: str | None = None
    synced: int = 0
    """It holds every change made before this. Zero until it is a whole copy."""
    holder: str = ""
    """The machine that is copying, or handing over."""
    lease: int = 0

    def text(self) -> str:
        return json.dumps({"format": FORMAT, **self._asdict()})


def parse(text: str) -> Fence:
    try:
        fields = json.loads(text)
        if fields.pop("format") > FORMAT:
            raise ValueError(text)
        return Fence(**fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise BackendError("A store was fenced by a newer hanzo-recall, and was left as it is. Upgrade.") from error


async def fence_of(store: Store) -> Fence | None:
    text = await note(store, FENCE)
    return None if text is None else parse(text)


async def swap_fence(store: Store, old: Fence | None, new: Fence | None) -> bool:
    return await store.swap_state(FENCE, old.text() if old else None, new.text() if new else None)


async def note(store: Store, key: str) -> str | None:
    return (await store.state(key)).get(key)


async def put_note(store: Store, key: str, text: str | None) -> None:
    while (old := await note(store, key)) != text and not await store.swap_state(key, old, text):
        pass


async def lineage_of(store: Store) -> list[str]:
    """Its identity, then those of the stores whose memories it has taken over."""
    while not (text := await note(store, LINEAGE)):
        await store.swap_state(LINEAGE, None, new_identity())
    return text.split()


async def set_lineage(store: Store, identities: list[str]) -> None:
    await put_note(store, LINEAGE, " ".join(list(dict.fromkeys(identities))[:_MOST_ANCESTORS]))


def new_identity() -> str:
    return os.urandom(12).hex()


def machine() -> str:
    """Processes for which this is the same see each other's lock files."""
    return labels.digest(socket.gethostname(), ascii(str(home())))


def decider(config: PluginConfig) -> str | None:
    """Stands for the file that names the primary, or would."""
    if not config.origin.folder:
        return None
    file = config.origin.fields.get("enabled_backends") or config.origin.explicit or home() / FILE_NAME
    return labels.digest(socket.gethostname(), ascii(str(file.resolve())))
