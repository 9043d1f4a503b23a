"""Each backend's role, capabilities, health, count and lag."""

import asyncio
from typing import Any

from hanzo_recall.errors import RecallError
from hanzo_recall.model import labels, times
from hanzo_recall.model.record import Filter
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.router import Router

_ANSWER_SECONDS = 10


async def report(router: Router, fault: RecallError | None) -> list[dict[str, Any]]:
    """`fault` is why the router did not start, if it did not."""
    names = router.config.enabled_backends
    off = [{"name": name, "role": "off"} for name in router.pool.registry.names() if name not in names]
    backends = [router.pool.backend(router.config, name) for name in names]
    rows = await asyncio.gather(*(_row(router, each, fault) for each in backends))
    router.pool.announce(router.lineup)
    return [*rows, *off]


async def _row(router: Router, backend: Backend, fault: RecallError | None) -> dict[str, Any]:
    scopes = router.config.scopes_of(backend.name)
    role = "primary" if backend.name == router.config.enabled_backends[0] else "owner" if scopes else "mirror"
    row: dict[str, Any] = {"name": backend.name, "role": role, "health": "ok"} | ({"scopes": scopes} if scopes else {})
    try:
        if fault and role == "primary":
            raise fault
        plugin = await backend.create()
        row["location"] = backend.location
        async with asyncio.timeout(_ANSWER_SECONDS):
            await backend.insist_on_up()
            await (backend.open() if role == "mirror" else backend.open_for_keeps())
            row["capabilities"] = plugin.capabilities
            if backend.basic and role == "primary":
                return row
            live = Filter(live_at=times.now())
            counts = await backend.tally([labels.CURRENT], live.having(*map(labels.scope, scopes)) if scopes else live)
            row["count"] = sum(counts.values())
            return row | (await _standing(router, backend) if role == "mirror" else {"lag": 0})
    except RecallError as error:
        return row | {"health": "down", "error": str(error)}
    except TimeoutError:
        return row | {"health": "down", "error": f"{backend.name} gave no answer in {_ANSWER_SECONDS} s. Check it."}


async def _standing(router: Router, mirror: Backend) -> dict[str, Any]:
    """With the primary down, the lag is unknown and the mirror is none the worse."""
    if not router.writable or router.lineup.primary.failure:
        return {}
    standing = await router.feeding.mirror(mirror).standing()
    if standing.get("lag"):
        router.feeding.nudge()
    return standing
