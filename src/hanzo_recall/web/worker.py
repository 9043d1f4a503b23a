"""The worker: a second instance of the shared server, in a child process, to which the first passes its heavy requests.

A thread would not do: Python runs one at a time, so light requests would still wait.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import Callable
from functools import cached_property
from subprocess import PIPE
from typing import Any

import httpx2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from hanzo_recall.web.responses import failure

# These describe one connection, or have been checked already.
_NOT_PASSED = {b"host", b"origin", b"connection", b"transfer-encoding", b"expect", b"upgrade", b"date"}
_STOPPED = "The server's worker process stopped, so this may or may not have been done. Send it again."


class Worker:
    """An ASGI app. The process starts at the first request, and again if it has died."""

    def __init__(self, module: str, arguments: Callable[[], object]) -> None:
        """The process runs `module`, which gets the `arguments` through `Parent`."""
        self._module, self._arguments = module, arguments
        self._process: asyncio.subprocess.Process | None = None
        self._url = ""
        self._starting = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Request(scope, receive)
        url, body = await self._started(), await given.body()
        # The caller's path is never joined to the URL, where one like `@example.com/` would name another host.
        target = scope["raw_path"] + b"?" + scope["query_string"]
        request = httpx2.Request(
            given.method, url, headers=_passed(scope["headers"]), content=body, extensions={"target": target}
        )
        try:
            reply = await self._http.handle_async_request(request)
        except httpx2.TransportError:
            await failure(HTTPException(503, _STOPPED, {"Retry-After": "1"}))(scope, receive, send)
            return
        try:
            response = StreamingResponse(reply.aiter_raw(), reply.status_code)
            response.raw_headers = _passed(reply.headers.raw)
            await response(scope, receive, send)
        finally:
            await reply.aclose()

    async def aclose(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
            await self._process.wait()

    @cached_property
    def _http(self) -> httpx2.AsyncHTTPTransport:
        """It speaks plain HTTP on loopback, so it loads no certificates. It keeps no connection open."""
        return httpx2.AsyncHTTPTransport(verify=False, limits=httpx2.Limits(max_keepalive_connections=0))

    async def _started(self) -> str:
        async with self._starting:
            if not self._process or self._process.returncode is not None:
                self._process = process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", self._module),
                    stdin=PIPE,
                    stdout=PIPE,
                    # An extra may be installed in a folder that only this process has added.
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    # Ctrl+C must not reach it: it outlasts the requests that this process is still answering.
                    process_group=0,
                )
                assert process.stdin
                assert process.stdout
                process.stdin.write(pickle.dumps(self._arguments()))
                self._url = (await process.stdout.readline()).decode().strip()
        return self._url


class Parent:
    """The worker's end of the two pipes. They are moved off the standard streams, which plugins may use."""

    def __init__(self) -> None:
        self.arguments: Any = pickle.load(sys.stdin.buffer)
        self._incoming, self._outgoing = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def announce(self, url: str) -> None:
        os.write(self._outgoing, f"{url}\n".encode())

    def wait_until_done(self) -> None:
        """Block until the parent calls `Worker.aclose`, or dies."""
        os.read(self._incoming, 1)


def _passed(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _NOT_PASSED]
