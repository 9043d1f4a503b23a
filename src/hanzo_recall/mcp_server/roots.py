"""Learning the workspace from the client's roots, for a server that was started outside any project."""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from pydantic import ValidationError

from hanzo_recall.errors import RecallError
from hanzo_recall.model.caller import Caller
from hanzo_recall.service import MemoryService

log = logging.getLogger(__name__)

_WAIT_SECONDS = 5


class WorkspaceFromRoots:
    """Middleware that asks before the first use of the store, and again after the client's roots change."""

    def __init__(self, service_for: Callable[[object], Awaitable[MemoryService]]) -> None:
        self._service_for = service_for
        self._without_project: Caller | None = None
        self._answered = False

    async def __call__(self, ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        if ctx.method == "notifications/roots/list_changed":
            self._answered = False
        elif ctx.method in ("tools/call", "resources/read") and not self._answered:
            try:
                if question := await self._ask(ctx):
                    return question
            except RecallError as error:
                # A broken config or project file. The handler reports it, or works without a project.
                log.warning("The workspace is unknown: %s", error)
        return await call_next(ctx)

    async def _ask(self, ctx: ServerRequestContext[Any]) -> types.InputRequiredResult | None:
        service, capabilities = await self._service_for(ctx), ctx.session.client_capabilities
        if not service.caller.aliases["project"]:
            self._without_project = service.caller
        if not (self._without_project and capabilities and capabilities.roots is not None):
            return None
        answers = (ctx.params or {}).get("inputResponses")
        if answers is None and not ctx.session.can_send_request:
            # In the stateless protocol a server asks by replying, and the client repeats its request with the answer.
            return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
        try:
            if answers is None:
                result = await ctx.session.send_request(types.ListRootsRequest(), types.ListRootsResult, _WAIT_SECONDS)
            else:
                result = types.ListRootsResult.model_validate(answers.get("roots"))
            service.caller = _in_first_project(result.roots, self._without_project)
        except (MCPError, ValidationError) as error:
            log.warning("The client did not list its roots: %s", error)
        self._answered = True
        return None


def _in_first_project(roots: list[types.Root], without_project: Caller) -> Caller:
    for root in roots:
        folder = Path(url2pathname(urlsplit(str(root.uri)).path))
        caller = Caller.working_in(folder, session=without_project.aliases["session"][0])
        if caller.aliases["project"]:
            return caller
    return without_project
