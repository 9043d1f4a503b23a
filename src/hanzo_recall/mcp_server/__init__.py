"""The MCP server. Only `serve` imports this package, since the SDK takes long to load."""
