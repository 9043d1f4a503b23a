"""The `hanzo-recall` command."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    # Imports make about 60,000 objects and little garbage. Collecting during them, or among them at exit, would
    # each take a tenth of a command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # To find its plugins, pydantic reads every installed package's metadata. They would also see each memory.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # By default these signals end the process without closing the store. `nohup` turns SIGHUP off, and it stays off.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    if sys.platform == "win32":
        from hanzo_recall.cli import windows_streams

        windows_streams.prepare()
    if sys.argv[1:2] == ["hook"] and {"-h", "--help"}.isdisjoint(sys.argv):
        # Ahead of the argument parser, whose exit code 2 would block the user's prompt.
        with suppress(Exception):
            from hanzo_recall.clients.hooks import run_hook

            run_hook(sys.argv[2:])
        return
    from hanzo_recall.cli.main import cli

    # On Windows, click would expand *, ~ and variables in every argument, even in a memory's text.
    cli(prog_name="hanzo-recall", windows_expand_args=False)


if __name__ == "__main__":
    main()
