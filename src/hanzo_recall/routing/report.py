"""Each backend's role, capabilities, health, count and lag."""

import asyncio
from typing import Any

from hanzo_recall.errors import RecallError
from hanzo_recall.model import labels, times
from hanzo_recall.model.record import Filter
from hanzo_recall.notices import notice
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.router import Router

_ANSWER_SECONDS = 10


async def report(router: Router) -> list[dict[str, Any]]:
    """One row for each known backend. A failure is in its row, and is not raised."""
    fault = None
    try:
        await router.start_afresh()
    except RecallError as error:
        fault = error
    names = router.registry.enabled
    rows = await asyncio.gather(*(_row(router, router.handles.get(router.config, name), fault) for name in names))
    router.list_started()
    return [*rows, *({"name": name, "role": "off"} for name in router.registry.names() if name not in names)]


async def _row(router: Router, backend: Backend, fault: RecallError | None) -> dict[str, Any]:
    name, scopes = backend.name, router.config.scopes_of(backend.name)
    role = "primary" if name == router.registry.enabled[0] else "owner" if scopes else "mirror"
    row: dict[str, Any] = {"name": name, "role": role, "health": "ok"} | ({"scopes": scopes} if scopes else {})
    try:
        if fault and role == "primary":
            raise fault
        plugin = await backend.create()
        row["location"] = backend.location
        async with asyncio.timeout(_ANSWER_SECONDS):
            await backend.fail_fast()
            await (backend.open() if role == "mirror" else backend.open_durable())
            row["capabilities"] = plugin.capabilities
            if backend.basic and role == "primary":
                return row
            where = Filter().having(*map(labels.scope, scopes)) if scopes else Filter()
            row["count"] = sum((await backend.tally([labels.CURRENT], where._replace(live_at=times.now()))).values())
            # Without the primary, a mirror's lag is unknown.
            primary_up = router.primary.writable and not router.roles.primary.failure
            if role == "mirror":
                row |= await router.primary.mirror(backend).health() if primary_up else {}
                if row.get("lag"):
                    router.primary.feed_mirrors()
                return row
            local = () if router.config.sends_conversations(name) else (labels.kind("conversation"),)
            if scopes and primary_up and (left := await router.roles.primary.size(where._replace(without=local))):
                notice(f"Memories still to be moved to {name}: {left:,}. Run `hanzo-recall enable {name}`.")
            return row | {"lag": 0}
    except RecallError as error:
        return row | {"health": "down", "error": str(error)}
    except TimeoutError:
        return row | {"health": "down", "error": f"{name} gave no answer in {_ANSWER_SECONDS} s. Check it."}
