import asyncio

import pytest

from hanzo_recall.background import runner
from hanzo_recall.background.lease import Busy, Lease, file_lock
from hanzo_recall.errors import Unavailable


async def test_a_job_is_repeated_through_failures_and_beside_one_that_hangs(monkeypatch):
    monkeypatch.setattr(runner, "RETRY_SECONDS", 0)
    jobs, rounds, done = runner.Runner(), [], asyncio.Event()

    async def job():
        rounds.append(len(rounds))
        if len(rounds) == 2:
            raise Unavailable("down")
        return 0 if len(rounds) < 4 else done.set()

    jobs.start("hangs", asyncio.Event().wait)
    jobs.start("counts", job)
    jobs.start("counts", job)
    await done.wait()
    assert (rounds, jobs.is_running("counts"), jobs.is_running("hangs")) == ([0, 1, 2, 3], False, True)
    await jobs.stop()
    assert not jobs.is_running("hangs")


async def test_a_lease_has_one_holder_until_it_is_released_or_ends(service, clock):
    store = await service.store()
    one, two = Lease(store, "job", 10), Lease(store, "job", 10)
    assert await one.acquire(step=1)
    assert not await two.acquire() and two.fields["step"] == 1
    assert not await two.release()
    assert await one.release() and await store.state("job") == {}
    assert await two.acquire()
    clock(11)
    assert await one.acquire()
    assert not await two.renew() and not await two.acquire()


async def test_a_file_lock_has_one_holder(tmp_path):
    async with file_lock(tmp_path / "new" / "job.lock", "working", wait=0):
        with pytest.raises(Busy, match="Another process is working"):
            async with file_lock(tmp_path / "new" / "job.lock", "working", wait=0.01):
                pass
    async with file_lock(tmp_path / "new" / "job.lock", "working", wait=0):
        pass
