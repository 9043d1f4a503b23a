"""Redis as teams run it: behind Sentinel, and with a user who may run no dangerous command."""

import asyncio
from functools import partial

import pytest

pytest.importorskip("redis", reason="install the redis extra")

from hanzo_recall import notices
from hanzo_recall.backends.redis_plugin import RedisBackendPlugin
from hanzo_recall.errors import ConfigError, Unavailable
from hanzo_recall.testing.comparing import Comparison
from hanzo_recall.testing.reference import ReferenceBackend
from hanzo_recall.testing.samples import Dice, record
from hanzo_recall.testing.suite import started
from tests.servers.postgres import certificate
from tests.servers.process import free_port, wait_until
from tests.servers.redis import DURABLE, Cluster, command, redis_server, sentinel_server

RESTRICTED = ("ACL", "SETUSER", "agent", "on", ">p@ss", "~hanzo-recall:*", "+@all", "-@dangerous")


def opened(url, **settings):
    return started(partial(RedisBackendPlugin, url, **{"timeout": 60, **settings}))


def as_agent(url):
    return url.replace("//", "//agent:p%40ss@")


def through(*sentinels, path="team"):
    return f"redis+sentinel://{','.join(url.removeprefix('redis://') for url in sentinels)}/{path}"


@pytest.fixture
def server(tmp_path):
    with redis_server(tmp_path / "redis", (*DURABLE, "--repl-diskless-sync-delay", "0")) as running:
        yield running


@pytest.mark.parametrize("kind", ["redis-server", "valkey-server", "cluster"])
async def test_a_user_without_dangerous_commands_needs_info_only_for_a_primary(tmp_path, kind):
    with Cluster(tmp_path) if kind == "cluster" else redis_server(tmp_path, name=kind) as server:
        nodes = getattr(server, "nodes", [server])
        for node in nodes:
            command(node, *RESTRICTED)
        async with opened(as_agent(server.url)) as store:
            both, dice = Comparison(store, ReferenceBackend(), ordered_ties=True), Dice(0)
            await both.write([dice.record(f"r{n}") for n in range(30)])
            with notices.gathering() as said:
                await both.erase(["r1"])
            assert "Erased text stays" in said[0]
            await both.everything(dice)
            with pytest.raises(ConfigError, match=r"Add `\+info`.*accept_data_loss"):
                await store.check_durable()
            async with opened(as_agent(server.url), accept_data_loss=True) as accepting:
                await accepting.check_durable()
            for node in nodes:
                command(node, "ACL", "SETUSER", "agent", "+info")
            await store.check_durable()


async def test_it_follows_a_failover(server, tmp_path):
    with redis_server(tmp_path / "replica", (*DURABLE, "--replicaof", *server.url[8:].split(":"))) as replica:
        wait_until(lambda: command(replica, "INFO", "replication")["master_link_status"] == "up", "the replica")
        with sentinel_server(tmp_path / "sentinel", server, "sentinel down-after-milliseconds team 1000") as sentinel:
            wait_until(lambda: "'ok'" in repr(command(sentinel, "SENTINEL", "REPLICAS", "team")), "Sentinel")
            async with opened(through(f"redis://127.0.0.1:{free_port()}", sentinel.url, path="team/2")) as store:
                await store.check_durable()
                await store.write([record("a")])
                await store._server.send("WAIT", 1, 30_000)
                server.kill()
                async with asyncio.timeout(90):
                    while True:
                        try:
                            await store.write([record("b")])
                            break
                        except Unavailable:
                            await asyncio.sleep(0.05)
                assert {each.id for each in await store.read(ids=["a", "b"])} == {"a", "b"}
                assert list(command(replica, "INFO", "keyspace")) == ["db2"]


async def test_the_sentinels_and_the_primary_each_have_their_login(server, tmp_path):
    command(server, *RESTRICTED, "+info")
    with sentinel_server(tmp_path / "sentinel", server, "requirepass hunter2") as sentinel:
        url = as_agent(through(sentinel.url))
        async with opened(f"{url}?sentinel_password=hunter2") as store:
            await store.check_durable()
            assert await store._server.send("ACL WHOAMI") == "agent"
            assert store.location == f"{through(sentinel.url)} (hanzo-recall:*)"
        for wrong, error, advice in (
            (url, ConfigError, "sentinel_password"),
            (f"{url}?sentinel_password=hunter22", ConfigError, "sentinel_password"),
            (f"{url}s?sentinel_password=hunter2", Unavailable, "primary of that name"),
            (through(sentinel.url, path=""), ConfigError, "add the name"),
            (sentinel.url.replace("//", "//:hunter2@"), ConfigError, r"is a Sentinel.*redis\+sentinel://"),
            (sentinel.url.replace("//", "//:hunter2@") + "/3", ConfigError, "is a Sentinel"),
            (url.replace("redis", "rediss") + "?sentinel_password=hunter2", Unavailable, "unavailable"),
            ("redis+sentinel://127.0.0.1:x,/team", ConfigError, "malformed"),
        ):
            with pytest.raises(error, match=advice) as caught:
                async with opened(wrong, timeout=0.5 if wrong.startswith("rediss") else 60):
                    pass
            assert "hunter2" not in str(caught.value)


async def test_tls_covers_the_sentinels_and_the_primary(tmp_path):
    certificate(tmp_path)
    tls = {"cert-file": tmp_path / "server.crt", "key-file": tmp_path / "server.key", "auth-clients": "no"}
    lines, ports = [f"tls-{name} {value}" for name, value in tls.items()], (free_port(), free_port())
    flags = [word for line in (*lines, f"tls-port {ports[0]}") for word in f"--{line}".split(" ", 1)]
    lines += [f"tls-port {ports[1]}", "tls-replication yes", f"tls-ca-cert-file {tls['cert-file']}"]
    with redis_server(tmp_path / "redis", flags) as server:
        server.url = f"rediss://127.0.0.1:{ports[0]}"
        with sentinel_server(tmp_path / "sentinel", server, *lines):
            url = f"rediss+sentinel://127.0.0.1:{ports[1]}/team?ssl_check_hostname=false"
            async with opened(f"{url}&ssl_ca_certs={tls['cert-file']}") as store:
                assert await store.write([record("a")]) == set()
            with pytest.raises(ConfigError, match=r"not trusted.*ssl_ca_certs"):
                async with opened(url):
                    pass
