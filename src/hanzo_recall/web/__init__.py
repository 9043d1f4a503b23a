"""The HTTP server: MCP, a JSON API and the page. Only `serve --http` and `ui` import this package."""
