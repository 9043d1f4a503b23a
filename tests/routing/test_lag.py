"""A mirror's lag is the number of changes that it lacks, however many they are and whatever their kind."""

import pytest

from hanzo_recall.routing import lag
from hanzo_recall.routing.fence import fence_of, swap_fence
from hanzo_recall.routing.mirrors import Mirror
from hanzo_recall.routing.reconcile import BULK


@pytest.mark.parametrize("comparing", [False, True])
async def test_edits_made_while_a_mirror_was_off_are_all_counted(machine, comparing):
    service, ids = machine.service("one"), []
    for start in range(0, BULK + 500, 500):
        saved = await service.remember_many([{"content": f"note {start + at}"} for at in range(500)])
        ids += [each["id"] for each in saved["saved"]]
    await service.enable("two")
    await service.disable("two")
    await service.edit_many(ids, "tag", tags=["changed"])
    one, two = (service._router.handles.get(service.config, name) for name in ("one", "two"))
    await two.open()
    if comparing:
        fence = await fence_of(two)
        assert await swap_fence(two, fence, fence._replace(cursor=None, synced=0))
    assert await Mirror(one, two).health() == {"health": "filling" if comparing else "ok", "lag": len(ids)}


async def test_a_count_that_runs_out_of_time_says_so_and_goes_on(machine, monkeypatch):
    service = machine.service("one")
    await service.remember("copied")
    await service.enable("two")
    await service.disable("two")
    saved = await service.remember_many([{"content": f"note {at}"} for at in range(350)])
    one, two = (service._router.handles.get(service.config, name) for name in ("one", "two"))
    await two.open()
    monkeypatch.setattr(lag, "COUNT_SECONDS", -1)
    monkeypatch.setattr(lag, "RECOUNTED", 0)
    assert (await Mirror(one, two).health())["lag_at_least"]

    counter, start = lag.LagCounter(one), (await fence_of(two)).cursor
    counts = [await counter.count(start) for _ in range(5)]
    assert counts == [(100, True), (200, True), (300, True), (350, True), (350, False)]
    copied = await one.changes(start, 120)
    assert await counter.count(copied.cursor) == (230, False)
    # One that was copied waits again, and one that was waiting is still one.
    await service.edit_many([copied.records[0].id, saved["saved"][200]["id"]], "tag", tags=["changed"])
    assert (await counter.count(copied.cursor))[0] == 231
