"""The command that runs the server."""

import asyncio

import click

from hanzo_recall.cli.running import command, current_config
from hanzo_recall.service import MemoryService


@command("serve")
@click.option(
    "--tools",
    type=click.Choice(["standard", "unified"]),
    default="standard",
    help="unified is Hanzo's one tool.",
)
def serve_command(tools: str) -> None:
    """Run the MCP server."""
    from hanzo_recall.mcp_server.stdio import serve_stdio

    asyncio.run(serve_stdio(lambda: MemoryService(current_config()), tools))
