import socket
from contextlib import ExitStack

import pytest

from tests.servers.process import Server, free_port, listening, program, wait_until

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def redis_server(folder, settings=DURABLE, name="redis-server"):
    port = free_port()

    def ready():
        try:
            with socket.create_connection(("127.0.0.1", port), 1) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(64).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False

    command = [program(name), "--bind", "127.0.0.1", "--port", port, "--save", "", *settings]
    return Server(command, folder, f"redis://127.0.0.1:{port}", ready)


def sentinel_server(folder, primary, *settings):
    """A Sentinel that watches `primary` under the name "team". Each setting is a line of its config."""
    port = free_port()
    watch = f"sentinel monitor team 127.0.0.1 {primary.url.rpartition(':')[2]} 1"
    folder.mkdir()
    (folder / "sentinel.conf").write_text("\n".join(["bind 127.0.0.1", f"port {port}", watch, *settings]))
    command = [program("redis-server"), folder / "sentinel.conf", "--sentinel"]
    return Server(command, folder, f"redis://127.0.0.1:{port}", lambda: listening(port))


class Cluster:
    """A context manager for a cluster of primaries. `nodes` are its servers."""

    def __init__(self, folder, settings=DURABLE, name="redis-server", size=3):
        self._buses = [free_port() for _ in range(size)]
        self.nodes = [
            redis_server(folder / f"node{at}", (*settings, "--cluster-enabled", "yes", "--cluster-port", bus), name)
            for at, bus in enumerate(self._buses)
        ]
        self.folder, self.url = folder, self.nodes[0].url

    def __enter__(self):
        with ExitStack() as stack:
            for at, node in enumerate(self.nodes):
                stack.enter_context(node)
                first, last = (16384 * end // len(self.nodes) for end in (at, at + 1))
                command(node, "CLUSTER", "ADDSLOTSRANGE", first, last - 1)
                command(node, "CLUSTER", "SET-CONFIG-EPOCH", at + 1)
                for other, bus in zip(self.nodes[:at], self._buses, strict=False):
                    command(node, "CLUSTER", "MEET", "127.0.0.1", other.url.rpartition(":")[2], bus)
            self.wait()
            self._running = stack.pop_all()
        return self

    def wait(self):
        wait_until(lambda: all(b"cluster_state:ok" in command(n, "CLUSTER", "INFO") for n in self.nodes), "the cluster")

    def __exit__(self, *_):
        self._running.close()


def command(server, *words):
    """Run one command on one server, past the backend."""
    with pytest.importorskip("redis").Redis.from_url(server.url, protocol=2) as client:
        return client.execute_command(*words)
