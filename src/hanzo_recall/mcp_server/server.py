"""The tools as a server on the official SDK, for any transport."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from pydantic_core import to_json

from hanzo_recall.errors import Conflict, InvalidInput, RecallError
from hanzo_recall.mcp_server import prompts
from hanzo_recall.mcp_server.replies import REPLY_BYTES
from hanzo_recall.mcp_server.tools import INSTRUCTIONS, Tool, standard_tools
from hanzo_recall.plugins.installing import DISTRIBUTION
from hanzo_recall.recall.shortening import shortened
from hanzo_recall.service import MemoryService
from hanzo_recall.service.briefing import briefing

log = logging.getLogger(__name__)

_BRIEFING = types.Resource(
    uri="memory://briefing",
    name="briefing",
    description="The standing rules and newest notes of this project and user.",
    mime_type="text/plain",
)

Context = ServerRequestContext[Any]
ServiceFor = Callable[[Context], Awaitable[MemoryService]]
"""Gives the service for a request. What it raises reaches the model like any other failure."""


def build_server(service_for: ServiceFor, toolset: str = "standard") -> Server[Any]:
    instructions, offered = _toolset(toolset)
    tools = {each.listing.name: each for each in offered}

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[each.listing for each in tools.values()])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in tools:
                raise InvalidInput(f"There is no tool {params.name[:60]!r}. The tools are {', '.join(tools)}.")
            return _result(await tools[params.name].call(await service_for(context), params.arguments or {}))
        except Conflict as error:
            return _result({"error": str(error), "present": shortened(error.present, REPLY_BYTES - 1_000)}, failed=True)
        except RecallError as error:
            return _result({"error": str(error)}, failed=True)
        except Exception as error:  # A fault in a plugin or in us must still reach the model as a failure.
            log.exception("%s failed", params.name)
            return _result({"error": _unexpected(error)}, failed=True)

    async def list_resources(context: Context, params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[_BRIEFING])

    async def list_templates(context: Context, params: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if params.uri != _BRIEFING.uri:
            raise MCPError(types.INVALID_PARAMS, f"The only resource is {_BRIEFING.uri}.", {"uri": params.uri[:500]})
        try:
            text = await briefing(await service_for(context)) or "No memories are saved yet."
        except RecallError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error
        contents = types.TextResourceContents(uri=params.uri, mime_type=_BRIEFING.mime_type, text=text)
        return types.ReadResourceResult(contents=[contents])

    async def list_prompts(context: Context, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[prompts.TIDY] if toolset == "standard" else [])

    async def get_prompt(context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        if params.name != prompts.TIDY.name:
            raise MCPError(types.INVALID_PARAMS, f"The only prompt is {prompts.TIDY.name}.")
        try:
            return await prompts.tidy(await service_for(context))
        except RecallError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error

    server: Server[Any] = Server(
        DISTRIBUTION,
        version=version(DISTRIBUTION),
        instructions=instructions,
        get_tool_input_schema=lambda name: tools[name].listing.input_schema if name in tools else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )
    # The SDK's only default middleware emits tracing spans.
    server.middleware.clear()
    return server


def _toolset(name: str) -> tuple[str, Sequence[Tool]]:
    if name == "unified":
        from hanzo_recall.mcp_server import unified

        return unified.INSTRUCTIONS, unified.unified_tools()
    return INSTRUCTIONS, standard_tools()


def _unexpected(error: Exception) -> str:
    if isinstance(error, ImportError) and (error.name or "").startswith("hanzo_recall."):
        return "hanzo-recall was upgraded or removed while this server was running. Restart the client."
    return f"Unexpected {type(error).__name__}. Run `hanzo-recall doctor`."


def _result(reply: dict[str, Any], *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=to_json(reply).decode())], is_error=failed)
