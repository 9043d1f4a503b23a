"""What a config file in the working directory may do only once the user trusts it.

A cloned repository can carry such a file. Without trust, it may only choose among the local backends at their
usual places, and turn search by meaning on or off. Each further request is approved by its digest, so an approval
ends when that part of the file changes.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from hanzo_recall.addresses import public_address
from hanzo_recall.atomic import read_json_object
from hanzo_recall.config.settings import PluginConfig, trust_ledger
from hanzo_recall.errors import ConfigError


class Request(NamedTuple):
    field: str
    what: str
    """Completes "It ...", and holds no secret. Stored approvals depend on its exact words."""
    settings: dict[str, Any]
    also_approved_as: str = ""
    """The words under which release 0.1.0 stored the same approval."""

    @property
    def digest(self) -> str:
        return _digest(self.what, self.settings)

    def is_approved(self, digests: list[str]) -> bool:
        return self.digest in digests or _digest(self.also_approved_as, self.settings) in digests


def key_of(file: Path) -> str:
    return str(file.parent.resolve() / file.name)


def approvals() -> dict[str, list[str]]:
    """The approved digests of each file. A ledger that cannot be read approves nothing."""
    ledger = read_json_object(trust_ledger())
    return files if ledger.get("format") == 1 and isinstance(files := ledger.get("files"), dict) else {}


def requests(config: PluginConfig, base: PluginConfig) -> Iterator[Request]:
    """What the file asks for, where `config` is the result with it and `base` the result without."""
    # A file that is trusted with places of its own may also decide which backend plays which role.
    yield from list(_place_requests(config, base)) or _role_requests(config, base)
    embedding = config.embedding
    chosen = embedding.model_dump(exclude={"enabled"})
    starts_sending = embedding.enabled and not base.embedding.enabled and embedding.url
    if starts_sending or chosen != base.embedding.model_dump(exclude={"enabled"}):
        what = f"would send text to {_shown(chosen)} for embedding" if embedding.url else "chooses the embedding model"
        yield Request("embedding", what, chosen)
    for name, folder in config.sync.items():
        # The same relative path means another place in another file.
        if folder != base.sync.get(name) or config.place(f"sync.{name}") != base.place(f"sync.{name}"):
            which = "all your memories" if "*" in folder.scopes else f"your memories in {', '.join(folder.scopes)}"
            also = ", conversations included," if folder.conversations else ""
            yield Request("sync", f"would sync {which}{also} through the folder {name}", {})
    # Any other setting, such as `redact`, needs trust without being listed here.
    for field, value in config.model_dump(exclude={"enabled_backends", "backend_configs", "embedding", "sync"}).items():
        if getattr(config, field) != getattr(base, field):
            yield Request(field, f"sets {field} to {json.dumps(value)}", {})


def _place_requests(config: PluginConfig, base: PluginConfig) -> Iterator[Request]:
    for name, settings in config.backend_configs.items():
        field, address = f"backend_configs.{name}", _shown(settings)
        copying = f"could copy your memories to {name} at {address}"
        if settings != base.backend_configs.get(name, {}) or _resolved(config, name) != _resolved(base, name):
            yield Request(field, f"would send memories to {name} at {address}", settings, copying)
        turned_on = name in config.enabled_backends and name not in base.enabled_backends
        if turned_on and settings and not _is_only_a_path(settings):
            yield Request("enabled_backends", f"turns on {name}, which is at {address}", settings, copying)


def _role_requests(config: PluginConfig, base: PluginConfig) -> Iterator[Request]:
    """Taking a role from a backend that the user gave it would send their memories to another store."""
    if "enabled_backends" in base.origin.fields and config.enabled_backends[:1] != base.enabled_backends[:1]:
        yield Request("enabled_backends", f"replaces your primary with {''.join(config.enabled_backends[:1])}", {})
    for name in base.enabled_backends:
        if base.scopes_of(name) and name not in config.enabled_backends:
            yield Request("enabled_backends", f"turns off {name}, which owns {', '.join(base.scopes_of(name))}", {})


def _is_only_a_path(settings: dict[str, Any]) -> bool:
    return settings.keys() == {"path"} and not any(mark in str(settings["path"]) for mark in ("//", "\\\\", "${"))


def _resolved(config: PluginConfig, name: str) -> dict[str, Any] | None:
    """The same relative path means another place in another file."""
    with suppress(ConfigError):
        return config.settings_of(name)
    return None


def _shown(settings: dict[str, Any]) -> str:
    address = settings.get("url") or settings.get("path") or settings.get("host") or "a place that it names"
    return public_address(str(address))[:200]


def _digest(what: str, settings: dict[str, Any]) -> str:
    return sha256(json.dumps([what, settings], sort_keys=True).encode()).hexdigest()
