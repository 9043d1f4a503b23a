import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

from tests.servers.process import Server, free_port, program


@contextmanager
def postgres_server():
    """Its folder is not under pytest's, which only the user who runs the tests may enter."""
    initdb, postgres, is_ready = program("initdb"), program("postgres"), program("pg_isready")
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "nobody", "nogroup")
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
        with Server(command, folder, f"postgresql://postgres@127.0.0.1:{port}/postgres", ready, **user) as server:
            try:
                yield server
            finally:
                # A server that is killed leaves its shared memory behind.
                stop = [program("pg_ctl"), "stop", "-D", data, "-m", "immediate", "-t", "5"]
                subprocess.run(stop, capture_output=True, check=False, cwd=folder, **user)
