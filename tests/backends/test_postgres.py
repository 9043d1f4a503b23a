import asyncio
import importlib.util
from contextlib import asynccontextmanager, suppress
from functools import partial
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

pytest.importorskip("asyncpg", reason="needs the postgres extra: uv sync --extra postgres")

import asyncpg

from hanzo_recall import notices
from hanzo_recall.backends.postgres import erasing, postings, vectors
from hanzo_recall.backends.postgres_plugin import PostgresBackendPlugin
from hanzo_recall.errors import BackendError, ConfigError, InvalidInput, Unavailable
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import FENCE, FORMAT, FORMAT_1_FENCE, VECTOR_INDEX
from hanzo_recall.testing import BackendConformance
from hanzo_recall.testing.comparing import Comparison
from hanzo_recall.testing.reference import ReferenceBackend
from hanzo_recall.testing.samples import Dice, record
from hanzo_recall.testing.suite import started
from tests.servers.postgres import postgres_server

needs_memory = pytest.mark.skipif(
    not importlib.util.find_spec("simsimd"), reason="needs the memory extra: uv sync --extra memory"
)


@pytest.fixture(scope="module")
def server():
    with postgres_server() as running:
        yield running


async def sql(url, *statements):
    """The first value of the last statement, run past the backend."""
    connection = await asyncpg.connect(url)
    try:
        return [await connection.fetchval(statement) for statement in statements][-1]
    finally:
        await connection.close()


@pytest.fixture
async def url(server):
    """A database of its own, whose owner is no superuser and so cannot add pgvector."""
    name = f"t{uuid4().hex}"
    await sql(server.url, f"CREATE ROLE {name} LOGIN", f"CREATE DATABASE {name} OWNER {name}")
    return f"postgresql://{name}:hunter2@127.0.0.1:{urlsplit(server.url).port}/{name}"


def opened(url, **settings):
    return started(partial(PostgresBackendPlugin, url, **settings))


class TestPostgres(BackendConformance):
    fencing_tokens = True
    examples = 8

    @pytest.fixture
    def make_backend(self, server):
        return partial(PostgresBackendPlugin, url=server.url, schema=f"Test-{uuid4().hex}")


