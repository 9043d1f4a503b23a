"""Noticing that the client has died while another process, such as a wrapper script, keeps our input open."""

import os
import re
import select
from pathlib import Path

_POLL_MILLISECONDS = 2_000
_OUR_COMMAND = re.compile(rb"hanzo[-_]recall\W+serve\b")


def wait_until_client_is_gone(incoming: int, outgoing: int) -> None:
    """Return once nobody reads our output, or our parent has ended, or (on Linux) the parent of a wrapper has."""
    ancestors = [os.getppid()]
    while _is_wrapper(ancestors[-1], incoming) and (parent := _parent_of(ancestors[-1])):
        ancestors.append(parent)
    output = select.poll()
    output.register(outgoing, 0)  # With no events asked for, only a hang-up or an error is reported.
    while not output.poll(_POLL_MILLISECONDS):
        if [os.getppid(), *map(_parent_of, ancestors[:-1])] != ancestors:
            return


def _is_wrapper(pid: int, incoming: int) -> bool:
    """Whether the process passes its own input on to us, or was started in order to run our command."""
    try:
        shares_input = os.path.samestat(Path(f"/proc/{pid}/fd/0").stat(), os.fstat(incoming))
        return shares_input or bool(_OUR_COMMAND.search(Path(f"/proc/{pid}/cmdline").read_bytes()))
    except OSError:
        return False


def _parent_of(pid: int) -> int | None:
    try:
        # The fields are the id, the (name), the state and the parent's id.
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:
        return None
