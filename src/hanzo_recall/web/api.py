"""The JSON API: `POST /api/NAME` runs the operation of that name, with the body as its arguments."""

import asyncio
from collections.abc import AsyncIterator
from math import ceil
from typing import Any, NoReturn

from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from hanzo_recall.errors import InvalidInput
from hanzo_recall.mcp_server import replies
from hanzo_recall.model import limits
from hanzo_recall.service import MemoryService
from hanzo_recall.service.operation import Operation, check
from hanzo_recall.transfer.exporting import export_lines
from hanzo_recall.web.gate import Account
from hanzo_recall.web.preview import briefing
from hanzo_recall.web.responses import json_response

_CHUNK = 2**16
_SAMPLE = 20

OPERATIONS: list[Operation] = [
    MemoryService.remember,
    MemoryService.remember_many,
    MemoryService.recall,
    MemoryService.get,
    MemoryService.update,
    MemoryService.forget,
    MemoryService.restore,
    MemoryService.clear,
    MemoryService.move,
    MemoryService.tidy,
    MemoryService.settle,
    MemoryService.retag,
    MemoryService.undo_tidy,
    MemoryService.backends,
    MemoryService.overview,
    MemoryService.status,
    MemoryService.search,
    MemoryService.facets,
    MemoryService.matching,
    MemoryService.inspect,
    MemoryService.thread,
    MemoryService.activity,
    MemoryService.pulse,
    MemoryService.edit_many,
    MemoryService.undo,
    briefing,
]
# These reply as their tools do, with long texts and histories shortened.
_SHORTENED: dict[Operation, Operation] = {
    MemoryService.remember: replies.remember,
    MemoryService.recall: replies.recall,
    MemoryService.get: replies.get,
    MemoryService.update: replies.update,
}


async def whoami(request: Request) -> Response:
    """The token's name, its private scope, and the scopes that it may write and may only read."""
    return json_response(request.user.account)


async def export(request: Request) -> Response:
    """The memories that the token may read, as JSON Lines for `hanzo-recall import`. Takes `?scope=` and `?tags=`."""
    query = request.query_params
    if query.keys() - {"scope", "tags"}:
        raise InvalidInput("The only parameters of an export are scope and tags.")
    tags = ",".join(query.getlist("tags")) if "tags" in query else None
    lines = export_lines(request.user.service, scope=query.getlist("scope") or None, tags=tags)
    # A failure comes before the first line, while it can still set the status.
    first = await anext(lines, "")

    async def chunks() -> AsyncIterator[str]:
        chunk = first
        async for line in lines:
            chunk += line
            if len(chunk) > _CHUNK:
                yield chunk
                chunk = ""
                # Nothing else here yields to the event loop, and other requests must not starve.
                await asyncio.sleep(0)
        yield chunk

    return StreamingResponse(chunks(), media_type=GET_ROUTES[export][0])


GET_ROUTES = {whoami: ("application/json", Account), export: ("application/x-ndjson", dict)}
"""What `GET /api/NAME` serves, with its media type and the type of its JSON."""


def routes() -> list[Route]:
    return [*map(_route, OPERATIONS), *(Route(f"/api/{each.__name__}", each) for each in GET_ROUTES)]


async def arguments(request: Request) -> dict[str, Any]:
    try:
        given = from_json(await request.body() or b"{}", allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInput(f"The body is not JSON: {error}.") from error
    if not isinstance(given, dict):
        raise InvalidInput('The body must be a JSON object of arguments, such as {"query": "deploy"}.')
    return given


def _route(run: Operation) -> Route:
    async def endpoint(request: Request) -> Response:
        given = await arguments(request)
        if run is MemoryService.recall:
            await _refuse_early(request.user.service, given)
        reply = await _SHORTENED.get(run, run)(request.user.service, **given)
        response = json_response(reply)
        if len(response.body) <= limits.REPLY_BYTES:
            return response
        # The change has been made, so it must not look refused.
        if run is MemoryService.update:
            return json_response(replies.updated(dict(reply)))
        _refuse_as_too_large()

    return Route(f"/api/{run.__name__}", endpoint, methods=["POST"])


async def _refuse_early(service: MemoryService, given: dict[str, Any]) -> None:
    """If a sample of the results is large, fetch only as many as it takes to show that all would not fit."""
    asked = check(MemoryService.recall, {name: given.get(name) for name in ("limit", "whole")})
    count = _SAMPLE
    while asked["whole"] and 2 * count < asked["limit"]:
        fewer: dict[str, Any] = given | {"limit": count}
        page = await service.recall(**fewer)
        size = len(to_json(page["memories"]))
        if size > limits.REPLY_BYTES:
            _refuse_as_too_large()
        if "cursor" not in page:
            return
        count = max(ceil(1.05 * count * limits.REPLY_BYTES / size), 2 * count)


def _refuse_as_too_large() -> NoReturn:
    raise InvalidInput(f"The reply would be over {limits.REPLY_BYTES:,} bytes. Give a lower limit, or leave out whole.")
