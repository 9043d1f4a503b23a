"""Reaching the primary that a group of Sentinels names, from `redis+sentinel://host,host/NAME/DB`."""

from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.sentinel import Sentinel

SCHEMES = ("redis+sentinel", "rediss+sentinel")

_PORT = 26379


def sentinels_in(url: str) -> list[tuple[str, int]]:
    """Raises ValueError if a host or port is malformed."""
    hosts = [urlsplit(f"//{each}") for each in urlsplit(url).netloc.rpartition("@")[2].split(",")]
    if not all(host.hostname for host in hosts):
        raise ValueError("a host is missing")
    return [(host.hostname or "", host.port or _PORT) for host in hosts]


def follow_primary(url: str, common: dict[str, Any]) -> tuple[Sentinel, Redis]:
    """The client asks the Sentinels again for each new connection. Both must be closed."""
    parts, hosts = urlsplit(url), sentinels_in(url)
    name, _, database = parts.path.strip("/").partition("/")
    if not name:
        raise ValueError("add the name that the Sentinels have for the primary, as in /mymaster")
    login = "".join(parts.netloc.rpartition("@")[:2])
    options: dict[str, Any] = {"db": int(database or 0), **parse_url(f"redis://{login}primary?{parts.query}")}
    del options["host"]
    own_login = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
    options["ssl"] = parts.scheme.startswith("rediss")
    tls = {key: value for key, value in options.items() if key.startswith("ssl")}
    # Sentinels that hang must leave time to ask the others.
    limits = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), common["socket_timeout"] / len(hosts))
    group = Sentinel(hosts, sentinel_kwargs=common | limits | tls | own_login)
    return group, group.master_for(unquote(name), **(common | options))
