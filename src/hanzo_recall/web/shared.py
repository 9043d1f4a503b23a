"""The server for a team. It keeps nothing between requests, so any number of instances can serve one store."""

import asyncio
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import aclosing

from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.routing import Route

from hanzo_recall.access import tokens
from hanzo_recall.access.guard import Usage
from hanzo_recall.errors import RecallError
from hanzo_recall.mcp_server.server import Context, build_server
from hanzo_recall.service import MemoryService
from hanzo_recall.web import serving
from hanzo_recall.web.app import build_app
from hanzo_recall.web.gate import BODY_BYTES, Visitor
from hanzo_recall.web.hosts import Hosts
from hanzo_recall.web.responses import outage
from hanzo_recall.web.worker import Parent, Worker


async def serve_http(
    service: MemoryService,
    toolset: str,
    announce: Callable[[str], None],
    *,
    host: str,
    port: int,
    allow_host: Sequence[str],
    rate: int,
    parent: Parent | None = None,
) -> None:
    """With a `parent`, this process is that one's worker."""

    async def authenticate(text: str) -> Visitor | None:
        try:
            token = await tokens.verify(await service.store(), text)
        except RecallError as error:
            raise outage(error) from error
        if not token:
            return None
        usage, account = Usage(), token.described() | {"write": token.grants.writable.patterns}
        return Visitor(token.view(service, usage), account, usage)

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    mcp = StreamableHTTPSessionManager(
        build_server(_service_for, toolset), json_response=True, stateless=True, max_request_body_size=BODY_BYTES
    )
    routes = [Route("/mcp", StreamableHTTPASGIApp(mcp))]
    worker = Worker(__name__, lambda: (service.config, toolset, rate, gc.get_threshold()))
    hosts = Hosts(host, allow_host)
    app = build_app(service, authenticate, hosts, rate, guarded=routes, worker=None if parent else worker)
    async with serving.running(service), aclosing(worker):
        with serving.listen(host, port) as listener:
            # Innermost, since its task group would wrap a refusal to listen in an exception group.
            async with mcp.run():
                announce(serving.url_of(listener))
                await serving.serve(app, listener, parent.wait_until_done if parent else None)


async def _service_for(context: Context) -> MemoryService:
    assert context.request is not None
    visitor: Visitor = context.request.user
    return visitor.service


def _serve_as_worker(parent: Parent) -> None:
    config, toolset, rate, gc_threshold = parent.arguments
    gc.set_threshold(*gc_threshold)
    if sys.platform != "win32":
        os.nice(10)  # When cores are short, light requests come first.
    listening = {"host": "127.0.0.1", "port": 0, "allow_host": (), "rate": rate}
    asyncio.run(serve_http(MemoryService(config), toolset, parent.announce, parent=parent, **listening))


if __name__ == "__main__":
    _serve_as_worker(Parent())
