"""The product as users run it: a real process, and the SDK's own client."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

COMMAND = [sys.executable, "-m", "hanzo_recall"]


def cli(*arguments, check=True, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=120, check=False, **options
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


class Agent:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        return json.loads(result.content[0].text)

    async def error(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content[0].text
        return json.loads(result.content[0].text)["error"]


@asynccontextmanager
async def agent(*arguments):
    """A client connected to a new `serve` process."""
    launch = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "serve", *map(str, arguments)], env=dict(os.environ)
    )
    async with Client(launch) as client:
        yield Agent(client)


def contents(reply):
    return [memory["content"] for memory in reply["memories"]]
