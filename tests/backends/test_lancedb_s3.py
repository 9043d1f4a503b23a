"""The conformance suite on S3, and what only S3 can do to us: races with no lock, outages and refusals."""

import asyncio
import traceback
from functools import partial
from uuid import uuid4

import pytest

pytest.importorskip("lancedb", reason="the lancedb extra is not installed; `uv sync --all-extras` adds it")

from pyarrow import fs

from hanzo_recall.backends.lancedb import storage
from hanzo_recall.backends.lancedb_plugin import LanceDBBackendPlugin
from hanzo_recall.errors import BackendError, Fenced, Unavailable
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import FENCE
from hanzo_recall.testing import BackendConformance
from hanzo_recall.testing.samples import record
from hanzo_recall.testing.suite import started
from tests.servers.process import free_port
from tests.servers.s3 import ACCESS_KEY, SECRET_KEY, s3_server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


def overtake(monkeypatch, slow, quick):
    """Let `quick()` run between the next decision of the backend `slow` and its commit."""
    commit = slow._log._commit

    async def late(rows):
        monkeypatch.setattr(slow._log, "_commit", commit)
        await quick()
        return await commit(rows)

    monkeypatch.setattr(slow._log, "_commit", late)


def assert_no_secret(error):
    shown = "".join(traceback.format_exception(error))
    assert not any(secret in shown for secret in (ACCESS_KEY, SECRET_KEY, "mistyped"))


class TestS3(BackendConformance):
    fencing_tokens = True
    examples = 2
    steps = 15
    rounds = 4
    large_batch = 1_200

    @pytest.fixture
    def make_backend(self, s3):
        return partial(LanceDBBackendPlugin, f"{s3.url}/{uuid4()}", s3.options)

    async def test_a_slow_creator_does_not_overwrite_the_table(self, make_backend):
        async def start_and_write(number):
            await asyncio.sleep(number * 0.003)
            async with started(make_backend) as store:
                await store.write([record(f"r{number}")])

        await asyncio.gather(*map(start_and_write, range(5)))
        async with started(make_backend) as store:
            assert len(await store.scan(Filter(), 10)) == 5
            versions = await store._log.table.list_versions()
        assert [int(each["metadata"]["total_rows"]) for each in versions].count(0) == 1

    async def test_an_overtaken_commit_is_decided_again(self, store, other, monkeypatch):
        overtake(monkeypatch, store, lambda: other.write([record("same", "quick")]))
        assert await store.write([record("same", "slow"), record("own", "slow")]) == {"same"}
        for backend in store, other:
            assert (await backend.changes(None, 10)).records == [record("same", "quick"), record("own", "slow")]
            assert list((await backend.match(["slow"], Filter(), 5)).counts) == [1]

    async def test_a_commit_overtaken_by_the_fence_never_counts(self, store, other, monkeypatch):
        overtake(monkeypatch, store, lambda: other.swap_state(FENCE, None, "elsewhere"))
        with pytest.raises(Fenced):
            await store.write([record("late")])
        assert await other.scan(Filter(), 10) == []

    async def test_erasing_leaves_the_text_in_no_object(self, s3, store, other, monkeypatch):
        def holders():
            found = s3.files.get_file_info(fs.FileSelector(store.location.removeprefix("s3://"), recursive=True))
            paths = [each.path for each in found if each.is_file]
            return [path for path in paths if b"quillwort" in s3.files.open_input_stream(path).read()]

        overtake(monkeypatch, store, lambda: other.write([record("kept")]))
        await store.write([record("secret", "quillwort")])
        assert len(holders()) == 2, "the void commit and the one that counts"
        await other.erase(["secret"])
        assert holders() == []
        assert await store.scan(Filter(), 10) == [record("kept")]

    async def test_a_frozen_server_fails_all_calls_at_once_then_serves_again(self, s3, store, monkeypatch):
        await store.write([record("before")])
        s3.freeze()
        try:
            with monkeypatch.context() as patch:
                patch.setattr(storage, "_ANSWER_SECONDS", 0.5)
                # One at a time, these would outlast the test's own time limit.
                calls = [store.write([record("during")]), *(store.scan(Filter(), 5) for _ in range(1000))]
                errors = await asyncio.gather(*calls, return_exceptions=True)
        finally:
            s3.thaw()
        assert all(isinstance(error, Unavailable) and store.location in str(error) for error in errors)
        assert_no_secret(errors[0])
        await store.write([record("after")])
        assert {each.id for each in await store.scan(Filter(), 5)} == {"before", "after"}

    async def test_a_dead_server_is_named(self, s3, monkeypatch):
        monkeypatch.setattr(storage, "_ANSWER_SECONDS", 0.5)
        endpoint = f"http://127.0.0.1:{free_port()}"
        with pytest.raises(Unavailable, match=f"{s3.url} at {endpoint}") as caught:
            await LanceDBBackendPlugin(s3.url, s3.options | {"endpoint": endpoint}).initialize()
        assert_no_secret(caught.value)

    async def test_a_wrong_key_is_no_outage(self, s3, monkeypatch):
        monkeypatch.setattr(storage, "_ANSWER_SECONDS", 60)
        options = s3.options | {"aws_secret_access_key": "mistyped"}
        with pytest.raises(BackendError, match="Check the bucket and the keys") as caught:
            await LanceDBBackendPlugin(s3.url, options).initialize()
        assert not isinstance(caught.value, Unavailable)
        assert_no_secret(caught.value)
