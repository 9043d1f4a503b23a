"""Seeded runs of random operations, on two plugins of one store, against the reference."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from hanzo_recall.errors import Fenced
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import FENCE, RecordBackend
from hanzo_recall.testing.comparing import Comparison, Follower
from hanzo_recall.testing.reference import ReferenceBackend
from hanzo_recall.testing.samples import AWKWARD_IDS, Dice
from hanzo_recall.testing.suite import Factory, Suite, started

_IDS = [*AWKWARD_IDS, *(f"r{n}" for n in range(25))]
_SEEDS = st.integers(0, 2**16)


class _Machine(RuleBasedStateMachine):
    """Each step changes the store through one plugin, then questions either and follows its feed."""

    def __init__(self, runner: asyncio.Runner, stores: list[RecordBackend], ordered_ties: bool) -> None:
        super().__init__()
        self._runner, self._reference, self._follower = runner, ReferenceBackend(), Follower()
        self._sides = [Comparison(store, self._reference, ordered_ties=ordered_ties) for store in stores]
        runner.run(_empty(stores[0]))

    @rule(seed=_SEEDS, count=st.sampled_from([12, 1, 3]), copy=st.booleans())
    def write(self, seed: int, count: int, copy: bool) -> None:
        dice = Dice(seed)
        revisions = {each: self._reference.revision(each) + dice.choice([1] * 6 + [0, 2]) for each in _IDS}
        records = [dice.record(each, revisions[each] or 1) for each in dice.sample(_IDS, count)]
        note(f"write({records!s:.2000})")
        self._step(dice, dice.choice(self._sides).write(records, copy=copy))

    @rule(seed=_SEEDS)
    def add(self, seed: int) -> None:
        dice = Dice(seed)
        records = [dice.record(each) for each in dice.sample(_IDS, 6) if each not in self._reference.records]
        self._step(dice, dice.choice(self._sides).write(records))

    @rule(seed=_SEEDS, copy=st.booleans())
    def erase(self, seed: int, copy: bool) -> None:
        dice = Dice(seed)
        self._step(dice, dice.choice(self._sides).erase(dice.sample(_IDS, 4), copy=copy))

    @rule(seed=_SEEDS)
    def write_while_fenced(self, seed: int) -> None:
        dice = Dice(seed)
        fencer, writer = (dice.choice(self._sides).store for _ in range(2))

        async def attempt() -> None:
            assert await fencer.swap_state(FENCE, None, "elsewhere")
            with pytest.raises(Fenced):
                await writer.write([dice.record("r0", self._reference.revision("r0") + 1)])
            assert await fencer.swap_state(FENCE, "elsewhere", None)

        self._step(dice, attempt())

    def _step(self, dice: Dice, change: Coroutine[Any, Any, None]) -> None:
        self._runner.run(change)
        side = dice.choice(self._sides)
        self._runner.run(side.everything(dice))
        if dice.random() < 0.5:
            self._runner.run(self._follower.step(side.store, 3))
        else:
            assert self._runner.run(self._follower.catch_up(side.store, 15)) == self._reference.records


async def _empty(store: RecordBackend) -> None:
    await store.swap_state(FENCE, "elsewhere", None)
    await store.erase([record.id for record in await store.scan(Filter(), len(_IDS))])


class StatefulTests(Suite):
    def test_agrees_with_the_reference(self, make_store: Factory) -> None:
        chosen = settings(
            max_examples=self.examples,
            stateful_step_count=self.steps,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
            # Steps are seeds, which do not shrink, and each try costs a real store's time.
            phases=[Phase.generate],
            report_multiple_bugs=False,
        )
        stack = AsyncExitStack()
        with asyncio.Runner() as runner:
            try:
                stores = [runner.run(stack.enter_async_context(started(make_store))) for _ in range(2)]
                machine = seed(0)(lambda: _Machine(runner, stores, self.ordered_ties))
                run_state_machine_as_test(machine, settings=chosen)  # type: ignore[arg-type]
            finally:
                runner.run(stack.aclose())
