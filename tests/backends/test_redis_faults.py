"""Servers that are down, full, forgetful or set up to lose data."""

import asyncio
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest

pytest.importorskip("redis", reason="install the redis extra")

from hanzo_recall.backends.redis_plugin import RedisBackendPlugin
from hanzo_recall.errors import BackendError, ConfigError, Fenced, Unavailable
from hanzo_recall.model.record import Filter, Vectors
from hanzo_recall.plugins.protocol import FENCE, FORMAT_1_FENCE
from hanzo_recall.testing.samples import record
from hanzo_recall.testing.suite import started
from tests.servers.process import wait_until
from tests.servers.redis import DURABLE, Cluster, command, redis_server

NO_CONFIG = ("--rename-command", "CONFIG", "")
TEA = [record(f"r{n}", "tea", vectors=Vectors("m", 2, bytes([127, n]))) for n in range(30)]


def opened(url, **settings):
    return started(partial(RedisBackendPlugin, url, **{"timeout": 60, **settings}))


async def count(store):
    return (await store.match(["tea"], Filter(), 1)).total


@pytest.fixture
def server(tmp_path):
    with redis_server(tmp_path / "redis") as running:
        yield running


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), ("--appendonly", "no")) as running:
        yield running


@pytest.fixture
def cluster(running_cluster):
    running_cluster.wait()
    for node in running_cluster.nodes:
        command(node, "FLUSHALL")
    return running_cluster


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ((), "Set `appendonly yes` and `appendfsync always` on"),
        (("--appendonly", "yes"), "Set `appendfsync always` on"),
        ((*DURABLE, "--maxmemory-policy", "allkeys-lru"), "Set `maxmemory-policy noeviction` on"),
        ((*DURABLE, "--no-appendfsync-on-rewrite", "yes"), "Set `no-appendfsync-on-rewrite no` on"),
        (NO_CONFIG, "Set `appendonly yes` and `appendfsync always` on.*blocks CONFIG"),
        ((*NO_CONFIG, "--appendonly", "yes"), "Set `appendfsync always` on.*blocks CONFIG"),
    ],
)
async def test_a_server_that_may_lose_data_needs_consent(tmp_path, settings, advice):
    with redis_server(tmp_path / "redis", settings) as server:
        async with opened(server.url) as store:
            with pytest.raises(ConfigError, match=advice + ".*accept_data_loss"):
                await store.check_durable()
        async with opened(server.url, accept_data_loss=True) as store:
            await store.check_durable()


async def test_a_durable_server_that_blocks_config_is_accepted(tmp_path):
    with redis_server(tmp_path / "redis", (*DURABLE, *NO_CONFIG), "valkey-server") as server:
        async with opened(server.url) as store:
            # The check gives each sync 0.4 s, which a busy disk can miss.
            for _ in range(20):
                with suppress(ConfigError):
                    await store.check_durable()
                    return
            await store.check_durable()


async def test_acknowledged_writes_outlive_a_crash_and_the_backend_reconnects(server):
    async with opened(server.url) as store:
        await store.check_durable()
        await asyncio.gather(*(store.write([each]) for each in TEA))
        server.kill()
        with pytest.raises(Unavailable, match=server.url):
            await count(store)
        server.start()
        assert await count(store) == len(TEA)
        server.kill()
        server.start()
        assert len(await store.nearest(TEA[0].vectors, Filter(), 30)) == len(TEA)


