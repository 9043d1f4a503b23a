"""What a server keeps on disk: whether that is enough, and getting erased text out of it."""

import asyncio
import logging
from time import monotonic

from redis.asyncio.cluster import ClusterNode

from hanzo_recall.backends.redis.server import Refused, Server
from hanzo_recall.errors import ConfigError

log = logging.getLogger(__name__)

_REWRITE_SECONDS = 30
_BUSY = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")


async def require_durable(server: Server, node: ClusterNode | None) -> None:
    policy = (await server.info("memory", node)).get("maxmemory_policy", "")
    logging_writes = (await server.info("persistence", node)).get("aof_enabled")
    syncing = await server.setting("appendfsync", node)
    fixes = {
        "`maxmemory-policy noeviction`": policy.startswith("allkeys"),
        "`appendonly yes`": not logging_writes,
        "`appendfsync always`": syncing != "always",
        "`no-appendfsync-on-rewrite no`": await server.setting("no-appendfsync-on-rewrite", node) == "yes",
    }
    if needed := [setting for setting, wrong in fixes.items() if wrong]:
        name = f"{server.address} (node {node.name})" if node else server.address
        blind = "" if syncing else " It blocks CONFIG GET, so appendfsync cannot be checked from here."
        raise ConfigError(
            f"Redis at {name} may lose memories that it has acknowledged. Set {' and '.join(needed)} on the server."
            f'{blind} Or use it only as a mirror, or set "accept_data_loss": true in its backend config.'
        )


async def scrub(server: Server, node: ClusterNode | None) -> None:
    """Have the server write its files anew, without what was erased."""
    deadline = monotonic() + _REWRITE_SECONDS
    try:
        status = await server.info("persistence", node)
        if status.get("aof_enabled"):
            await _rewrite(server, node, "BGREWRITEAOF", "aof_last_bgrewrite_status", deadline)
        if status.get("rdb_saves") or (status.get("rdb_last_load_keys_loaded") and not status.get("aof_enabled")):
            await _rewrite(server, node, "BGSAVE", "rdb_last_bgsave_status", deadline)
    except (Refused, TimeoutError) as error:
        log.warning("Erased text stays in the files of Redis at %s until it rewrites them. %s", server.address, error)


async def _rewrite(server: Server, node: ClusterNode | None, command: str, outcome: str, deadline: float) -> None:
    while True:
        try:
            await server.send(command, node=node)
            break
        except Refused as error:
            # One that began before the erasure may still write the text.
            if "in progress" not in str(error) and "child process" not in str(error):
                raise
            await _idle(server, node, deadline)
    if (await _idle(server, node, deadline)).get(outcome) != "ok":
        raise Refused(f"{command} failed; the server's log says why.")


async def _idle(server: Server, node: ClusterNode | None, deadline: float) -> dict[str, object]:
    while monotonic() < deadline:
        status = await server.info("persistence", node)
        if not any(map(status.get, _BUSY)):
            return status
        await asyncio.sleep(0.01)
    raise TimeoutError(f"It is still at work after {_REWRITE_SECONDS} s.")
