"""The tools as a server on the official SDK, for any transport."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from pydantic_core import to_json

from hanzo_recall.errors import InvalidInput, RecallError
from hanzo_recall.mcp_server.tools import INSTRUCTIONS, Tool, standard_tools
from hanzo_recall.plugins.installing import DISTRIBUTION
from hanzo_recall.service import MemoryService

log = logging.getLogger(__name__)

Context = ServerRequestContext[Any]
ServiceFor = Callable[[Context], Awaitable[MemoryService]]
"""Gives the service for a request. What it raises reaches the model like any other failure."""


def build_server(service_for: ServiceFor, toolset: str = "standard") -> Server[Any]:
    tools = {each.listing.name: each for each in _toolset(toolset)}

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[each.listing for each in tools.values()])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in tools:
                raise InvalidInput(f"There is no tool {params.name[:60]!r}. The tools are {', '.join(tools)}.")
            return _result(await tools[params.name].call(await service_for(context), params.arguments or {}))
        except RecallError as error:
            return _result({"error": str(error)}, failed=True)
        except Exception as error:  # A fault in a plugin or in us must still reach the model as a failure.
            log.exception("%s failed", params.name)
            return _result({"error": f"Unexpected {type(error).__name__}. Run `hanzo-recall doctor`."}, failed=True)

    server: Server[Any] = Server(
        DISTRIBUTION,
        version=version(DISTRIBUTION),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    # The SDK's only default middleware emits tracing spans.
    server.middleware.clear()
    return server


def _toolset(name: str) -> Sequence[Tool]:
    return standard_tools()


def _result(reply: dict[str, Any], *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=to_json(reply).decode())], is_error=failed)