async def test_a_frozen_server_fails_every_waiting_call_and_hides_the_password(tmp_path):
    with redis_server(tmp_path / "redis", ("--requirepass", "hunter2")) as server:
        async with opened(server.url.replace("//", "//:hunter2@")) as store:
            store._server.timeout = 0.2
            server.freeze()
            errors = await asyncio.gather(*(count(store) for _ in range(500)), return_exceptions=True)
            assert {type(error) for error in errors} == {Unavailable}
            assert store._server._timeouts <= 16
            assert server.url in str(errors[0])
            assert "hunter2" not in f"{errors} {store.location}"
            store._server.timeout = 60
            server.thaw()
            assert await asyncio.gather(*(count(store) for _ in range(500))) == [0] * 500
        with pytest.raises(ConfigError, match="refused the login") as raised:
            await opened(server.url.replace("//", "//:hunter3@")).__aenter__()
        assert "hunter3" not in str(raised.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://:hunter2@host"},
        {"url": "redis://:hunter2/x@host"},
        {"url": "redis://user:1/hunter2@host"},
        {"url": "redis://:hunter2@"},
        {"prefix": "a{b}"},
        {"prefix": ""},
        {"timeout": "5"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ConfigError) as raised:
        RedisBackendPlugin(**settings)
    assert "hunter2" not in str(raised.value)


@asynccontextmanager
async def losing_replies(server, before_cut):
    """A proxy. Set its event, and it drops the next reply and cuts that connection."""
    armed = asyncio.Event()

    async def pump(reader, writer, replies):
        with suppress(OSError):
            while data := await reader.read(65536):
                if replies and armed.is_set():
                    armed.clear()
                    await before_cut()
                    break
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.url.rpartition(":")[2])
        await asyncio.gather(pump(reader, far_writer, False), pump(far_reader, writer, True))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as proxy:
        yield f"redis://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", armed


async def test_a_write_whose_reply_is_lost_counts_once(server):
    rival = TEA[0]._replace(revision=2, terms="coffee")
    async with (
        opened(server.url) as other,
        losing_replies(server, lambda: other.write([rival])) as (url, armed),
        opened(url) as store,
    ):
        await store.write([TEA[1]])
        await store.swap_state("warm", None, "up")
        armed.set()
        assert await store.write(TEA[:2]) == {TEA[1].id}
        assert await store.read(ids=[rival.id]) == [rival]
        armed.set()
        assert await store.swap_state("lease", None, "mine")
        assert not armed.is_set()


async def test_a_full_server_refuses_writes_whole_but_reads_and_erases(server):
    async with opened(server.url) as store:
        await store.write(TEA[:10])
        command(server, "CONFIG SET", "maxmemory", 1)
        with pytest.raises(Unavailable, match="maxmemory"):
            await store.write(TEA[10:])
        await store.erase([TEA[0].id])
        assert await count(store) == 9


async def test_the_loss_of_any_key_is_an_error_and_a_copy_begins_again(server):
    async with opened(server.url) as store:
        await store.write(TEA, copy=True)
        keys = [key for key in command(server, "KEYS", "*") if b"receipt" not in key]
        assert len(keys) >= 10
        for lost in [*([key] for key in keys), keys]:
            assert await store.swap_state("cursor", None, "far")
            command(server, "DEL", *lost)
            for call in count(store), store.state(), store.write(TEA, copy=True):
                with pytest.raises(Unavailable, match="lost data"):
                    await call
            await store.initialize()
            assert (await count(store), await store.state()) == (0, {})
            await store.write(TEA, copy=True)


@pytest.mark.parametrize("lost", ["meta", "details", "postings"])
async def test_what_is_left_of_a_primary_is_never_dropped(server, lost):
    async with opened(server.url) as store:
        await store.write(TEA)
        assert command(server, "DEL", "hanzo-recall:{hanzo-recall:0}:" + lost)
        left = set(command(server, "KEYS", "*"))
        with pytest.raises(BackendError, match="lost part"):
            await store.initialize()
        assert set(command(server, "KEYS", "*")) == left


async def test_a_newer_format_is_refused_untouched(server):
    async with opened(server.url) as store:
        await store.write(TEA, copy=True)
        command(server, "HSET", "hanzo-recall:{hanzo-recall:0}:meta", "layout", '{"format": 99}')
        changes = command(server, "INFO", "persistence")["rdb_changes_since_last_save"]
        with pytest.raises(BackendError, match="newer hanzo-recall"):
            await store.initialize()
        assert command(server, "INFO", "persistence")["rdb_changes_since_last_save"] == changes


