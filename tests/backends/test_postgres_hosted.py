"""PostgreSQL as hosted services offer it: over TLS, behind PgBouncer, and with their options in the address."""

import asyncio
import shutil
from functools import partial
from uuid import uuid4

import pytest

pytest.importorskip("asyncpg", reason="needs the postgres extra: uv sync --extra postgres")

import asyncpg

from hanzo_recall import notices
from hanzo_recall.backends.postgres import erasing, vectors
from hanzo_recall.backends.postgres_plugin import PostgresBackendPlugin
from hanzo_recall.errors import ConfigError, Unavailable
from hanzo_recall.model.record import Filter
from hanzo_recall.testing import BackendConformance
from hanzo_recall.testing.samples import Dice, record
from hanzo_recall.testing.suite import started
from tests.servers.postgres import pgbouncer, postgres_server

ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def server():
    with postgres_server(tls=True) as running:
        yield running


@pytest.fixture(scope="module")
def pooler(server):
    with pgbouncer(server.url, "transaction") as running:
        yield running


@pytest.fixture
def schema():
    return f"t{uuid4().hex}"


def opened(url, **settings):
    return started(partial(PostgresBackendPlugin, url, **settings))


def named(server, options):
    """Its address under the name that its certificate has."""
    return f"{server.url.replace('127.0.0.1', 'localhost')}?{options.format(root=server.folder / 'server.crt')}"


async def rows(url, statement):
    connection = await asyncpg.connect(url, statement_cache_size=0)
    try:
        return [tuple(row) for row in await connection.fetch(statement)]
    finally:
        await connection.close()


async def refusal(url, advice):
    with pytest.raises(ConfigError, match=advice) as caught:
        await PostgresBackendPlugin(url).initialize()
    assert "hunter2" not in str(caught.value)


class TestThroughATransactionPoolerOverTLS(BackendConformance):
    fencing_tokens = True
    examples = 2

    @pytest.fixture
    def make_backend(self, pooler, schema):
        return partial(PostgresBackendPlugin, named(pooler, "sslmode=verify-full&sslrootcert={root}"), schema)


@pytest.mark.parametrize(
    ("mode", "options"), [("transaction", ""), ("transaction", "?pgbouncer=true"), ("session", "")]
)
async def test_a_purge_through_a_pooler_clears_the_files_and_leaves_its_sessions_clean(server, schema, mode, options):
    async def on_disk():
        await rows(server.url, "CHECKPOINT")
        return any(word.encode() in file.read_bytes() for file in (server.folder / "data/base").glob("*/*"))

    word = uuid4().hex
    left = """SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
        AND name NOT IN ('application_name', 'client_encoding') UNION ALL SELECT name FROM pg_prepared_statements"""
    with pgbouncer(server.url, mode, sessions=1) as pooler:
        async with opened(pooler.url + options, schema=schema, pool_size=1) as store:
            await store.write([record("a", word, f"tag:{word}"), record("kept")])
            assert await store._server.rows("SHOW enable_seqscan") == [("off",)]
            assert await on_disk()
            await store.erase(["a"])
            assert not await on_disk()
            assert await store.scan(Filter(), 5) == [record("kept")]
        assert await rows(pooler.url, left) == []


async def test_a_purge_through_a_pooler_does_not_wait_for_a_backup(server, pooler, schema, monkeypatch):
    monkeypatch.setattr(erasing, "WAIT_SECONDS", 0.05)
    async with opened(pooler.url, schema=schema, pool_size=1, timeout=600) as store:
        await store.write([record("a")])
        backup = await asyncpg.connect(server.url)
        await backup.execute(f"BEGIN; SELECT FROM {schema}.recall_records")
        with notices.gathering() as said:
            await store.erase(["a"])
        await backup.close()
        assert "VACUUM FULL" in said[0]
        assert await store.read(ids=["a"]) == []


async def test_the_vector_index_is_built_through_a_pooler(server, pooler, schema, monkeypatch):
    pytest.importorskip("simsimd", reason="needs the memory extra: uv sync --extra memory")
    monkeypatch.setattr(vectors, "INDEXED", 10)
    dice = Dice(0)
    records = [record(f"r{n}", vectors=dice.vectors("m", dims=64)) for n in range(300)]
    async with opened(pooler.url, schema=schema) as store:
        await store.write(records)
        await store.nearest(records[7].vectors, Filter(), 1)
        await store._vectors.builds.wait()
        monkeypatch.setattr(store._vectors, "_by_scan", None)
        assert [hit.id for hit in await store.nearest(records[7].vectors, Filter(), 1)] == ["r7"]
    async with asyncio.timeout(60):
        while await rows(server.url, "SELECT FROM pg_locks WHERE locktype = 'advisory'"):
            await asyncio.sleep(0.02)


