"""The conformance suite must fail on backends that are wrong, and work in a project that has none of our settings."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from hanzo_recall.model.record import Filter, closeness, hit_of
from hanzo_recall.testing import BackendConformance, BasicConformance
from hanzo_recall.testing.reference import ReferenceBackend

EXAMPLE = Path(__file__).parents[2] / "examples" / "hanzo-recall-folder"


class FiltersAfterTheLimit(ReferenceBackend):
    async def scan(self, where, limit, before=None):
        return list(filter(where.passes, await super().scan(Filter(), limit, before)))


class CountsPastTheFilter(ReferenceBackend):
    async def match(self, terms, where, limit, model=None):
        everywhere = await super().match(terms, Filter(), limit)
        return (await super().match(terms, where, limit, model))._replace(counts=everywhere.counts)


class PrefersOldMatches(ReferenceBackend):
    def passing(self, where):
        return super().passing(where)[::-1]


class TakesDistanceForSimilarity(ReferenceBackend):
    async def nearest(self, query, where, limit):
        return sorted(await super().nearest(query, where, 1_000), key=partial(closeness, query))[:limit]


class MixesModels(ReferenceBackend):
    async def at_slots(self, slots, where, model=None):
        return [hit_of(each, each.vectors and each.vectors.model) for each in self.passing(where) if each.slot in slots]


class RoundsSlots(ReferenceBackend):
    async def write(self, records, *, copy=False):
        return await super().write([each._replace(slot=int(float(each.slot))) for each in records], copy=copy)


class IgnoresRevisions(ReferenceBackend):
    async def write(self, records, *, copy=False):
        self._check_fence(copy)
        return await super().write(records, copy=True)


class IgnoresTheFence(ReferenceBackend):
    def _check_fence(self, copy):
        pass


class HidesErasures(ReferenceBackend):
    async def changes(self, cursor, limit):
        return (await super().changes(cursor, limit))._replace(erased=[])


class ShowsTheExpired(ReferenceBackend):
    def passing(self, where):
        return super().passing(where._replace(live_at=where.live_at and where.live_at - 1))


@pytest.mark.parametrize(
    "broken",
    [
        FiltersAfterTheLimit,
        CountsPastTheFilter,
        PrefersOldMatches,
        TakesDistanceForSimilarity,
        MixesModels,
        RoundsSlots,
        IgnoresRevisions,
        IgnoresTheFence,
        HidesErasures,
        ShowsTheExpired,
    ],
)
def test_the_stateful_test_catches(broken):
    backend = broken()
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        BackendConformance().test_agrees_with_the_reference(lambda: backend)


def test_the_stateful_test_passes_a_right_backend():
    backend = ReferenceBackend()
    BackendConformance().test_agrees_with_the_reference(lambda: backend)
    assert backend.log


def test_the_basic_class_refuses_a_backend_that_claims_more():
    with pytest.raises(AssertionError, match="Inherit BackendConformance"):
        BasicConformance().test_claims_nothing_that_goes_untested(ReferenceBackend)


RACY = """
import asyncio
from functools import partial

import pytest
from hanzo_recall_folder.journal import JournalPlugin

from hanzo_recall.testing import BackendConformance


class ChecksBeforeItLocks(JournalPlugin):
    async def write(self, records, *, copy=False):
        stored = {record.id: record.revision for record in await self.read(ids=[each.id for each in records])}
        taken = [record for record in records if record.revision == stored.get(record.id, 0) + 1]
        await asyncio.sleep(0.02)
        await super().write(taken, copy=True)
        return {record.id for record in records if record not in taken}


class TestRacy(BackendConformance):
    processes = 2

    @pytest.fixture
    def make_backend(self, tmp_path):
        return partial(ChecksBeforeItLocks, path=str(tmp_path))
"""


def test_in_another_project_it_catches_a_race_and_leaves_the_home_alone(tmp_path):
    project, home = tmp_path / "project", tmp_path / "their-home"
    shutil.copytree(EXAMPLE, project)
    home.mkdir()
    (project / "tests" / "test_racy.py").write_text(RACY)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-rfp", "--tb=line", "-k", "TestNotes or (TestRacy and lose_no_update)"],
        cwd=project,
        env={**os.environ, "HOME": str(home), "PYTHONPATH": str(project / "src"), "COLUMNS": "200"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "FAILED tests/test_racy.py::TestRacy::test_processes_lose_no_update - assert" in done.stdout, done.stdout
    assert "1 failed, 7 passed" in done.stdout and "skipped" not in done.stdout, done.stdout
    assert not list(home.iterdir())


def test_the_tutorial_shows_the_code_of_the_example():
    source = {line.strip() for file in EXAMPLE.rglob("*.py") for line in file.read_text().splitlines()}
    blocks = re.findall(r"```python\n(.*?)```", (EXAMPLE.parents[1] / "docs" / "plugins.md").read_text(), re.DOTALL)
    assert blocks
    source.add("from hanzo_recall.testing import BasicConformance")
    assert {line.strip() for block in blocks for line in block.splitlines()} <= source
