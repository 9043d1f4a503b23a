"""Real database servers for tests and benchmarks: on loopback, on free ports, ended by process id."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

INSTALLED = Path(os.environ.get("HANZO_RECALL_SERVERS") or Path(__file__).parents[2] / ".servers")


def program(name):
    """The path of a server's program. Without it, the test is skipped."""
    folders = [*map(str, sorted(INSTALLED.glob("*/bin"))), os.environ.get("PATH", "")]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(
        f"{name} is not installed; .ci/install-servers fetches it"
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(ready, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not ready():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A context manager. `kill` and `start` again, or `freeze` and `thaw`, to cause an outage."""

    def __init__(self, command, folder, url, ready, **options):
        self.command, self.folder, self.url = [str(part) for part in command], Path(folder), url
        self._ready, self._options, self._process = ready, options, None

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=output, stderr=output, start_new_session=True, **self._options
            )

        def ready():
            assert self._process.poll() is None, log.read_text()[-2000:]
            return self._ready()

        wait_until(ready, self.command[0])
        return self

    def kill(self):
        if self._process:
            self._signal(signal.SIGKILL)
            self._process.wait()
            self._process = None

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        # PostgreSQL's workers each start a session of their own, so the process group would miss them.
        children = subprocess.run(["pgrep", "-P", str(self._process.pid)], capture_output=True, check=False).stdout
        for pid in [self._process.pid, *map(int, children.split())]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
