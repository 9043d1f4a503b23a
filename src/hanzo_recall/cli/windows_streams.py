"""Making Windows' standard streams behave as those of other systems do. A console needs no change."""

import errno
import io
import sys
from typing import Any


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:  # This is how Windows reports a pipe that nobody reads.
                raise BrokenPipeError(errno.EPIPE, "Broken pipe") from error
            raise


def prepare() -> None:
    # Pipes and files default to a code page that lacks most scripts, and agents read them as UTF-8.
    if _is_redirected(sys.stdout):
        output = io.BufferedWriter(_Output(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(output, "utf-8", sys.stdout.errors)
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors=sys.stderr.errors)
    # The null device claims to be a terminal, so a script would be asked questions.
    if _is_redirected(sys.stdin) and sys.stdin.isatty():
        sys.stdin = io.TextIOWrapper(io.BytesIO())


def _is_redirected(stream: Any) -> bool:
    """Python reads and writes a console through a class of its own. With `-u`, the file is the buffer."""
    buffer = getattr(stream, "buffer", None)
    return isinstance(getattr(buffer, "raw", buffer), io.FileIO)
