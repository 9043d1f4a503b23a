from functools import partial

import pytest

from hanzo_recall.backends import sqlite_plugin
from hanzo_recall.backends.sqlite import postings
from hanzo_recall.backends.sqlite_plugin import SQLiteBackendPlugin
from hanzo_recall.testing import BackendConformance
from hanzo_recall.testing.stateful import StatefulTests


class TestSQLite(BackendConformance):
    fencing_tokens = True

    @pytest.fixture
    def make_backend(self, tmp_path):
        return partial(SQLiteBackendPlugin, path=str(tmp_path / "memory.db"))


class TestSQLiteFoldingOften(StatefulTests):
    """The stateful test's few records would otherwise never leave the tail, or the first block."""

    @pytest.fixture
    def make_backend(self, tmp_path, monkeypatch):
        monkeypatch.setattr(postings, "_TAIL", 4)
        monkeypatch.setattr(postings, "_BLOCK_BITS", 6)
        monkeypatch.setattr(postings, "_CACHED", 8)
        monkeypatch.setattr(sqlite_plugin, "_FEW_RECORDS", 2)
        return partial(SQLiteBackendPlugin, path=str(tmp_path / "memory.db"))
