"""Middleware that checks each request's Host, Origin, token, rate and size, and adds the security headers."""

from collections.abc import Awaitable, Callable, Collection
from math import ceil
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from typing_extensions import TypedDict

from hanzo_recall.access.guard import Usage
from hanzo_recall.service import MemoryService
from hanzo_recall.web.hosts import Hosts
from hanzo_recall.web.rate import RateLimit
from hanzo_recall.web.responses import failure
from hanzo_recall.web.triage import Triage

BODY_BYTES = 4 * 2**20
_ANONYMOUS_BODY_BYTES = 1_000

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Account(TypedDict, total=False):
    """`local` is set by `hanzo-recall ui`, which has no token."""

    name: str
    private: str
    read: list[str]
    write: list[str]
    admin: bool
    created_at: str
    local: bool


class Visitor(NamedTuple):
    """An authenticated caller. Routes find it in `request.user`."""

    service: MemoryService
    account: dict[str, Any]
    """The reply to `whoami`."""
    usage: Usage | None = None


Authenticate = Callable[[str], Awaitable[Visitor | None]]


class Gate:
    """Every path needs a token but those in `public`, so a new route is closed until someone opens it."""

    def __init__(
        self,
        app: ASGIApp,
        hosts: Hosts,
        authenticate: Authenticate,
        public: Collection[str],
        rate: int,
        worker: ASGIApp | None = None,
        routed: Collection[str] = (),
    ) -> None:
        """Heavy requests go to `worker`, if there is one, and if their path is in `routed`.

        Any other path is only refused or redirected, and a redirect from the worker would name the worker's port.
        """
        self._app, self._hosts, self._authenticate, self._public = app, hosts, authenticate, public
        self._worker, self._routed, self._triage = worker, routed, Triage()
        self._rate = RateLimit(rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*dict([*message.get("headers", ()), *_HEADERS]).items()]
            await send(message)

        request = Request(scope, receive)
        try:
            self._hosts.check(request)
            await self._admit(request)
            body = await _body(request)
        except HTTPException as refusal:
            await failure(refusal)(scope, receive, send_with_headers)
            return
        except ClientDisconnect:
            return

        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        visitor: Visitor | None = request.user
        if not (self._worker and visitor and visitor.usage and scope["path"] in self._routed):
            await self._app(scope, replay, send_with_headers)
        elif self._triage.is_heavy(name := visitor.service.caller.name, scope["path"], body):
            await self._worker(scope, replay, send_with_headers)
        else:
            await self._app(scope, replay, send_with_headers)
            self._triage.record(name, visitor.usage)

    async def _admit(self, request: Request) -> None:
        public = request.scope["path"] in self._public
        scheme, _, text = request.headers.get("authorization", "").partition(" ")
        visitor = await self._authenticate(text.strip()) if scheme.lower() == "bearer" and not public else None
        # Tokens are limited by name, so an anonymous caller cannot lock out those behind the same proxy.
        caller = f"token {visitor.service.caller.name}" if visitor else f"address {(request.client or [''])[0]}"
        if wait := self._rate.wait(caller):
            detail = f"That is over {self._rate.per_second:,} requests a second. Wait, and send it again."
            raise HTTPException(429, detail, {"Retry-After": str(ceil(wait))})
        if not (visitor or public):
            detail = "Send a valid token as `Authorization: Bearer TOKEN`. `hanzo-recall token create NAME` makes one."
            raise HTTPException(401, detail, {"WWW-Authenticate": 'Bearer realm="hanzo-recall"'})
        request.scope["user"] = visitor


async def _body(request: Request) -> bytes:
    limit = BODY_BYTES if request.user else _ANONYMOUS_BODY_BYTES
    too_large = HTTPException(413, f"The body is over {limit:,} bytes. Send less at a time.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
