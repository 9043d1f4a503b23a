"""Serving one client over standard input and output."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcp.server import Server
from mcp.server.stdio import stdio_server

from hanzo_recall.errors import RecallError
from hanzo_recall.mcp_server.pipes import Pipes
from hanzo_recall.mcp_server.roots import WorkspaceFromRoots
from hanzo_recall.mcp_server.server import build_server
from hanzo_recall.service import MemoryService


async def serve_stdio(make_service: Callable[[], MemoryService], toolset: str) -> None:
    """It serves even when the config is broken: clients hide stderr, so each tool reports the fault."""
    service: MemoryService | None = None

    async def service_for(context: object) -> MemoryService:
        nonlocal service
        if service is None:
            service = make_service()
            service.follow()
        return service

    server = build_server(service_for, toolset)
    server.middleware.append(WorkspaceFromRoots(service_for))
    try:
        with suppress(RecallError):
            await service_for(None)
        # What is loaded by now stays, so later collections need not walk it.
        gc.freeze()
        await _run(server)
    finally:
        if service:
            await service.shutdown()


async def serve_nothing() -> None:
    """For a second entry of ours in one client. Exiting would show there as a failed server."""
    await _run(Server("hanzo-recall"))


async def _run(server: Server[Any]) -> None:
    pipes: Any = Pipes()
    async with stdio_server(pipes, pipes) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
