import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.harness import cli, cli_json, contents
from tests.servers.postgres import postgres_server
from tests.servers.process import listening, wait_until
from tests.web.harness import Api, http_server, new_token, process


def test_it_binds_loopback_and_answers_what_it_began_before_sigterm():
    token, body = new_token("one"), b'{"content": "sent while it drained"}'
    with process("serve", "--http", "--port", 0) as (server, url, log):
        address = urlsplit(url)
        assert address.hostname == "127.0.0.1"
        with socket.create_connection((address.hostname, address.port)) as slow:
            slow.sendall(
                f"POST /api/remember HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
                f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            )
            assert b"100 Continue" in slow.recv(1024)
            server.send_signal(signal.SIGTERM)
            wait_until(lambda: not listening(address.port), "it to stop listening")
            slow.sendall(body)
            assert b"200 OK" in slow.recv(1024)
        assert server.wait(60) == 0
        assert token not in log.read_text()
    assert contents(cli_json("recall", "--scope", "*")) == ["sent while it drained"]


def test_mistakes_at_the_start_are_named(shared):
    taken = cli("serve", "--http", "--port", urlsplit(shared.url).port, check=False).stderr
    assert taken.startswith("Error: Cannot listen")
    assert "goes with --http" in cli("serve", "--port", 1, check=False).stderr


def test_two_copies_on_postgres_outlive_a_kill_and_an_outage(home):
    pytest.importorskip("asyncpg", reason="install the `postgres` extra")
    with postgres_server() as postgres:
        config = {"enabled_backends": ["postgres"], "backend_configs": {"postgres": {"url": postgres.url}}}
        (home / ".hanzo" / "hanzo_config.json").write_text(json.dumps(config | {"embedding": {"enabled": False}}))
        token, saved = new_token("team"), []
        with process("serve", "--http", "--port", 0) as (doomed, first, _), http_server() as second:
            survivor = Api(second, token)

            def write_until_it_dies(writer):
                with suppress(httpx2.TransportError):
                    for at in count():
                        saved.append(Api(first, token).remember(f"note {at} from writer {writer}"))

            with ThreadPoolExecutor(8) as pool:
                writers = pool.map(write_until_it_dies, range(8))
                try:
                    wait_until(lambda: len(saved) > 40, "writes")
                finally:
                    doomed.kill()
                list(writers)
            assert set(saved) <= {memory["id"] for memory in survivor.call("recall", limit=1_000)["memories"]}

            postgres.kill()
            for response in survivor.send("GET", "/health"), survivor.post("recall"):
                assert (response.status_code, "127.0.0.1" in response.text) == (503, False)
            postgres.start()
            wait_until(lambda: survivor.post("recall").status_code == 200, "the copy to reconnect")
            cli("token", "revoke", "team")
            assert survivor.post("recall").status_code == 401


def test_ui_signs_in_once_by_ticket_and_leaves_no_credential(tmp_path, monkeypatch):
    cli("remember", "from another project", "--scope", "project/elsewhere")
    opened = tmp_path / "opened"
    browser = tmp_path / "browser.py"
    browser.write_text(f"import pathlib, sys; pathlib.Path({str(opened)!r}).write_text(sys.argv[1])")
    monkeypatch.setenv("BROWSER", f"{sys.executable} {browser} %s")
    with process("ui") as (page, link, _):
        url, _, key = link.partition("/#token=")
        wait_until(lambda: opened.exists() and opened.read_text(), "the browser")
        assert key not in opened.read_text()
        tickets = ["wrong", *[opened.read_text().partition("#ticket=")[2]] * 2]
        wrong, first, again = (Api(url).send("POST", "/sign-in", json={"ticket": each}) for each in tickets)
        assert (wrong.status_code, first.json(), again.status_code) == (401, {"token": key}, 401)
        assert Api(url).post("search").status_code == 401
        assert Api(url, key).call("search")["memories"][0]["parts"] == ["from another project"]
        page.send_signal(signal.SIGINT)
        assert page.wait(60) == 0
    assert cli_json("token", "list") == {"tokens": []}