async def test_a_poolers_refusals_name_their_cause(pooler):
    await refusal(pooler.url.replace("hunter2", "hunter22"), "refused the login")
    await refusal(pooler.url + "2", "no such database")
    await refusal(pooler.url + "?search_path=a", "search_path.*Remove it")


@pytest.mark.parametrize(
    "options",
    [
        "sslmode=require&channel_binding=require",
        "channel_binding=require&connect_timeout=15",
        "sslmode=verify-full&sslrootcert=system",
        "sslrootcert=system&sslnegotiation=direct",
        "sslmode=verify-full",
        "sslmode=verify-ca",
        "sslaccept=strict",
    ],
)
async def test_an_address_that_asks_for_a_check_gets_one(server, monkeypatch, options):
    await refusal(named(server, options), "not trusted.*sslrootcert=FILE")
    monkeypatch.setenv("SSL_CERT_FILE", str(server.folder / "server.crt"))
    await refusal(f"{server.url}?{options}", "not trusted.*mismatch")
    async with opened(named(server, options)) as store:
        assert await store._server.rows(ENCRYPTED) == [(True,)]


async def test_a_root_that_the_user_gives_is_the_only_one_trusted(server, pooler, home, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.folder / "server.crt"))
    await refusal(named(server, f"channel_binding=require&sslrootcert={pooler.folder}/server.crt"), "not trusted")
    (home / ".postgresql").mkdir()
    shutil.copy(pooler.folder / "server.crt", home / ".postgresql/root.crt")
    await refusal(named(server, "sslmode=verify-full"), "not trusted")
    async with opened(named(pooler, "channel_binding=require")) as store:
        assert await store.state("none") == {}


@pytest.mark.parametrize("variable", ["PGCHANNELBINDING=require", "PGSSLROOTCERT=system", "PGSSLMODE=verify-full"])
async def test_the_environment_can_ask_for_the_check(server, monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    await refusal(named(server, ""), "not trusted")


@pytest.mark.parametrize(
    "options",
    [
        "sslmode=require&supa=base-pooler.x&workaround=supabase-pooler.vercel",
        "sslmode=require&pgbouncer=true&connection_limit=1&pool_timeout=0&schema=public&connect_timeout=0",
        "sslmode=require&uselibpqcompat=true&channel_binding=prefer&gssencmode=disable&keepalives_idle=30",
        "sslmode=verify-full&sslrootcert={root}&target_session_attrs=read-write",
        "sslmode=no-verify",
        "ssl=true",
    ],
)
async def test_options_for_other_drivers_work(server, options):
    url = named(server, options + "&options=-c%20work_mem%3D7MB").replace("postgresql:", "postgresql+psycopg:")
    async with opened(url) as store:
        assert await store._server.rows(ENCRYPTED) == [(True,)]
        assert await store._server.rows("SHOW work_mem") == [("7MB",)]


async def test_a_direct_connection_keeps_its_settings_and_statements(server):
    async with opened(server.url, pool_size=1) as store:
        assert not store._server.pooled
        assert await store._server.run(lambda connection: connection.fetchval("SHOW enable_seqscan")) == "off"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("channel_binding=require&sslmode=disable", "turns TLS off"),
        ("channel_binding=required", "channel_binding"),
        ("gssencmode=require", "gssencmode.*cannot honour"),
        ("require_auth=scram-sha-256", "require_auth.*cannot honour"),
        ("sslmode=verify-full&sslrootcert=absent.pem", "sslrootcert file"),
        (f"sslmode=verify-full&sslrootcert={__file__}", "PEM file"),
        ("connect_timeout=soon", "whole seconds"),
        ("sslmode", "name=value"),
        ("sslmod=require", "sslmod.*Remove it"),
    ],
)
async def test_an_option_that_cannot_be_honoured_is_named(server, options, advice):
    await refusal(named(server, options), advice)


async def test_a_server_without_tls_is_refused_and_connect_timeout_holds():
    with postgres_server() as plain:
        for options in "sslmode=require", "ssl=true", "channel_binding=require", "sslrootcert=system":
            await refusal(f"{plain.url}?{options}", "offers no TLS")
        plain.freeze()
        try:
            with pytest.raises(Unavailable, match="within 1 s"):
                await PostgresBackendPlugin(f"{plain.url}?connect_timeout=1", timeout=600).initialize()
        finally:
            plain.thaw()
