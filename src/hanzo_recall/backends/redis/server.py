"""The connection to one server, the primary behind Sentinels, or a cluster, and its failures as our errors."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import MasterNotFoundError, Sentinel
from redis.backoff import NoBackoff
from redis.maint_notifications import MaintNotificationsConfig

from hanzo_recall.addresses import parse_address, public_address
from hanzo_recall.backends.redis import sentinel
from hanzo_recall.errors import BackendError, ConfigError, Unavailable

_CONNECTIONS = 16
_BROKEN = (exceptions.ConnectionError, exceptions.ClusterError, exceptions.RedisClusterException, OSError)
_TRANSIENT = ("BUSY", "MASTERDOWN", "MISCONF", "NOREPLICAS", "OOM", "READONLY", "TRYAGAIN")


class Refused(BackendError):
    """The server answered with an error. `code` is its first word."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Server:
    def __init__(self, url: str, timeout: float) -> None:
        self._url, self.timeout = url, timeout
        self.address = _address(url)
        self._client: Redis | RedisCluster | None = None
        self._sentinels: Sentinel | None = None
        # redis-py's pools fail when they are full, so calls queue here.
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        self._timeouts = 0

    async def connect(self) -> None:
        self._slots = asyncio.Semaphore(_CONNECTIONS)  # The last one may belong to another event loop.
        self._client = self._make(Redis)
        mode = await self._mode()
        if mode == "sentinel":
            raise ConfigError(
                f"Redis at {self.address} is a Sentinel, which holds no data. Write the url like"
                " redis+sentinel://:password@host:26379,other:26379/NAME, with a name that SENTINEL MASTERS lists."
            )
        if mode == "cluster":
            await self.close()
            self._client = self._make(RedisCluster)
            await self.send("PING", node=RedisCluster.DEFAULT_NODE)

    async def _mode(self) -> str:
        """Some proxies lack HELLO, and some ACLs forbid INFO. A Sentinel's INFO has no section on clusters."""
        with suppress(Refused):
            if (enabled := (await self.info("cluster")).get("cluster_enabled")) is not None:
                return "cluster" if enabled else "standalone"
        try:
            reply = await self.send("HELLO", 2)
        except Refused as error:
            # A Sentinel has no databases, so it refuses the connection of a url that names one.
            return "sentinel" if "unknown command 'SELECT'" in str(error) else "standalone"
        return bytes(dict(zip(reply[::2], reply[1::2], strict=True)).get(b"mode", b"")).decode()

    @asynccontextmanager
    async def session(self, node: ClusterNode | None) -> AsyncIterator["Server"]:
        """One node by itself, where commands that are sent one at a time share a connection."""
        url = self._url
        if node:
            parts, host = urlsplit(url), f"[{node.host}]" if ":" in node.host else node.host
            url = parts._replace(netloc="".join(parts.netloc.rpartition("@")[:2]) + f"{host}:{node.port}").geturl()
        alone = Server(url, self.timeout)
        alone._client = alone._make(Redis)
        try:
            yield alone
        finally:
            await alone.close()

    async def close(self) -> None:
        clients, self._client, self._sentinels = (self._client, self._sentinels), None, None
        for client in filter(None, clients):
            await client.aclose()

    def node_of(self, key: str) -> ClusterNode | None:
        """The node that holds a key; None outside a cluster."""
        return self._client.get_node_from_key(key) if isinstance(self._client, RedisCluster) else None

    def nodes(self) -> Sequence[ClusterNode | None]:
        """The nodes that hold keys."""
        if not isinstance(self._client, RedisCluster):
            return [None]
        return list({owners[0].name: owners[0] for owners in self._client.nodes_manager.slots_cache.values()}.values())

    async def info(self, section: str, node: ClusterNode | None = None) -> dict[str, Any]:
        return dict(await self.send("INFO", section, node=node))

    async def setting(self, name: str, node: ClusterNode | None) -> str | None:
        """None where CONFIG is blocked, as on many hosted servers."""
        try:
            reply = await self.send("CONFIG GET", name, node=node)
        except Refused:
            return None
        return next(iter(reply.values()), None)

    async def send(self, *command: Any, node: ClusterNode | str | None = None) -> Any:
        """Run a command that is safe to run twice."""
        timeouts = self._timeouts
        if self._client is None:
            raise Unavailable(f"Redis at {self.address} is not connected. Start the backend first.")
        async with self._slots:
            try:
                # A call timed out while this one was queued. Fail now, or each queued call would wait as long.
                if timeouts != self._timeouts:
                    raise self._down(f"no answer in {self.timeout:g} s")
                # redis-py times each step, and so learns which node to avoid. This bounds their sum.
                async with asyncio.timeout(2 * self.timeout):
                    return await self._send_retrying(command, {"target_nodes": node} if node else {})
            except (TimeoutError, exceptions.TimeoutError) as error:
                self._timeouts += 1
                raise self._down(f"no answer in {self.timeout:g} s") from error
            except exceptions.AuthenticationError as error:
                raise ConfigError(f"Redis at {self.address} refused the login. Check the user and password.") from error
            except MasterNotFoundError as error:
                # Its message quotes each Sentinel's settings.
                if "AuthenticationError" in str(error):
                    raise ConfigError(
                        f"A Sentinel at {self.address} refused the login. Give theirs in the url, as"
                        " ?sentinel_password=..., with sentinel_username if they have users."
                    ) from None
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise ConfigError(
                        f"The certificate of a Sentinel at {self.address} is not trusted. Check the host's name, or"
                        " give its authority in the url, as ?ssl_ca_certs=FILE."
                    ) from None
                raise self._down("no Sentinel that answers knows a running primary of that name") from None
            except _BROKEN as error:
                raise self._down(str(error)) from error
            except exceptions.RedisError as error:
                # Redis repeats the arguments of a command that it does not know.
                code, reason = error.status_code or "", str(error).partition(", with args")[0]
                if code in _TRANSIENT or "non local key" in reason:
                    raise self._down(reason) from error
                raise Refused(f"Redis at {self.address} refused a command: {reason}", code) from error

    async def _send_retrying(self, command: Sequence[Any], options: dict[str, Any]) -> Any:
        client: Any = self._client
        if client is None:
            raise exceptions.ConnectionError("the backend was shut down")
        try:
            return await client.execute_command(*command, **options)
        except _BROKEN:
            # An idle connection may have been cut, or the server restarted.
            return await client.execute_command(*command, **options)

    def _make(self, kind: type[Redis] | type[RedisCluster]) -> Redis | RedisCluster:
        options: dict[str, Any] = {
            "protocol": 2,
            "retry": Retry(NoBackoff(), 0),
            "socket_timeout": self.timeout,
            "socket_connect_timeout": self.timeout,
            "driver_info": None,
            "maint_notifications_config": MaintNotificationsConfig(enabled=False),
        }
        client: Redis | RedisCluster
        try:
            if urlsplit(self._url).scheme in sentinel.SCHEMES:
                self._sentinels, client = sentinel.follow_primary(self._url, options)
            else:
                client = kind.from_url(self._url, **options)
            if isinstance(client, Redis):
                client.connection_pool.make_connection()  # type: ignore[no-untyped-call]  # It checks the options.
        except (TypeError, ValueError, exceptions.RedisClusterException) as error:
            raise ConfigError(f"The url of Redis at {self.address} cannot be used: {error}") from error
        return client

    def _down(self, reason: str) -> Unavailable:
        return Unavailable(f"Redis at {self.address} is unavailable ({reason.rstrip('.')}). Check it, and try again.")


def _address(url: str) -> str:
    parts = parse_address(url, ("redis", "rediss", "unix", *sentinel.SCHEMES))
    with suppress(ValueError):  # The port is no number.
        if parts and parts.scheme in sentinel.SCHEMES and sentinel.sentinels_in(url):
            return public_address(url)
        if parts and (parts.path if parts.scheme == "unix" else parts.hostname and parts.port != 0):
            return public_address(url)
    raise ConfigError(
        "The Redis url is malformed. Write it like redis://user:password@host:6379/0, or with rediss:// for TLS,"
        " and percent-encode any of / ? # @ in the password."
    )
