import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.servers.process import Server, free_port, listening, program


def _unprivileged(folder):
    """PostgreSQL and PgBouncer refuse to run as root. Gives the folder away, and returns options for Popen."""
    if os.geteuid():
        return {}
    for path in folder, *Path(folder).iterdir():
        shutil.chown(path, "nobody", "nogroup")
    return {"user": "nobody", "group": "nogroup", "extra_groups": []}


def certificate(folder):
    """Writes server.key and server.crt, which is for the name localhost and is its own authority."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -out server.crt"
    name = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([program("openssl"), *f"{request} {name}".split()], cwd=folder, check=True, capture_output=True)


@contextmanager
def postgres_server(tls=False):
    """Its folder is not under pytest's, which only the user who runs the tests may enter."""
    initdb, postgres, is_ready = program("initdb"), program("postgres"), program("pg_isready")
    with tempfile.TemporaryDirectory() as folder:
        if tls:
            certificate(folder)
        user = _unprivileged(folder)
        data, port = f"{folder}/data", str(free_port())
        subprocess.run(
            [initdb, "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"],
            check=True,
            capture_output=True,
            cwd=folder,
            **user,
        )

        def ready():
            return subprocess.run([is_ready, "-q", "-h", "127.0.0.1", "-p", port], check=False).returncode == 0

        command = [postgres, "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""]
        if tls:
            command += ["--ssl=on", f"--ssl_cert_file={folder}/server.crt", f"--ssl_key_file={folder}/server.key"]
        with Server(command, folder, f"postgresql://postgres@127.0.0.1:{port}/postgres", ready, **user) as server:
            try:
                yield server
            finally:
                # A server that is killed leaves its shared memory behind.
                stop = [program("pg_ctl"), "stop", "-D", data, "-m", "immediate", "-t", "5"]
                subprocess.run(stop, capture_output=True, check=False, cwd=folder, **user)


@contextmanager
def pgbouncer(server_url, mode, sessions=3):
    """A pooler in front of a server. It asks for a password, and offers TLS with the server.crt in its folder."""
    port = free_port()
    settings = f"""
        [databases]
        postgres = host=127.0.0.1 port={urlsplit(server_url).port}
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = {port}
        unix_socket_dir =
        auth_type = scram-sha-256
        auth_file = users.txt
        client_tls_sslmode = allow
        client_tls_cert_file = server.crt
        client_tls_key_file = server.key
        pool_mode = {mode}
        default_pool_size = {sessions}
        ; Each transaction then gets another session than the one before.
        server_round_robin = 1
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pgbouncer.ini").write_text("\n".join(map(str.strip, settings.splitlines())))
        Path(folder, "users.txt").write_text('"postgres" "hunter2"\n')
        certificate(folder)
        command, url = (
            [program("pgbouncer"), "pgbouncer.ini"],
            f"postgresql://postgres:hunter2@127.0.0.1:{port}/postgres",
        )
        with Server(command, folder, url, lambda: listening(port), **_unprivileged(folder)) as pooler:
            yield pooler
