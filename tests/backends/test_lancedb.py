"""The conformance suite on a folder and on S3."""

from functools import partial
from uuid import uuid4

import pytest

pytest.importorskip("lancedb", reason="the lancedb extra is not installed; `uv sync --extra lancedb` adds it")

from hanzo_recall.backends.lancedb_plugin import LanceDBBackendPlugin
from hanzo_recall.testing import BackendConformance
from tests.servers.s3 import s3_server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


class TestFolder(BackendConformance):
    @pytest.fixture
    def make_backend(self, tmp_path):
        return partial(LanceDBBackendPlugin, str(tmp_path / "lancedb"))


class TestS3(BackendConformance):
    @pytest.fixture
    def make_backend(self, s3):
        return partial(LanceDBBackendPlugin, f"{s3.url}/{uuid4()}", s3.options)
