"""The conformance suite on a folder."""

from functools import partial

import pytest

pytest.importorskip("lancedb", reason="the lancedb extra is not installed; `uv sync --all-extras` adds it")

from hanzo_recall.backends.lancedb_plugin import LanceDBBackendPlugin
from hanzo_recall.testing import BackendConformance


class TestFolder(BackendConformance):
    fencing_tokens = True
    examples = 6
    rounds = 10

    @pytest.fixture
    def make_backend(self, tmp_path):
        return partial(LanceDBBackendPlugin, str(tmp_path / "lancedb"))
