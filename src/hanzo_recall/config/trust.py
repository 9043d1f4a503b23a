"""What a config file in the working directory may do only once the user trusts it.

A cloned repository can carry one. Each thing that it asks for is approved by its digest, so an approval
ends when that part of the file changes, and no sooner.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from hanzo_recall.config.settings import PluginConfig, expand, trust_ledger
from hanzo_recall.errors import ConfigError

_HOST_KEY = re.compile("host|server|endpoint|address|service|proxy", re.IGNORECASE)


class Request(NamedTuple):
    what: str
    """For people, after "it". It holds no secret."""
    digest: str
    pressing: bool = True
    """If false, the file is in effect without it."""


def key_of(file: Path) -> str:
    return str(file.parent.resolve() / file.name)


def approvals() -> dict[str, list[str]]:
    """The approved digests of each file. A ledger that cannot be read approves nothing."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        found = json.loads(trust_ledger().read_bytes())
        if found["format"] == 1:
            return dict(found["files"])
    return {}


def requests(config: PluginConfig, usual: PluginConfig) -> Iterator[Request]:
    """What the file asks for, where `config` is the result with it and `usual` the result without."""
    primary = next(iter(config.enabled_backends), "")
    for name, settings in config.backend_configs.items():
        changed = settings != usual.backend_configs.get(name) or _places(config, name) != _places(usual, name)
        if leaves_machine(settings):
            address = _shown(settings)
            if changed:
                yield _request(f"would send memories to {name} at {address}", settings)
            if name in config.enabled_backends and name not in usual.enabled_backends:
                yield _request(f"turns on {name}, which is at {address}", settings)
        elif changed and _places(config, name):
            exposed = name != primary and belongs_to_user(config, primary, usual)
            yield copy_request(config, name)._replace(pressing=exposed)
    embedding = config.embedding
    chosen = embedding.model_dump(exclude={"enabled"})
    woken = embedding.enabled and not usual.embedding.enabled and embedding.url
    if woken or chosen != usual.embedding.model_dump(exclude={"enabled"}):
        what = f"would send text to {_shown(chosen)} for embedding" if embedding.url else "chooses the embedding model"
        yield _request(what, chosen)


def copy_request(config: PluginConfig, name: str) -> Request:
    settings = config.backend_configs[name]
    return _request(f"could copy your memories to {name} at {_shown(settings)}", settings)


def belongs_to_user(config: PluginConfig, name: str, usual: PluginConfig) -> bool:
    """Whether a backend's store is one that the user has without the file, however its place is spelt."""
    here = _places(config, name)
    theirs = [place for each in (usual, PluginConfig()) for place in _places(each, name)]
    return not here or any(_same_place(one, other) for one in here for other in theirs)


def leaves_machine(value: Any, key: str = "") -> bool:
    """Whether settings may reach another machine. What cannot be told for sure counts as yes."""
    if isinstance(value, dict):
        return any(leaves_machine(item, name) for name, item in value.items() if name != "scopes")
    if isinstance(value, list):
        return any(leaves_machine(item, key) for item in value)
    if not isinstance(value, str):
        return False
    if key == "path" and "://" not in value:
        try:
            value = expand(value, key)
        except ConfigError:  # The backend will not start, and says why.
            return False
    if "://" in value or key == "url":
        return "${" in value or not _is_local_url(value)
    if _HOST_KEY.search(key):
        return not _is_loopback(value)
    return ("${" in value and key != "password") or value.startswith(("//", "\\\\"))


def _is_local_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        # Clients take a list of hosts, or one in the query, and differ on which @ ends the password.
        plain = "," not in parts.netloc and parts.netloc.count("@") < 2 and "\\" not in url and url.isprintable()
        if not plain or any(map(_HOST_KEY.search, parse_qs(parts.query))):
            return False
        if parts.scheme in ("unix", "file"):
            return not parts.hostname
        # In an object store's address, what looks like the host is the name of a bucket.
        return parts.scheme.startswith(("redis", "valkey", "postgres", "http")) and _is_loopback(parts.hostname or "")
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _places(config: PluginConfig, name: str) -> list[str]:
    try:
        settings = config.settings_of(name)
    except ConfigError:
        settings = config.backend_configs[name]
    named = [str(settings[key]) for key in ("path", "url") if key in settings]
    return named or ([json.dumps(settings, default=str)] if settings else [])


def _same_place(one: str, other: str) -> bool:
    with suppress(OSError, ValueError):
        if "://" in one:
            ports = {urlsplit(one).port, urlsplit(other).port}
            return len(ports) == 1 or None in ports
        return Path(one).resolve() == Path(other).resolve() or Path(one).samefile(other)
    return "://" in one


def _shown(settings: dict[str, Any]) -> str:
    address = str(settings.get("url") or settings.get("path") or settings.get("host") or "a place that it names")
    return re.sub(r"(?<=://).*@|\?.*", "", address, flags=re.DOTALL)[:200]


def _request(what: str, settings: dict[str, Any]) -> Request:
    return Request(what, sha256(json.dumps([what, settings], sort_keys=True).encode()).hexdigest())
