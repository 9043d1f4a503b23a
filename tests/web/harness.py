"""A real `serve --http` process, and clients for it."""

import re
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.harness import COMMAND, Agent, cli_json
from tests.servers.process import wait_until

_URL = re.compile(r"(http://[^\s,\"]+).*\n")


@contextmanager
def process(*arguments, command=COMMAND, **options):
    """Yields the process, the first address that it prints, and the file with its output."""
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        child = subprocess.Popen([*command, *map(str, arguments)], stdout=output, stderr=output, **options)
        try:
            wait_until(lambda: _URL.search(log.read_text()) or child.poll() is not None, "the server")
            assert child.poll() is None, log.read_text()
            yield child, _URL.search(log.read_text())[1], log
        finally:
            child.kill()
            child.wait()
        assert "Traceback" not in log.read_text(), log.read_text()[-5_000:]


@contextmanager
def http_server(*arguments, **options):
    with process("serve", "--http", "--port", 0, *arguments, **options) as (_, url, _):
        yield url


def new_token(name, *arguments, **options):
    return cli_json("token", "create", name, *arguments, **options)["token"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


class Api:
    def __init__(self, url, token=None):
        self.url, self.token = url, token

    def send(self, method, path, headers=(), **options):
        headers = bearer(self.token) | dict(headers)
        # It is plain HTTP, and loading certificates would take longer than the request.
        return httpx2.request(
            method, self.url + path, headers=headers, timeout=60, trust_env=False, verify=False, **options
        )

    def post(self, operation, /, **arguments):
        return self.send("POST", f"/api/{operation}", json=arguments)

    def call(self, operation, /, **arguments):
        response = self.post(operation, **arguments)
        assert response.status_code == 200, response.text
        return response.json()

    def remember(self, content, **fields):
        return self.call("remember", content=content, **fields)["id"]


@asynccontextmanager
async def http_agent(api, **options):
    async with (
        httpx2.AsyncClient(headers=bearer(api.token), timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{api.url}/mcp", http_client=http), **options) as client,
    ):
        yield Agent(client)
