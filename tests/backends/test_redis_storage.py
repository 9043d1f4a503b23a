"""What the backend leaves on the server, and its index past the sizes that the conformance suite reaches."""

from functools import partial

import pytest

pytest.importorskip("redis", reason="install the redis extra")

from hanzo_recall.backends.redis_plugin import RedisBackendPlugin
from hanzo_recall.model.record import Filter, Vectors
from hanzo_recall.plugins.protocol import VECTOR_INDEX
from hanzo_recall.testing.comparing import Comparison
from hanzo_recall.testing.reference import ReferenceBackend
from hanzo_recall.testing.samples import Dice, record
from hanzo_recall.testing.suite import started
from tests.servers.redis import DURABLE, command, redis_server

PLAIN_FILES = (*DURABLE, "--rdbcompression", "no", "--hz", "100")
SECRET = record("secret", "zanzibar tea", "tag:zanzibar", vectors=Vectors("m", 8, b"zanzibar"))


def opened(url, **settings):
    return started(partial(RedisBackendPlugin, url, timeout=60, **settings))


def on_disk(server, text):
    try:
        return any(text in path.read_bytes() for path in server.folder.rglob("*") if path.is_file())
    except FileNotFoundError:  # The server is still deleting its old files.
        return on_disk(server, text)


@pytest.fixture(params=["redis-server", "valkey-server"])
def server(tmp_path, request):
    with redis_server(tmp_path / "redis", PLAIN_FILES, request.param) as running:
        yield running


async def test_erasing_reaches_the_append_only_file_and_the_snapshot(server):
    async with opened(server.url) as store:
        await store.write([SECRET._replace(body='"zanzibar"'), record("kept", "lisbon tea")])
        command(server, "SAVE")
        assert on_disk(server, b"zanzibar")
        # A rewrite that began earlier still has the text.
        command(server, "CONFIG SET", "rdb-key-save-delay", 10_000)
        command(server, "BGREWRITEAOF")
        await store.erase([SECRET.id])
        assert not on_disk(server, b"zanzibar")
        assert on_disk(server, b"lisbon")


async def test_erasing_clears_the_slow_log_only_if_it_quotes_our_commands(server):
    async with opened(server.url) as store, opened(server.url, prefix="other") as other:
        await other.write([SECRET])
        command(server, "CONFIG SET", "slowlog-log-slower-than", 0)
        await store.write([SECRET])
        command(server, "CONFIG SET", "slowlog-log-slower-than", -1)
        await other.erase([SECRET.id])
        assert "zanzibar" in repr(command(server, "SLOWLOG", "GET", -1))
        await store.erase([SECRET.id])
        assert "zanzibar" not in repr(command(server, "SLOWLOG", "GET", -1))


async def test_lists_the_terms_that_format_1_left_unlisted(server):
    async with opened(server.url) as store:
        await store.write([record("a", "kiln kettle")])
        command(server, "ZREM", *command(server, "KEYS", "*:tokens"), "kiln", "kettle")
        command(server, "HDEL", *command(server, "KEYS", "*:meta"), "terms_listed")
        assert await store.vocabulary(["k"], Filter()) == {"kiln", "kettle"}


async def test_a_user_confined_to_the_prefix_can_do_everything_but_rewrite_files(server, caplog):
    command(server, "ACL", "SETUSER", "agent", "on", ">pw", "~team:*", "+@all", "-@admin")
    command(server, "SET", "other", "theirs")
    async with opened(server.url.replace("//", "//agent:pw@"), prefix="team") as store:
        both, dice = Comparison(store, ReferenceBackend(), ordered_ties=True), Dice(0)
        await both.write([dice.record(f"r{n}") for n in range(50)])
        await both.erase(["r1"])
        await both.everything(dice)
    assert "Erased text stays" in caplog.text
    assert [key for key in command(server, "KEYS", "*") if not key.startswith(b"team:")] == [b"other"]


async def test_searching_writes_nothing_and_erasing_leaves_only_ids(server):
    async with opened(server.url) as store:
        both, dice = Comparison(store, ReferenceBackend(), ordered_ties=True), Dice(1)
        for revision in 1, 2:
            await both.write([dice.record(f"r{n}", revision) for n in range(100)])
        size = command(server, "INFO", "persistence")["aof_current_size"]
        for _ in range(5):
            await both.everything(dice)
        assert command(server, "INFO", "persistence")["aof_current_size"] == size
        await both.erase(list(both.reference.records))
    keys = [key for key in command(server, "KEYS", "*") if b"receipt" not in key]
    sizes = {
        key.rpartition(b":")[2]: command(server, "HLEN" if command(server, "TYPE", key) == b"hash" else "ZCARD", key)
        for key in keys
    }
    assert {name for name, size in sizes.items() if size > 1} == {b"meta", b"feed"}
    assert len(sizes) == 10


async def test_agrees_with_the_reference_over_several_blocks(server):
    async with opened(server.url) as store:
        both, dice = Comparison(store, ReferenceBackend(), ordered_ties=True), Dice(2)
        ids = [f"r{n}" for n in range(4_500)]
        await both.write([dice.record(each)._replace(vectors=None) for each in ids])
        await both.erase(dice.sample(ids, 500))
        await both.write([dice.record(each) for each in dice.sample(ids, 500)], copy=True)
        for _ in range(12):
            await both.everything(dice)
        await both.match([*dice.terms(), *(f"absent{n}" for n in range(5_000))], Filter(), 4_500)


async def test_vector_sets_are_used_unless_the_filter_is_narrow(tmp_path, monkeypatch):
    monkeypatch.setattr("hanzo_recall.backends.redis_plugin._EXACT", 1_000)
    with redis_server(tmp_path / "redis", ()) as server:
        async with opened(server.url) as store:
            if VECTOR_INDEX not in store.capabilities:
                pytest.skip("this redis-server has no vector sets; .ci/install-servers fetches one that has")
            both, dice = Comparison(store, ReferenceBackend(), ordered_ties=True), Dice(3)
            tags = ("tag:rare" if n % 500 == 0 else f"tag:{n % 4}" for n in range(3_000))
            await both.write([record(f"r{n}", "", tag, vectors=dice.vectors("m", 1, 16)) for n, tag in enumerate(tags)])
            for tag, fetches in ("tag:1", False), ("tag:rare", True):
                await both.nearest(dice.vectors("m", 1, 16), Filter().having(tag), 20)
                assert bool(store._caches) == fetches
