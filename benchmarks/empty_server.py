"""A server on the MCP SDK whose one tool does nothing: the floor for any server built on it."""

from mcp.server import MCPServer

server = MCPServer("empty")


@server.tool(structured_output=False)
async def nothing(text: str) -> str:
    return "{}"


if __name__ == "__main__":
    server.run()