async def test_a_cluster_holds_a_share_on_each_node(cluster):
    async with opened(cluster.url) as store:
        await store.write(TEA)
        with pytest.raises(ConfigError, match=r"node 127.*appendonly yes"):
            await store.check_durable()
        assert await asyncio.gather(*(count(store) for _ in range(100))) == [len(TEA)] * 100
    shares = [command(node, "HLEN", *command(node, "KEYS", "*:hits")) - 1 for node in cluster.nodes]
    assert sum(shares) == len(TEA)
    assert min(shares) > 3


async def test_a_node_that_goes_back_to_a_snapshot_is_noticed(cluster):
    async with opened(cluster.url) as store, opened(cluster.url) as bystander:
        await store.write(TEA[:10], copy=True)
        node = next(node for node in cluster.nodes if not command(node, "KEYS", "*:0}:meta"))
        command(node, "SAVE")
        await store.write(TEA[10:], copy=True)
        await store.swap_state("cursor", None, "all thirty")
        node.kill()
        with pytest.raises(Unavailable, match=f"node {node.url.removeprefix('redis://')}"):
            await count(store)
        node.start()
        cluster.wait()
        assert await bystander.state() == {"cursor": "all thirty"}
        for each in store, bystander:
            with pytest.raises(Unavailable, match="lost data"):
                await count(each)
    async with opened(cluster.url) as store:
        assert (await count(store), await store.state()) == (0, {})


async def test_a_primary_that_lost_its_last_writes_goes_on_only_with_consent(cluster):
    async with opened(cluster.url) as store:
        await store.write(TEA)
        await store.swap_state("note", None, "made after the writes")
    node = next(node for node in cluster.nodes if not command(node, "KEYS", "*:0}:meta"))
    command(node, "HSET", *command(node, "KEYS", "*:meta"), "seq", 1)
    with pytest.raises(BackendError, match="accept_data_loss"):
        await opened(cluster.url).__aenter__()
    async with opened(cluster.url, accept_data_loss=True) as store:
        assert await count(store) == len(TEA)


async def test_a_fence_left_halfway_is_finished(cluster):
    async with opened(cluster.url) as store:
        first = store._layout.shards[0]
        await first.change("swap", key=FENCE, fence=True, seen=[], old=False, new="on")
        await store.initialize()
        for each in TEA:
            with pytest.raises(Fenced):
                await store.write([each])
        await first.change("swap", key=FENCE, fence=True, seen=[], old="on", new=False)
        assert await store.write(TEA) == set()


async def test_only_the_fence_of_format_1_sets_the_flag_that_its_servers_heed(cluster):
    def flags():
        return [command(node, "HEXISTS", *command(node, "KEYS", "*:meta"), "fenced") for node in cluster.nodes]

    async with opened(cluster.url) as store:
        assert await store.swap_state(FENCE, None, "on")
        assert flags() == [False] * 3
        assert await store.swap_state(FORMAT_1_FENCE, None, "on")
        assert await store.swap_state(FENCE, "on", None)
        assert flags() == [True] * 3


async def test_a_shard_that_moves_to_another_node_is_followed(cluster):
    async with opened(cluster.url) as store:
        await store.write(TEA)
        source, target = cluster.nodes[:2]
        keys = command(source, "KEYS", "*")
        slot = command(source, "CLUSTER", "KEYSLOT", keys[0])
        ids = [command(node, "CLUSTER", "MYID") for node in (source, target)]
        command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", ids[0])
        command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", ids[1])
        for some in keys[:4], keys[4:]:
            with suppress(Unavailable):
                assert await count(store) == len(TEA)
            command(source, "MIGRATE", "127.0.0.1", target.url.rpartition(":")[2], "", 0, 60_000, "KEYS", *some)
        for node in target, source, cluster.nodes[2]:
            command(node, "CLUSTER", "SETSLOT", slot, "NODE", ids[1])
        wait_until(lambda: not command(source, "DBSIZE"), "the move")
        assert await count(store) == len(TEA)
