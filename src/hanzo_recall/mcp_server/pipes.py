"""Standard input and output for the SDK's transport, with a limit on the size of a message.

The SDK's own streams go to a worker thread three times for each call, which costs more than most of our
operations do.
"""

import asyncio
import os
import sys
import threading
from typing import BinaryIO

from hanzo_recall.model import limits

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
        threading.Thread(target=self._read, args=(incoming, asyncio.get_running_loop()), daemon=True).start()

    def __aiter__(self) -> "Pipes":
        return self

    async def __anext__(self) -> str:
        while (line := await self._lines.get()) is None:
            await self.write(_TOO_LONG)
        if not line:
            await self._answered()
            raise StopAsyncIteration
        self._unanswered += b'"id"' in line and b'"method"' in line
        return line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._unanswered = max(self._unanswered - 1, 0)
        try:
            self._output.write(text.encode())
            self._output.flush()
        except BrokenPipeError:
            self._lines.put_nowait(b"")

    async def flush(self) -> None:
        """`write` has done it."""

    async def _answered(self) -> None:
        """The SDK drops the calls in flight when input ends, but a script that pipes them in wants the replies."""
        for _ in range(_LAST_REPLIES_SECONDS * 100):
            if self._unanswered:
                await asyncio.sleep(0.01)

    def _read(self, incoming: BinaryIO, loop: asyncio.AbstractEventLoop) -> None:
        line = b"\n"
        while line and not loop.is_closed():
            whole = line.endswith(b"\n")
            line = incoming.readline(limits.MESSAGE_BYTES)
            too_long = len(line) == limits.MESSAGE_BYTES and not line.endswith(b"\n")
            if whole or not line:
                loop.call_soon_threadsafe(self._lines.put_nowait, None if too_long else line)
