"""The command line, pausing before its Nth change to any store so that a test can strike at exactly that step."""

import sys

from hanzo_recall.cli.main import cli
from hanzo_recall.routing.backend import Backend


def pause_at(step):
    writing, changes = Backend.writing, 0

    async def counted(backend, call):
        nonlocal changes
        changes += 1
        if changes == step:
            print("paused", file=sys.__stdout__, flush=True)
            sys.stdin.readline()
        return await writing(backend, call)

    Backend.writing = counted


if __name__ == "__main__":
    pause_at(int(sys.argv[1]))
    cli(sys.argv[2:])
