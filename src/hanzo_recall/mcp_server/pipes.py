"""Standard input and output for the SDK's transport, with a limit on the size of a message.

The SDK's own streams go to a worker thread three times for each call, which costs more than most of our
operations do.
"""

import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import BinaryIO

from hanzo_recall.mcp_server.client_watch import wait_until_client_is_gone
from hanzo_recall.model import limits
from hanzo_recall.retrying import Attempts

_LAST_REPLIES_SECONDS = 2
_TOO_LONG = (
    '{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":'
    f'"The message is over {limits.MESSAGE_BYTES:,} bytes. Send less in one call."}}}}\n'
)


class Pipes:
    """From here on, whatever else the process prints goes to stderr, and whatever else it reads is empty."""

    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb")
        incoming = os.fdopen(os.dup(0), "rb")
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._unanswered = 0
        # Unbounded, so that a client that writes everything before it reads cannot deadlock with us.
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, args=(incoming,), daemon=True).start()
        if sys.platform != "win32":
            threading.Thread(target=self._watch_client, args=(incoming.fileno(),), daemon=True).start()
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                if signal.getsignal(number) is not signal.SIG_IGN:
                    self._loop.add_signal_handler(number, self._end_input)

    def __aiter__(self) -> "Pipes":
        return self

    async def __anext__(self) -> str:
        while (line := await self._lines.get()) is None:
            await self.write(_TOO_LONG)
        if not line:
            await self._wait_for_replies()
            raise StopAsyncIteration
        self._unanswered += b'"id"' in line and b'"method"' in line
        return line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._unanswered = max(self._unanswered - 1, 0)
        try:
            self._output.write(text.encode())
            self._output.flush()
        except OSError:  # The client has hung up. Windows reports that as EINVAL, and a socket as a reset.
            self._end_input()

    async def flush(self) -> None:
        """`write` has done it."""

    async def _wait_for_replies(self) -> None:
        """The SDK drops the calls in flight when input ends, but a script that pipes them in wants the replies."""
        async for _ in Attempts(pause=0.01, seconds=_LAST_REPLIES_SECONDS):
            if not self._unanswered:
                return

    def _deliver(self, line: bytes | None) -> None:
        """From any thread. None stands for a line that was too long."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._lines.put_nowait, line)

    def _end_input(self) -> None:
        self._deliver(b"")

    def _watch_client(self, incoming: int) -> None:
        wait_until_client_is_gone(incoming, self._output.fileno())
        self._end_input()

    def _read(self, incoming: BinaryIO) -> None:
        line = b"\n"
        while line:
            starts_line = line.endswith(b"\n")
            line = incoming.readline(limits.MESSAGE_BYTES)
            too_long = len(line) == limits.MESSAGE_BYTES and not line.endswith(b"\n")
            if starts_line or not line:
                self._deliver(None if too_long else line)
