"""The command line, pausing before its Nth change to any store so that a test can strike at exactly that step."""

import sys

from hanzo_recall.cli.main import cli
from hanzo_recall.routing.backend import Backend


def pause_at(step):
    call, changes = Backend.reading, 0

    async def counted(backend, method, *values, **named):
        nonlocal changes
        changes += method in ("write", "erase", "swap_state")
        if method in ("write", "erase", "swap_state") and changes == step:
            print("paused", file=sys.__stdout__, flush=True)
            sys.stdin.readline()
        return await call(backend, method, *values, **named)

    Backend.reading = counted


if __name__ == "__main__":
    pause_at(int(sys.argv[1]))
    cli(sys.argv[2:])
