import socket

from tests.servers.process import Server, free_port, program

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