@needs_memory
@pytest.mark.parametrize("pgvector", [True, False])
async def test_searches_a_large_store_by_its_signs(server, url, pgvector, monkeypatch):
    if pgvector and not await sql(server.url, "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("pgvector is not installed; .ci/install-servers fetches it from conda-forge")
    monkeypatch.setattr(vectors, "EXACT", 0)
    monkeypatch.setattr(vectors, "INDEXED", 500)
    dice = Dice(0)
    async with opened(server.url if pgvector else url, schema="signs") as store:
        assert (VECTOR_INDEX in store.capabilities) == pgvector
        both = Comparison(store, ReferenceBackend(), ordered_ties=True)
        for model, count in ("other", 50), ("m", 1_200):
            made = [(f"{model}{n}", f"tag:{n % 2} tag:n{n}", dice.vectors(model, 1 + n % 2, 64)) for n in range(count)]
            await both.write([record(name, labels=labels, vectors=each) for name, labels, each in made])
        await both.nearest(dice.vectors("m", dims=64), Filter(), 5)
        if pgvector:
            await store._vectors.builds.wait()
            await both.erase(["m0"])
            await both.write([record("late", labels="tag:1", vectors=dice.vectors("m", dims=64))])
            scan = store._vectors._by_scan
            monkeypatch.setattr(store._vectors, "_by_scan", None)
            late = both.reference.records["late"].vectors
            assert [hit.id for hit in await store.nearest(late, Filter().having("tag:1"), 1)] == ["late"]
        for where in Filter(), Filter().having("tag:1"), Filter(without=("tag:n3", "tag:n1199")):
            await both.nearest(dice.vectors("m", dims=64), where, 5)
        if pgvector:
            monkeypatch.setattr(store._vectors, "_by_scan", scan)
        await both.nearest(dice.vectors("m", dims=64), Filter().having("tag:n7", "tag:n900"), 5)
    if pgvector:
        used = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname LIKE 'recall_hnsw%'"
        async with asyncio.timeout(60):
            while not await sql(server.url, used):
                await asyncio.sleep(0.05)


@asynccontextmanager
async def relay(url):
    """A way to the server that, after `lose.append(text)`, hangs up on the reply to the next call with that text."""
    target, lose = urlsplit(url), []

    async def serve(from_client, to_client):
        from_server, to_server = await asyncio.open_connection(target.hostname, target.port)
        doomed = False

        async def forward():
            nonlocal doomed
            while data := await from_client.read(2**16):
                if lose and lose[0] in data:
                    doomed = lose.pop()
                to_server.write(data)
            to_server.close()

        forwarding, reply = asyncio.create_task(forward()), b""
        with suppress(OSError):
            # "Ready for query" comes after the commit.
            while not reply.endswith(b"Z\0\0\0\x05I") and (data := await from_server.read(2**16)):
                if doomed:
                    reply += data
                else:
                    to_client.write(data)
        forwarding.cancel()
        to_client.close()
        to_server.close()

    listener = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield url.replace(f":{target.port}/", f":{listener.sockets[0].getsockname()[1]}/") + "?sslmode=disable", lose
    finally:
        listener.close()


async def test_a_change_whose_reply_is_lost_takes_effect_once(url):
    async with relay(url) as (relayed, lose), opened(relayed) as store:
        await store.write([record("taken")])
        lose.append(b"quillwort")
        assert await store.write([record("a", "quillwort"), record("taken")]) == {"taken"}
        assert not lose
        assert await store.read(ids=["a"]) == [record("a", "quillwort")]
        lose.append(b"lease")
        assert await store.swap_state("lease", None, "mine")
        assert not lose


async def test_a_frozen_server_gives_a_prompt_error_and_is_used_again(server, url):
    async with opened(url) as store:
        await store.write([record("a")])
        store._server.timeout = 0.2
        server.freeze()
        try:
            calls = [store.match(["tea"], Filter(), 5) for _ in range(20)] + [store.write([record("b")])]
            errors = await asyncio.gather(*calls, return_exceptions=True)
            with pytest.raises(Unavailable, match="did not answer"):
                await PostgresBackendPlugin(url, timeout=0.2).initialize()
        finally:
            server.thaw()
        for error in errors:
            assert isinstance(error, Unavailable)
            assert f"127.0.0.1:{urlsplit(url).port}" in str(error) and "hunter2" not in str(error)
        assert "may or may not have been saved" in str(errors[-1])
        store._server.timeout = 10
        assert "a" in [hit.id for hit in (await store.match(["tea"], Filter(), 5)).hits]


async def test_keeps_what_it_acknowledged_through_a_crash():
    with postgres_server() as own:
        await sql(own.url, "ALTER DATABASE postgres SET synchronous_commit = off")
        async with opened(own.url) as store:
            await store.match(["tea"], Filter(), 5)
            await store.write([record("a")])
            own.kill()
            await asyncio.sleep(0.05)
            store._server.timeout = 0.5
            with pytest.raises(Unavailable):
                await store.match(["tea"], Filter(), 5)
            await asyncio.to_thread(own.start)
            store._server.timeout = 10
            assert [hit.id for hit in (await store.match(["tea"], Filter(), 5)).hits] == ["a"]

            await store.check_durable()
            await sql(own.url, "ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()")
            while await sql(own.url, "SHOW fsync") == "on":
                await asyncio.sleep(0.01)
        async with opened(own.url) as store, opened(own.url, accept_data_loss=True) as accepting:
            await accepting.check_durable()
            with pytest.raises(ConfigError, match="fsync = on"):
                await store.check_durable()


async def test_the_cache_never_outlives_the_store(url):
    async with opened(url) as watcher:
        await watcher.write([record("old", "tea")])
        assert (await watcher.match(["tea", "pot"], Filter(), 5)).counts == [1, 0]
        await sql(url, "DROP SCHEMA hanzo_recall CASCADE")
        async with opened(url) as writer:
            await writer.write([record("new", "pot")])
            assert (await watcher.match(["tea", "pot"], Filter(), 5)).counts == [0, 1]
            await writer.write([record(f"r{n}") for n in range(2_100)])
            assert (await watcher.match(["tea", "pot"], Filter(), 5)).counts == [2_100, 1]


async def test_many_callers_share_a_tiny_cache_and_pool(url, monkeypatch):
    monkeypatch.setattr(postings, "_CACHED", 2)
    monkeypatch.setattr(postings, "_CACHED_SPANS", 1)

    async def client(number):
        for turn in range(3):
            await store.write([record(f"r{number}-{turn}", f"w{number}", f"tag:{number}")])
            where = Filter(live_at=number, since=turn).having(f"tag:{number}")
            assert len((await store.match([f"w{number}"], where, 5)).hits) == turn + 1
            assert await store.tally(["tag:"], where) == {f"tag:{number}": turn + 1}

    async with opened(url, pool_size=2) as store:
        await asyncio.gather(*map(client, range(64)))


async def test_callers_who_share_a_query_get_their_own_answers(url):
    async with opened(url) as store:
        await store.write([record(name, name)._replace(key=f"key {name}") for name in "abc"])
        await asyncio.gather(store.swap_state("x/1", None, "1"), store.swap_state("y/1", None, "2"))
        by_id, by_key, x, y, a, b, *refused = await asyncio.gather(
            *(store.read(ids=["a", "gone"]), store.read(keys=["key b"]), store.state("x/"), store.state("y/")),
            *(store.match([name], Filter(), 5) for name in "ab"),
            *(store.read(keys=["\0"]), store.state("\0")),
            return_exceptions=True,
        )
    assert [[each.id for each in found] for found in (by_id, by_key, a.hits, b.hits)] == [["a"], ["b"], ["a"], ["b"]]
    assert (x, y) == ({"x/1": "1"}, {"y/1": "2"})
    assert list(map(type, refused)) == [InvalidInput] * 2


async def test_a_record_that_leaves_the_filter_during_a_search_is_no_hit(url, monkeypatch):
    async def select_then_move(*arguments):
        selected = await select(*arguments)
        await store.write([record("moved", "tea secret", "scope:theirs")._replace(revision=2)])
        return selected

    async with opened(url) as store:
        await store.write([record("moved", "tea", "scope:ours"), record("kept", "tea", "scope:ours")])
        select = store._postings.select
        monkeypatch.setattr(store._postings, "select", select_then_move)
        assert [hit.id for hit in (await store.match(["tea"], Filter().having("scope:ours"), 5)).hits] == ["kept"]


async def test_the_cache_follows_a_few_long_records(url):
    async with opened(url) as store:
        assert (await store.match(["tea"], Filter(), 5)).counts == [0]
        await store.write([record(f"r{n}", "tea " * 30_000 + "pot") for n in range(3)])
        assert (await store.match(["tea"], Filter(), 5)).counts == [3]


async def on_disk(server, url):
    folder = server.folder / "data" / "base" / str(await sql(url, "SELECT oid FROM pg_database WHERE datname = user"))
    await sql(server.url, "CHECKPOINT")
    return any(b"quillwort" in file.read_bytes() for file in folder.iterdir())


async def test_a_purge_leaves_the_text_only_in_the_log(server, url):
    secret = record("a", "quillwort", "tag:quillwort")
    async with opened(url) as store, opened(url, rewrite_mb=0) as lazy:
        await store.write([secret, secret._replace(id="b"), record("kept")])
        await store.write([secret._replace(revision=2)])
        await sql(url, "ANALYZE")
        with notices.gathering() as said:
            await lazy.erase(["b"])
        assert "VACUUM FULL" in said[0]
        assert await on_disk(server, url)
        await store.erase(["a"])
        assert not await on_disk(server, url)
        assert await store.scan(Filter(), 5) == [record("kept")]


async def test_a_purge_behind_a_backup_says_what_is_left(url, monkeypatch):
    monkeypatch.setattr(erasing, "WAIT_SECONDS", 0.02)
    async with opened(url) as store:
        await store.write([record("a")])
        backup = await asyncpg.connect(url)
        await backup.execute("BEGIN; SELECT FROM hanzo_recall.recall_records")
        with notices.gathering() as said:
            await store.erase(["a"])
        await backup.close()
        assert "VACUUM FULL" in said[0]
        assert await store.read(ids=["a"]) == []


async def test_a_rewrite_that_an_older_transaction_put_off_is_done_by_a_later_write(server, url, monkeypatch):
    monkeypatch.setattr(erasing, "WAIT_SECONDS", 0.2)
    async with opened(url) as store:
        await store.write([record("a", "quillwort")])
        reader = await asyncpg.connect(url)
        await reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with notices.gathering() as said:
            await store.erase(["a"])
        assert "stays" in said[0]
    async with opened(url) as store:
        await store.write([record("b")])
    assert await on_disk(server, url)
    await reader.close()
    files = "SELECT pg_relation_filenode('hanzo_recall.recall_records')"
    async with opened(url) as store:
        monkeypatch.setattr(erasing, "CHECK_SECONDS", 0)
        await store.write([record("c")])
        assert not await on_disk(server, url)
        rewritten = await sql(url, files)
        await store.write([record("d")])
        assert await sql(url, files) == rewritten


async def test_rewrites_reuse_their_space(url):
    dice, sizes = Dice(0), []
    measure = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    async with opened(url) as store:
        for revision in range(1, 21):
            await store.write([dice.record(f"r{n}", revision) for n in range(300)])
            # In place of the server's autovacuum, which comes once a minute.
            sizes.append(await sql(url, "VACUUM hanzo_recall.recall_records, hanzo_recall.recall_postings", measure))
    assert sizes[-1] < 4 * sizes[0]


async def test_refuses_a_newer_store_untouched(url):
    async with opened(url) as store:
        await store.write([record("a")])
    await sql(url, f"UPDATE hanzo_recall.recall_header SET format = {FORMAT + 1}")
    with pytest.raises(BackendError, match="newer hanzo-recall"):
        await store.initialize()
    with pytest.raises(BackendError, match="closed"):
        await store.write([record("b")])
    assert await sql(url, "SELECT count(*) FROM hanzo_recall.recall_records") == 1


async def test_a_server_of_format_1_heeds_its_own_fence_alone(url):
    old_erase = "SELECT hanzo_recall.recall_erase(gen_random_uuid(), false, '{}')"
    async with opened(url) as store:
        assert await store.swap_state(FENCE, None, "on")
        assert await sql(url, old_erase) == []
        assert await store.swap_state(FORMAT_1_FENCE, None, "on")
    with pytest.raises(asyncpg.PostgresError, match="HRFEN"):
        await sql(url, old_erase)


async def test_shares_a_schema_with_other_tables(url):
    await sql(url, "CREATE TABLE public.memories AS SELECT 'theirs' AS text")
    async with opened(url, schema="public") as store:
        await store.write([record("a")])
        await store.erase(["a"])
    assert await sql(url, "SELECT text FROM public.memories") == "theirs"


async def test_explains_a_database_that_it_cannot_use(server, url):
    await sql(server.url, "CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    base = url.rpartition("/")[0]
    for address, advice in (
        (f"{base}/latin", "ENCODING 'UTF8'"),
        (f"{base}/absent", "no such database"),
        (f"{base}/postgres", "grant it CREATE"),
        (url.replace("//", "//nobody"), "refused the login"),
        (f"{url}?sslmode=hunter2", "option that is not valid"),
        ("postgresql://user:hunter2/db", "cannot be read"),
    ):
        with pytest.raises(ConfigError, match=advice) as refusal:
            await PostgresBackendPlugin(address).initialize()
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "mysql://user:hunter2@127.0.0.1/db"},
        {"url": "postgresql://user:x/hunter2@127.0.0.1/db"},
        {"url": "postgresql://user:x@hunter2@127.0.0.1/db"},
        {"url": "host=127.0.0.1 password=hunter2"},
        {"url": 5},
        {"schema": 'a"; DROP TABLE b; --'},
        {"pool_size": 0},
        {"timeout": "5"},
        {"rewrite_mb": -1},
    ],
    ids=str,
)
def test_refuses_bad_settings(settings):
    with pytest.raises(ConfigError, match=f"postgres.{next(iter(settings))}") as refusal:
        PostgresBackendPlugin(**{"url": "postgresql://127.0.0.1/db", **settings})
    assert "hunter2" not in str(refusal.value)


def test_its_location_holds_no_secret():
    plugin = PostgresBackendPlugin("postgres://me:hunter2@127.0.0.1:6000/db?password=hunter2")
    assert plugin.location == "postgres://127.0.0.1:6000/db, schema hanzo_recall"
