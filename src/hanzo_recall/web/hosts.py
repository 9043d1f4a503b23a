"""The checks on Host and Origin, which keep other websites from reaching the server through a browser."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from hanzo_recall.errors import InvalidInput

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Hosts:
    def __init__(self, bound: str, allowed: Iterable[str] = ()) -> None:
        """`allowed` are the server's public names, such as a proxy's, with or without a scheme and port."""
        self._public = set()
        for each in allowed:
            if "*" in each or not (name := _hostname(each if "//" in each else f"//{each}")):
                raise InvalidInput(f"--allow-host {each!r} is not one host. Give a name, like memory.example.com.")
            self._public.add(name)
        self._known = {*_LOOPBACK, bound.lower(), *self._public}

    def check(self, request: Request) -> None:
        host = request.headers.get("host", "").lower()
        # The server's own IP address is always allowed, since DNS rebinding needs a host name.
        reached = (request.scope.get("server") or [""])[0]
        if not (name := _hostname(f"//{host}")) or (name not in self._known and name != reached):
            raise HTTPException(421, "This server does not answer to that Host. Start it with --allow-host NAME.")
        for origin in map(str.lower, request.headers.getlist("origin")):
            if origin not in (f"http://{host}", f"https://{host}") and _hostname(origin) not in self._public:
                raise HTTPException(403, "Requests from that Origin are refused. Use the server's own page.")


def _hostname(url: str) -> str | None:
    try:
        return None if "@" in url else urlsplit(url).hostname
    except ValueError:
        return None
