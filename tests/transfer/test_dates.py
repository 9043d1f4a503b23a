"""A date with no time of day is the user's own day in every format, and importing it again adds nothing."""

import pytest

from hanzo_recall.transfer.importing import import_path
from tests.transfer.stored import everything, lines, write

FILES = {
    "iso.csv": "content,date\nThe kiln was fired,2026-03-05\n",
    "written.csv": "content,date\nThe kiln was fired,5 March 2026\n",
    "note.md": "---\ndate: 2026-03-05\n---\nThe kiln was fired",
    "lines.jsonl": lines({"content": "The kiln was fired", "created_at": "2026-03-05"}),
}
pytestmark = pytest.mark.parametrize("name", FILES)


async def test_a_filter_for_that_day_finds_it(service, zone, name):
    zone("EST5")
    await import_path(service, write(name, FILES[name]))
    [found] = (await service.recall(since="2026-03-05", until="2026-03-05"))["memories"]
    assert found["created_at"] == "2026-03-05T05:00:00+00:00"
    assert (await import_path(service, name))["unchanged"] == 1


@pytest.mark.parametrize("purged", [False, True])
async def test_one_that_was_stored_in_utc_is_known_again(service, zone, name, purged):
    zone("UTC0")
    await import_path(service, write(name, FILES[name]))
    if purged:
        await service.clear("*", purge=True)
    before = await everything(service)
    zone("EST5")
    assert (await import_path(service, name))["added"] == 0
    assert await everything(service) == before
