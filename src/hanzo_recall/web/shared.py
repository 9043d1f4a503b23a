"""The server for a team. It keeps nothing between requests, so any number of copies can serve one store."""

import logging
from collections.abc import Callable, Sequence

from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.routing import Route

from hanzo_recall.access import tokens
from hanzo_recall.errors import RecallError
from hanzo_recall.mcp_server.server import Context, build_server
from hanzo_recall.service import MemoryService
from hanzo_recall.web import serving
from hanzo_recall.web.app import build_app
from hanzo_recall.web.gate import BODY_BYTES, Visitor
from hanzo_recall.web.hosts import Hosts
from hanzo_recall.web.responses import outage


async def serve_http(
    service: MemoryService,
    toolset: str,
    announce: Callable[[str], None],
    *,
    host: str,
    port: int,
    allow_host: Sequence[str],
    rate: int,
) -> None:
    async def authenticate(text: str) -> Visitor | None:
        try:
            token = await tokens.verify(await service.store(), text)
        except RecallError as error:
            raise outage(error) from error
        if not token:
            return None
        return Visitor(token.view(service), token.described() | {"write": token.grants.writable.patterns})

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    mcp = StreamableHTTPSessionManager(
        build_server(_service_for, toolset), json_response=True, stateless=True, max_request_body_size=BODY_BYTES
    )
    routes = [Route("/mcp", StreamableHTTPASGIApp(mcp))]
    app = build_app(service, authenticate, Hosts(host, allow_host), rate, guarded=routes)
    async with serving.running(service):
        with serving.listen(host, port) as listener:
            # Innermost, since its task group would wrap a refusal to listen in an exception group.
            async with mcp.run():
                announce(serving.url_of(listener))
                await serving.serve(app, listener)


async def _service_for(context: Context) -> MemoryService:
    assert context.request is not None
    visitor: Visitor = context.request.user
    return visitor.service
