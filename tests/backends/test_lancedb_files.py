"""What the LanceDB backend does in its folder: indexes, compaction, erasure, flushing and its neighbours' tables."""

import asyncio
import random
import stat
import subprocess
import sys
from functools import partial

import pytest

pytest.importorskip("lancedb", reason="the lancedb extra is not installed; `uv sync --all-extras` adds it")

import lancedb
import pyarrow as pa

from hanzo_recall.backends.lancedb import keywords, scheduling, vectors
from hanzo_recall.backends.lancedb.log import TABLE
from hanzo_recall.backends.lancedb.rows import FORMAT_KEY, SCHEMA
from hanzo_recall.backends.lancedb_plugin import LanceDBBackendPlugin
from hanzo_recall.errors import BackendError, ConfigError
from hanzo_recall.model.record import Filter
from hanzo_recall.testing.comparing import Comparison
from hanzo_recall.testing.reference import ReferenceBackend
from hanzo_recall.testing.samples import AWKWARD_TERMS, Dice, record
from hanzo_recall.testing.suite import started
from tests.servers.process import program

pytestmark = pytest.mark.anyio


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my lance #1 100% é"


@pytest.fixture
def make(folder):
    return partial(LanceDBBackendPlugin, str(folder))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def size(folder):
    return sum(map(len, files(folder).values()))


async def connect(folder):
    return await lancedb.connect_async(folder)


async def indexes(folder, name):
    return [each.index_type for each in await (await (await connect(folder)).open_table(name)).list_indices()]


async def test_a_name_with_spaces_and_accents_makes_one_folder(folder, make):
    before = set(folder.parent.iterdir())
    async with started(make) as store:
        await store.write([record("r1", "tea")], copy=True)
    assert set(folder.parent.iterdir()) == before | {folder}


async def test_the_default_folder_is_private(home):
    async with started(LanceDBBackendPlugin) as store:
        assert store.location == str(home / ".hanzo" / "lancedb")
    assert stat.S_IMODE((home / ".hanzo" / "lancedb").stat().st_mode) == 0o700


async def test_leaves_hanzos_tables_alone_and_keeps_ours_private(folder, make):
    await (await connect(folder)).create_table("memories_default", [{"memory_id": "1", "content": "theirs"}])
    theirs = files(folder)
    async with started(make) as store:
        await store.write([record(name, vectors=Dice(0).vectors("model-a")) for name in "ab"])
        await store.erase(["a"])
    assert theirs.items() <= files(folder).items()
    assert [stat.S_IMODE(path.stat().st_mode) for path in folder.glob("recall_*.lance")] == [0o700, 0o700]


async def test_refuses_a_newer_format_untouched(folder, make):
    await (await connect(folder)).create_table(TABLE, schema=SCHEMA.with_metadata({FORMAT_KEY: "99"}))
    before = files(folder)
    with pytest.raises(BackendError, match=r"format 99.*Upgrade hanzo-recall"):
        await make().initialize()
    assert files(folder) == before


@pytest.mark.parametrize("path", ["db://cloud", "s3://", "s3://key:hunter2@bucket/a", "s3://bucket/a?key=hunter2"])
def test_refuses_other_addresses_without_repeating_them(path):
    with pytest.raises(ConfigError, match="folder or s3://") as caught:
        LanceDBBackendPlugin(path)
    assert "hunter2" not in str(caught.value)


async def test_a_file_in_the_way_is_named(folder, make):
    folder.write_text("not a folder")
    with pytest.raises(BackendError, match="folder is writable"):
        await make().initialize()


async def test_lost_files_are_an_error_and_not_an_empty_answer(folder, make):
    async with started(make) as store:
        await store.write([record("a")])
    for path in folder.glob("*.lance/data/*"):
        path.unlink()
    async with started(make) as store:
        with pytest.raises(BackendError, match="The LanceDB store"):
            await store.match(["tea"], Filter(), 5)


def test_a_write_is_flushed_before_it_is_acknowledged(folder, tmp_path):
    script = """
import asyncio, os, sys
from hanzo_recall.backends.lancedb_plugin import LanceDBBackendPlugin

async def main(store):
    await store.initialize()
    await store.shutdown()
    await store.initialize()
    os.mkdir("begun")
    await store.store_memory("tea", {})
    os.mkdir("acknowledged")

asyncio.run(main(LanceDBBackendPlugin(sys.argv[1])))
"""
    trace = [program("strace"), "-f", "--seccomp-bpf", "-y", "-o", tmp_path / "trace", "-e", "fsync,connect,/mkdir"]
    subprocess.run([*trace, sys.executable, "-c", script, folder], check=True)
    calls = (tmp_path / "trace").read_text()
    flushed = [line for line in calls.split('"begun"')[1].split('"acknowledged"')[0].splitlines() if "fsync(" in line]
    for part in ("/data/", "/data>", ".manifest", "/_versions>"):
        assert any(part in line for line in flushed), part
    assert "AF_INET" not in calls


