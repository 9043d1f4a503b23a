"""Several tasks and several processes on one store at once."""

import asyncio
import multiprocessing
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from hanzo_recall.errors import Fenced
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import FENCE, RecordBackend
from hanzo_recall.testing.comparing import Follower
from hanzo_recall.testing.samples import record
from hanzo_recall.testing.suite import Factory, Suite, started

Job = Callable[[RecordBackend, int, int], Awaitable[Any]]
Launch = Callable[[Job], "asyncio.Future[list[Any]]"]

_TIMEOUT_SECONDS = 120


class ConcurrencyTests(Suite):
    @pytest.fixture(scope="class")
    @classmethod
    def process_pool(cls) -> Iterator[Executor]:
        with ProcessPoolExecutor(cls.processes, multiprocessing.get_context("spawn")) as pool:
            yield pool

    @pytest.fixture
    def in_processes(self, process_pool: Executor, make_store: Factory, scratch_home: Path) -> Launch:
        """Starts a job in every process at the same moment, and gives their results."""

        def launch(job: Job) -> asyncio.Future[list[Any]]:
            given = (job, make_store, scratch_home, self.processes, self.rounds)
            jobs = [process_pool.submit(_work, *given, number) for number in range(self.processes)]
            return asyncio.gather(*map(asyncio.wrap_future, jobs))

        return launch

    async def test_tasks_share_one_plugin(self, store: RecordBackend) -> None:
        async def task(number: int) -> bool:
            refused = await store.write([record(f"own{number}", f"w{number}"), record("shared", f"by{number}")])
            assert refused <= {"shared"}
            assert [hit.id for hit in (await store.match([f"w{number}"], Filter(), 5)).hits] == [f"own{number}"]
            return not refused

        won = await asyncio.gather(*map(task, range(self.rounds)))
        assert won.count(True) == 1
        assert await store.read(ids=["shared"]) == [record("shared", f"by{won.index(True)}")]

    async def test_processes_start_together_and_claim_ids(self, in_processes: Launch, make_store: Factory) -> None:
        claims = await in_processes(_claim)
        winners = sorted(record(each, f"by{number}") for number, ids in enumerate(claims) for each in ids)
        assert [each.id for each in winners] == sorted(f"r{n}" for n in range(self.rounds))
        async with started(make_store) as store:
            assert sorted(await store.scan(Filter(), 10_000)) == winners
            assert await store.tally(["scope:"], Filter()) == {"scope:a": self.rounds}

    async def test_processes_lose_no_update(self, in_processes: Launch, store: RecordBackend) -> None:
        await store.write([record("counter", "0")])
        await in_processes(_count)
        total = self.processes * self.rounds
        assert await store.read(ids=["counter"]) == [record("counter", str(total), revision=total + 1)]
        assert await store.state() == {"counter": str(total)}
        counts = (await store.match([str(n) for n in range(total + 1)], Filter(), 5)).counts
        assert list(counts) == [0] * total + [1]

    async def test_the_feed_skips_no_concurrent_commit(self, in_processes: Launch, store: RecordBackend) -> None:
        writers, follower = in_processes(_churn), Follower()
        while not writers.done():
            await follower.step(store, 500)
            await asyncio.sleep(0.002)
        kept = {each.id: each for records in await writers for each in records}
        assert await follower.catch_up(store) == kept
        assert {each.id: each for each in await store.scan(Filter(), len(kept) + 1)} == kept
        assert list((await store.match(["tea"], Filter(), 1)).counts) == [len(kept)]

    async def test_no_write_lands_after_the_fence(self, in_processes: Launch, store: RecordBackend) -> None:
        writers = in_processes(_write_until_fenced)
        while not writers.done() and len(await store.tally(["tag:"], Filter())) < self.processes:
            await asyncio.sleep(0.01)
        assert await store.swap_state(FENCE, None, "elsewhere")
        at_the_fence = {each.id for each in await store.scan(Filter(), 100_000)}
        acknowledged = {each for ids in await writers for each in ids}
        assert {each.id for each in await store.scan(Filter(), 100_000)} == at_the_fence == acknowledged


def _work(job: Job, make_store: Factory, barrier_folder: Path, processes: int, rounds: int, number: int) -> Any:
    async def run() -> Any:
        async with asyncio.timeout(_TIMEOUT_SECONDS), started(make_store) as store:
            return await job(store, number, rounds)

    (barrier_folder / f"ready{number}").touch()
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while len(list(barrier_folder.glob("ready*"))) < processes:
        assert time.monotonic() < deadline, "The other processes did not start."
        time.sleep(0.002)
    return asyncio.run(run())


async def _claim(store: RecordBackend, number: int, rounds: int) -> list[str]:
    return [f"r{n}" for n in range(rounds) if not await store.write([record(f"r{n}", f"by{number}")])]


async def _count(store: RecordBackend, number: int, rounds: int) -> None:
    for _ in range(rounds):
        while True:
            [old] = await store.read(ids=["counter"])
            if not await store.write([record("counter", str(int(old.terms) + 1), revision=old.revision + 1)]):
                break
        while True:
            count = (await store.state()).get("counter")
            if await store.swap_state("counter", count, str(int(count or 0) + 1)):
                break


async def _churn(store: RecordBackend, number: int, rounds: int) -> Any:
    """Slow batches among quick writes, so that commits finish in another order than they began."""
    kept = []
    for turn in range(rounds):
        batch = [record(f"r{number}-{turn}-{n}") for n in range(40 if (turn + number) % 4 == 0 else 1)]
        assert await store.write(batch) == set()
        if turn % 10 == 3:
            await store.erase([batch.pop().id])
        elif turn % 5 == 1:
            batch[0] = batch[0]._replace(revision=2, terms="tea edited")
            assert await store.write(batch[:1]) == set()
        kept += batch
    return kept


async def _write_until_fenced(store: RecordBackend, number: int, rounds: int) -> list[str]:
    acknowledged: list[str] = []
    for turn in range(5_000):
        try:
            await store.write([record(f"r{number}-{turn}", labels=f"tag:{number}")])
        except Fenced:
            return acknowledged
        acknowledged.append(f"r{number}-{turn}")
        await asyncio.sleep(0.002)
    raise AssertionError("The fence never stopped this writer.")
