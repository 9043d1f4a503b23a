"""The MCP layer: the tools, and replies sized for a model. The SDK is slow to load, so `replies` avoids it."""
