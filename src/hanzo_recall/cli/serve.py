"""The command that runs the server."""

import asyncio
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hanzo_recall.cli.running import command, join_lists, new_service, tools_option


@command("serve")
@tools_option
@click.option("--workspace", metavar="FOLDER", default="", help="The folder that decides the project.")
@click.option("--plugin", is_flag=True, hidden=True, help="Offer nothing if `connect` has added the server too.")
@click.option("--http", is_flag=True, help="Serve a team over HTTP, with tokens, in place of one client over stdio.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=7373, show_default=True, help="0 takes any free one.")
@click.option("--allow-host", metavar="A,B", multiple=True, callback=join_lists, help="Names that clients reach it by.")
@click.option(
    "--rate", type=click.IntRange(1, 10**6), default=1_000, show_default=True, help="Requests a second for each token."
)
def serve_command(tools: str | None, workspace: str, plugin: bool, http: bool, **listening: Any) -> None:
    """Run the MCP server."""
    toolset = tools or "standard"
    # With no folder open, a client passes an empty value or its variable unexpanded.
    folder = Path(workspace).expanduser() if workspace and "${" not in workspace else None
    if http:
        from hanzo_recall.web.shared import serve_http

        listening["allow_host"] = listening["allow_host"] or ()
        asyncio.run(serve_http(new_service(folder), toolset, _announce, **listening))
        return
    for name in listening:
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} goes with --http.")

    from hanzo_recall.mcp_server.stdio import serve_nothing, serve_stdio

    if plugin:
        from hanzo_recall.clients.plugin import server_is_connected

        if server_is_connected():
            asyncio.run(serve_nothing())
            return
    asyncio.run(serve_stdio(lambda: new_service(folder), toolset))


def _announce(url: str) -> None:
    click.echo(f"Serving the page at {url}, and MCP at {url}/mcp", err=True)
    click.echo("Each caller needs a token, from `hanzo-recall token create NAME`.", err=True)
