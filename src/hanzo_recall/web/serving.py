"""Listening, and stopping without dropping a request."""

import gc
import logging
import signal
import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import uvicorn
from starlette.types import ASGIApp

from hanzo_recall.errors import ConfigError, Unavailable
from hanzo_recall.service import MemoryService

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 25
# Longer than proxies keep an idle connection, so that it is never closed just as one sends a request.
_IDLE_SECONDS = 130


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    # Connections inherit this. asyncio sets it only on sockets that it made, and without it each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def running(service: MemoryService) -> AsyncIterator[None]:
    """A wrong config stops the start. An outage does not: requests get 503 until it ends."""
    try:
        try:
            # Tokens and the page need the record protocol, so a backend without it is refused here.
            await service.store()
        except Unavailable as error:
            log.warning("%s", error)
        service.follow()
        yield
    finally:
        await service.shutdown()


async def serve(app: ASGIApp, listener: socket.socket, until: Callable[[], None] | None = None) -> None:
    """Until SIGTERM, SIGHUP or Ctrl+C, and then until the requests under way are answered.

    `until` is called in a thread. When it returns, nobody waits for those requests any more.
    """
    # uvicorn raises the signal again once it has drained, which would end the process before the store is closed.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda _, frame: server.handle_exit(signal.SIGTERM, frame))

    def stop_after(wait: Callable[[], None]) -> None:
        wait()
        config.timeout_graceful_shutdown, server.should_exit = 1, True

    if until:
        threading.Thread(target=stop_after, args=[until], daemon=True).start()
    # What is loaded by now stays, so later collections need not walk it.
    gc.freeze()
    await server.serve([listener])
