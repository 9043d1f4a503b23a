"""Serving one client over standard input and output."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress

from mcp.server.stdio import stdio_server

from hanzo_recall.errors import RecallError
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
    async with stdio_server() as (incoming, outgoing):
        # What a plugin prints would otherwise wait in the buffer, and reach the client at exit.
        with redirect_stdout(sys.stderr):
            try:
                with suppress(RecallError):
                    await service_for(None)
                await server.run(incoming, outgoing, server.create_initialization_options())
            finally:
                if service:
                    await service.shutdown()
