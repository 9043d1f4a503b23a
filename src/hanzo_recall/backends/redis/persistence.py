"""What a server keeps on disk: whether that is enough, and getting erased text out of it."""

import logging
from contextlib import suppress
from time import monotonic

from redis.asyncio.cluster import ClusterNode

from hanzo_recall.backends.redis.server import Refused, Server
from hanzo_recall.errors import ConfigError
from hanzo_recall.notices import notice
from hanzo_recall.retrying import Attempts

log = logging.getLogger(__name__)

_REWRITE_SECONDS = 30
_OTHER_WAYS = 'Or use it only as a mirror, or set "accept_data_loss": true in its backend config.'
_BUSY = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")


async def require_durable(server: Server, stem: str) -> None:
    """Check the node that holds the keys which start with `stem`."""
    node = server.node_of(stem)
    try:
        policy = (await server.info("memory", node)).get("maxmemory_policy", "")
        appending = (await server.info("persistence", node)).get("aof_enabled")
    except Refused as error:
        raise ConfigError(
            f"Redis at {server.address} refuses INFO, as an ACL with -@dangerous does, so we cannot tell whether it"
            f" keeps what it acknowledges. Add `+info` to the user's ACL. {_OTHER_WAYS}"
        ) from error
    syncing = await server.setting("appendfsync", node)
    if syncing is None and appending and await _syncs_each_write(server, stem):
        syncing = "always"
    fixes = {
        "`maxmemory-policy noeviction`": policy.startswith("allkeys"),
        "`appendonly yes`": not appending,
        "`appendfsync always`": syncing != "always",
        "`no-appendfsync-on-rewrite no`": await server.setting("no-appendfsync-on-rewrite", node) == "yes",
    }
    if needed := [setting for setting, wrong in fixes.items() if wrong]:
        name = f"{server.address} (node {node.name})" if node else server.address
        blind = "" if syncing else " It blocks CONFIG GET, and did not show that it syncs each write."
        raise ConfigError(
            f"Redis at {name} may lose memories that it has acknowledged. Set {' and '.join(needed)} on the server."
            f"{blind} {_OTHER_WAYS}"
        )


async def _syncs_each_write(server: Server, stem: str) -> bool:
    """A server that syncs once a second cannot have three writes in a row on disk this soon."""
    async with server.session(server.node_of(stem)) as session:
        try:
            for _ in range(3):
                await session.send("SET", stem + "synced", "", "PX", 1_000)
                if not (await session.send("WAITAOF", 1, 0, 400))[0]:
                    return False
        except Refused:
            return False
    return True


async def clear_erased(server: Server, stem: str) -> None:
    """Have the node that holds these keys rewrite its files, and forget the slow commands that quote them."""
    node, deadline = server.node_of(stem), monotonic() + _REWRITE_SECONDS
    # Only Valkey has the log of large requests, and a user without @admin may read neither log.
    quoted = repr(stem.encode())[2:-1]
    for name, kind in ("SLOWLOG", ()), ("COMMANDLOG", ("large-request",)):
        with suppress(Refused):
            if quoted in repr(await server.send(name, "GET", -1, *kind, node=node)):
                await server.send(name, "RESET", *kind, node=node)
    try:
        status = await server.info("persistence", node)
        if status.get("aof_enabled"):
            await _rewrite(server, node, "BGREWRITEAOF", "aof_last_bgrewrite_status", deadline)
        began_with_snapshot = status.get("rdb_last_load_keys_loaded") and not status.get("aof_enabled")
        if began_with_snapshot or status.get("rdb_saves") or await server.setting("save", node):
            await _rewrite(server, node, "BGSAVE", "rdb_last_bgsave_status", deadline)
    except (Refused, TimeoutError) as error:
        warning = f"Erased text stays in the files of Redis at {server.address} until it rewrites them. {error}"
        notice(warning)
        log.warning(warning)


async def _rewrite(server: Server, node: ClusterNode | None, command: str, outcome: str, deadline: float) -> None:
    while True:
        try:
            await server.send(command, node=node)
            break
        except Refused as error:
            # A rewrite that began before the erasure may still write the text. Wait for it, then start another.
            if "in progress" not in str(error) and "child process" not in str(error):
                raise
            await _wait_until_idle(server, node, deadline)
    if (await _wait_until_idle(server, node, deadline)).get(outcome) != "ok":
        raise Refused(f"{command} failed; the server's log says why.")


async def _wait_until_idle(server: Server, node: ClusterNode | None, deadline: float) -> dict[str, object]:
    async for _ in Attempts(pause=0.01, seconds=deadline - monotonic()):
        status = await server.info("persistence", node)
        if not any(map(status.get, _BUSY)):
            return status
    raise TimeoutError(f"It is still at work after {_REWRITE_SECONDS} s.")
