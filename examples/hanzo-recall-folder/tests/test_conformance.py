from functools import partial

import pytest
from hanzo_recall_folder.journal import JournalPlugin
from hanzo_recall_folder.notes import NotesPlugin

from hanzo_recall.testing import BackendConformance, BasicConformance


class TestNotes(BasicConformance):
    @pytest.fixture
    def make_backend(self, tmp_path):
        return partial(NotesPlugin, path=str(tmp_path))


class TestJournal(BackendConformance):
    large_batch = 500
    fencing_tokens = True

    @pytest.fixture
    def make_backend(self, tmp_path):
        return partial(JournalPlugin, path=str(tmp_path))
