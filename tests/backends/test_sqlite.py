from functools import partial

import pytest

from hanzo_recall.backends.sqlite_plugin import SQLiteBackendPlugin
from hanzo_recall.testing import BackendConformance


class TestSQLite(BackendConformance):
    @pytest.fixture
    def make_backend(self, tmp_path):
        return partial(SQLiteBackendPlugin, path=str(tmp_path / "memory.db"))
