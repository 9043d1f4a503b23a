"""The page for the user of this machine, with a key that lives only as long as the process."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanzo_recall.errors import ConfigError
from hanzo_recall.model.paths import data_folder
from hanzo_recall.service import MemoryService
from hanzo_recall.web import serving
from hanzo_recall.web.api import arguments
from hanzo_recall.web.app import build_app
from hanzo_recall.web.gate import Visitor
from hanzo_recall.web.hosts import Hosts
from hanzo_recall.web.responses import json_response

_HOST = "127.0.0.1"
_RATE = 1_000


async def serve_page(service: MemoryService, port: int, announce: Callable[[str], None], *, launch: bool) -> None:
    """The key is in the link's fragment, which browsers do not send.

    Other users can read a browser's command line, so the browser gets a one-time ticket to exchange for the key.
    """
    key, ticket = secrets.token_hex(24), secrets.token_hex(24)
    spent = not launch

    async def authenticate(text: str) -> Visitor | None:
        about = {"local": True, "private": service.caller.home, "read": [], "write": ["*"], "admin": True}
        return Visitor(service, about) if secrets.compare_digest(text.encode(), key.encode()) else None

    async def sign_in(request: Request) -> Response:
        nonlocal spent
        offered = str((await arguments(request)).get("ticket"))
        if spent or not secrets.compare_digest(offered.encode(), ticket.encode()):
            raise HTTPException(401, "This link was used already. Open the one that `hanzo-recall ui` printed.")
        spent = True
        return json_response({"token": key})

    app = build_app(service, authenticate, Hosts(_HOST), _RATE, public=[Route("/sign-in", sign_in, methods=["POST"])])
    async with serving.running(service):
        with _listen(port) as listener:
            url = serving.url_of(listener)
            announce(f"{url}/#token={key}")
            if launch:
                # Some browsers return only when they are closed.
                threading.Thread(target=webbrowser.open, args=[f"{url}/#ticket={ticket}"], daemon=True).start()
            await serving.serve(app, listener)


def _listen(port: int) -> socket.socket:
    """Given no port, the last one is used again if it is free: a browser keeps unsaved drafts by address."""
    if port:
        return serving.listen(_HOST, port)
    last = data_folder() / "ui-port"
    with suppress(OSError, ValueError, OverflowError, ConfigError):
        return serving.listen(_HOST, int(last.read_text()))
    listener = serving.listen(_HOST, 0)
    with suppress(OSError):
        last.write_text(str(listener.getsockname()[1]))
    return listener