@pytest.mark.parametrize("rows_per_lookup", [0, 10**9], ids=["by the index", "by a scan"])
async def test_indexed_and_newer_rows_agree_with_the_reference(folder, make, monkeypatch, rows_per_lookup):
    monkeypatch.setattr(keywords, "_LOOKUPS", 0)
    monkeypatch.setattr(keywords, "_ROWS_PER_LOOKUP", rows_per_lookup)
    dice, model = Dice(1), ReferenceBackend()
    for ids in range(1000), range(500, 1500), range(1480, 1520):
        async with started(make) as store:
            both = Comparison(store, model, ordered_ties=True)
            await both.write([dice.record(f"r{n}") for n in ids], copy=True)
            await both.match([*AWKWARD_TERMS, '"tea"', '"'], Filter(), 30)
            await both.match(dice.terms(), Filter(), 0)
            for _ in range(4):
                await both.everything(dice)
    assert await indexes(folder, TABLE) == ["FTS"]


async def test_the_vector_index_serves_any_filter(folder, make):
    dice, model = Dice(2), ReferenceBackend()
    labels = ["tag:rare"] + 30 * ["tag:some"] + 69 * ["tag:most"]
    records = [record(f"r{n}", "tea", dice.choice(labels), vectors=dice.vectors("m", 2, 24)) for n in range(1500)]
    for batch in records[:1490], records[1490:]:
        async with started(make) as store:
            both = Comparison(store, model, ordered_ties=True)
            await both.write(batch)
            for where in Filter(), *(Filter().having(label) for label in sorted(set(labels))):
                await both.nearest(dice.vectors("m", 1, 24), where, 5)
    assert await indexes(folder, vectors.table_name("m", 24)) == ["IvfSq"]


async def test_vectors_of_a_model_that_is_gone_go_too(folder, make):
    for model in "model-a", "model-c":
        async with started(make) as store:
            await store.write([record(f"r{n}", vectors=Dice(n).vectors(model)) for n in range(1000)], copy=True)
    assert [path.stem for path in folder.glob(vectors.PREFIX + "*")] == [vectors.table_name("model-c", 16)]


async def test_short_commands_keep_the_files_few(folder, make, monkeypatch):
    monkeypatch.setattr(scheduling, "_COMMITS", 6)
    for n in range(20):
        async with started(make) as store:
            await store.write([record(f"r{n}")])
    assert len(files(folder)) < 40, "each write makes three"


async def test_disk_returns_to_the_size_of_the_data_when_idle(folder, make, monkeypatch):
    monkeypatch.setattr(scheduling, "_GRACE_SECONDS", 0.3)
    rng, sizes = random.Random(3), []
    async with started(make) as store:
        for revisions in [1], range(2, 22):
            for revision in revisions:
                notes = [record(f"r{n}", rng.randbytes(20).hex(), revision=revision) for n in range(1000)]
                assert await store.write(notes) == set()
            await store._compactor._runner.wait()
            sizes.append(size(folder))
        assert sorted(await store.scan(Filter(), 2000)) == sorted(notes)
    assert sizes[1] < 1.5 * sizes[0]


async def test_erasing_leaves_no_trace_in_rows_versions_indexes_or_leftovers(folder, make):
    dice = Dice(4)
    secret = record("secret", "quillwort", "tag:quillwort", vectors=dice.vectors("m", 1, 32))
    [part], _ = vectors.parts_of(pa.table({"vectors": [secret.vectors.data]}), 32)
    traces = [b"quillwort", secret.vectors.data, part.astype("float16").tobytes()]

    def holders():
        return {
            path.relative_to(folder).parts[:2] for path, data in files(folder).items() if any(map(data.count, traces))
        }

    async with started(make) as store:
        await store.write([secret, *(record(f"r{n}", vectors=dice.vectors("m", 1, 32)) for n in range(1100))])
    async with started(make) as store:
        await store.write([secret._replace(revision=2)])
        log, copy = f"{TABLE}.lance", vectors.table_name("m", 32) + ".lance"
        assert holders() == {(log, "data"), (copy, "data")}
        for leftover in ".tmpKilled", "0101killed.lance":
            (folder / log / "data" / leftover).write_text("quillwort")
        old_indexes = set(folder.glob("*/_indices/*/*"))
        await store.erase(["secret"])
        assert holders() == set()
        assert {path.parts[-4] for path in old_indexes} == {log, copy}
        assert not any(path.exists() for path in old_indexes)
        assert (await store.match(["tea"], Filter(), 1)).counts == [1100]
    # Lance may compress text past the reach of a search for bytes, so ask it too.
    table = await (await connect(folder)).open_table(TABLE)
    for version in await table.list_versions():
        await table.checkout(version["version"])
        assert "quillwort" not in repr((await table.to_arrow()).to_pylist())


async def test_an_interrupted_erasure_is_finished_by_the_next_writer(folder, make, monkeypatch):
    async with started(make) as store:
        await store.write([record("secret", "quillwort")])
        monkeypatch.setattr(store._compactor, "clear_erased", partial(asyncio.sleep, 0))
        await store.erase(["secret"])
    assert any(b"quillwort" in data for data in files(folder).values())
    async with started(make) as store:
        await store.write([record("next")])
    assert not any(b"quillwort" in data for data in files(folder).values())


async def test_a_reader_survives_the_removal_of_its_version(make, monkeypatch):
    async with started(make) as reader, started(make) as eraser:
        await eraser.write([record("kept"), record("gone")])
        take = reader._log.take

        async def late(*arguments):
            monkeypatch.setattr(reader._log, "take", take)
            await eraser.erase(["gone"])
            return await take(*arguments)

        monkeypatch.setattr(reader._log, "take", late)
        assert await reader.read(ids=["kept", "gone"]) == [record("kept")]
