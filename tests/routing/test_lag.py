"""A mirror's lag is the number of changes that it lacks, however many they are and whatever their kind."""

import pytest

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
