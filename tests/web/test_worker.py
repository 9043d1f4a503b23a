"""Heavy requests run in a child process, so that they hold up no other."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from hanzo_recall.web.triage import Triage
from tests.harness import cli
from tests.servers.process import wait_until
from tests.web.harness import Api, bearer, http_agent, new_token, process

psutil = pytest.importorskip("psutil", reason="install the `documents` extra")


@contextmanager
def server_and_api():
    token = new_token("heavy")
    with process("serve", "--http", "--port", 0) as (server, url, _):
        yield psutil.Process(server.pid), Api(url, token)


def has_ended(worker):
    try:
        return worker.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def tool_call(**arguments):
    return {"method": "tools/call", "params": {"name": "recall", "arguments": arguments}}


@pytest.mark.parametrize(
    ("path", "body", "heavy"),
    [
        ("/mcp", tool_call(query="ports", limit=50), False),
        ("/mcp", tool_call(query="ports", limit="51"), True),
        ("/mcp", tool_call(query="ports", cursor="n100"), True),
        ("/mcp", tool_call(query="ports " * 2_000), True),
        ("/mcp", tool_call(limit=[]), False),
        ("/mcp", {"method": "prompts/get"}, True),
        ("/mcp", [1], False),
        ("/api/forget", {"ids": ["a"]}, False),
        ("/api/forget", {"ids": ["a"], "purge": True}, True),
        ("/api/facets", {"query": ""}, False),
        ("/api/facets", {"query": "ports"}, True),
        ("/api/tidy", {}, True),
    ],
)
def test_what_is_heavy(path, body, heavy):
    assert Triage().is_heavy("one", path, json.dumps(body).encode()) is heavy


async def test_light_calls_are_answered_while_a_heavy_one_hangs():
    with server_and_api() as (server, api), ThreadPoolExecutor() as pool:
        api.remember("Staging uses port 8082")
        assert not server.children()
        async with http_agent(api) as agent:
            assert len((await agent.call("recall", limit=1_000))["memories"]) == 1
        [worker] = server.children()
        worker.suspend()
        export = pool.submit(api.send, "GET", "/api/export?scope=private")
        try:
            api.remember("Production uses port 443")
            assert len(api.call("recall", query="port")["memories"]) == 2
            assert not export.done()
        finally:
            worker.resume()
        assert export.result().text.count("uses port") == 2
        assert export.result().headers.get_list("cache-control") == ["no-store"]
        cli("token", "revoke", "heavy")
        assert api.post("tidy").status_code == 401


def test_a_path_with_no_route_is_answered_by_the_server_itself():
    with server_and_api() as (server, api):
        for path in "/mcp", "/api/tidy":
            assert api.send("POST", f"{path}/", json={}).headers["location"] == api.url + path
        address = api.url.removeprefix("http://")
        # Joined to the worker's URL, the first would name another host.
        for target in f"@{address}/health", "/api/whoami%3Fx", "/api/%00":
            with closing(HTTPConnection(address)) as connection:
                connection.request("GET", target, headers=bearer(api.token))
                assert connection.getresponse().status == 404
        assert not server.children()


def test_a_token_that_read_much_moves_to_the_worker():
    with server_and_api() as (server, api):
        writer = Api(api.url, new_token("writer", "--write", "team"))
        writer.call("remember_many", memories=[{"content": f"{at} " * 33_000, "scope": "team"} for at in range(30)])
        [worker] = server.children()
        worker.kill()
        wait_until(lambda: not server.children(), "the worker to be gone")
        writer.call("recall", limit=30)
        api.call("recall")
        assert not server.children()
        writer.call("recall", limit=1)
        assert len(server.children()) == 1


def test_a_worker_that_dies_fails_its_request_and_is_replaced():
    with server_and_api() as (server, api), ThreadPoolExecutor() as pool:
        api.call("tidy")
        [worker] = server.children()
        worker.suspend()
        waiting = pool.submit(api.post, "tidy")
        [port] = [each.laddr.port for each in worker.net_connections() if each.status == psutil.CONN_LISTEN]
        try:
            wait_until(lambda: any(each.raddr and each.raddr.port == port for each in server.net_connections()), "it")
        finally:
            worker.kill()
        assert (waiting.result().status_code, "Send it again" in waiting.result().text) == (503, True)
        wait_until(lambda: not server.children(), "the worker to be gone")
        assert api.call("tidy")["findings"] == []


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_worker_ends_with_the_server(ending):
    with server_and_api() as (server, api):
        api.call("tidy")
        [worker] = server.children()
        server.send_signal(ending)
        wait_until(lambda: has_ended(worker), "the worker to end")
