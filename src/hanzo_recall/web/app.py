"""The routes that the shared server and `ui` have in common, wrapped in `Gate`."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from hanzo_recall.errors import RecallError
from hanzo_recall.service import MemoryService
from hanzo_recall.web import api, openapi
from hanzo_recall.web.gate import Authenticate, Gate
from hanzo_recall.web.hosts import Hosts
from hanzo_recall.web.responses import failure, json_response, outage

# Not from `mimetypes`, which on Windows may call a script text/plain.
_MEDIA = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}


def build_app(
    service: MemoryService,
    authenticate: Authenticate,
    hosts: Hosts,
    rate: int,
    *,
    public: Sequence[Route] = (),
    guarded: Sequence[Route] = (),
    worker: ASGIApp | None = None,
) -> ASGIApp:
    described = cache(openapi.description)

    async def health(request: Request) -> Response:
        try:
            await (await service.store()).state("health")
        except RecallError as error:
            raise outage(error) from error
        return json_response({"status": "ok"})

    async def description(request: Request) -> Response:
        return json_response(described())

    async def on_error(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException) and error.status_code in (404, 405):
            error.detail += ". Operations are POST /api/NAME, and /openapi.json lists them."
        return failure(error)

    # These hold no memory and nothing of the config, so they need no token.
    public = [Route("/health", health), Route("/openapi.json", description), *_page(), *public]
    handlers = dict.fromkeys((HTTPException, RecallError, Exception), on_error)
    guarded = [*guarded, *api.routes()]
    app = Starlette(routes=[*guarded, *public], exception_handlers=handlers)
    public_paths, guarded_paths = ({route.path for route in routes} for routes in (public, guarded))
    return Gate(app, hosts, authenticate, public_paths, rate, worker, guarded_paths)


def _page() -> list[Route]:
    def route(name: str, content: bytes) -> Route:
        async def endpoint(request: Request) -> Response:
            return Response(content, media_type=_MEDIA[PurePath(name).suffix])

        return Route("/" if name == "index.html" else f"/page/{name}", endpoint)

    folder = files(__package__) / "page"
    return [route(file.name, file.read_bytes()) for file in folder.iterdir() if PurePath(file.name).suffix in _MEDIA]
