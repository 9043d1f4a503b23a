import asyncio
import json
import random
from contextlib import suppress
from itertools import count

import pytest

from hanzo_recall.errors import BackendError, InvalidInput, RecallError, Unavailable, UnknownBackend
from tests.harness import contents
from tests.routing import traffic as real
from tests.routing.stores import Faulty, caught_up, eventually, roles, save, told
from tests.routing.traffic import configure
from tests.servers.postgres import postgres_server

CHANGES = ("write", "erase", "swap_state")


async def test_there_and_back_keeps_every_field(machine):
    service = machine.service("one")
    [old, gone, purged] = await save(service, "old", "gone", "purged", thread="t", tags=["a"], metadata={"n": [1.5]})
    [new] = await save(service, "new", supersedes=[old], pinned=True, expires_at="2099-01-01")
    await service.update(new, content="newer", links=[{"id": gone, "type": "about"}])
    await service.forget([gone])
    await (await service.store()).swap_state("shared/token/a", None, "revoked later")
    await service.use("two")
    assert service.config.enabled_backends == ["two"]
    assert await machine.equal("one", "two")
    await service.forget([purged], purge=True)
    assert await (await service.store()).swap_state("shared/token/a", "revoked later", None)
    await save(service, "only in two")
    await service.use("three")
    await service.use("one")
    assert await machine.texts("one") == ["gone", "newer", "old", "only in two"]
    assert await machine.equal("one", "two")
    assert await (await service.store()).state("shared/") == {}


async def test_a_mirror_trades_places_with_the_primary(machine):
    service = machine.service("one", "two", "three")
    await save(service, "before")
    await service.use("three")
    assert service.config.enabled_backends == ["three", "two", "one"]
    assert [plugin.name for plugin in service.registry.get_active_plugins()] == ["three", "two", "one"]
    await save(service, "after")
    for name in "one", "two":
        await caught_up(service, name)
        assert await machine.texts(name) == ["after", "before"]


async def test_a_process_with_the_old_config_is_sent_on_however_many_moves_it_missed(machine):
    late, mover = machine.service("one"), machine.service("one")
    await save(late, "first")
    await mover.use("two")
    await mover.use("three")
    await save(late, "second")
    assert await machine.texts("three") == ["first", "second"]
    assert await machine.texts("one") == ["first"]
    assert len(contents(await machine.service("one").recall())) == 2


async def test_a_retired_store_whose_heir_is_down_says_so_and_can_be_forced(machine):
    mover = machine.service("one")
    await save(mover, "first")
    await mover.use("two")
    machine.down.add("two")
    late = machine.service("one")
    assert "holds only an old copy" in told(await late.recall())
    with pytest.raises(BackendError, match="use one --force"):
        await late.remember("refused")
    await late.use("one", force=True)
    await save(late, "second")
    assert await machine.texts("one") == ["first", "second"]


async def test_a_crash_at_every_step_leaves_one_primary_and_can_be_run_again(machine, tmp_path):
    for step in count(1):
        machine.folder = tmp_path / f"step-{step}"
        configure(enabled_backends=["postgres"], backend_configs={"sqlite": {"path": str(machine.file("sqlite"))}})
        writer, saved, changes = machine.service(), [], 0

        async def crash(name, method, values, step=step):
            nonlocal changes
            changes += method in CHANGES
            if changes >= step:
                raise Unavailable("crashed")

        mover = machine.service(hook=crash)
        mover.registry.register_plugin(Faulty("sqlite", machine.file("sqlite"), crash))
        saved += await save(writer, "before")
        with suppress(RecallError):
            await mover.use("sqlite")
        await mover.shutdown()
        saved += await save(writer, "after") + await save(machine.service(), "from a new process")
        assert len(contents(await writer.recall())) == 3, step
        await machine.service().use("sqlite")
        saved += await save(writer, "at the end")
        assert {record.id for record in await machine.records("sqlite")} == set(saved), step
        assert machine.service().config.enabled_backends == ["sqlite"]
        await machine.shutdown()
        if changes < step:
            break
    assert step > 10


async def test_writers_and_tokens_come_through_a_switch_at_any_moment(machine):
    writer, saved = machine.service("one"), []

    async def write_meanwhile(name, method, values):
        async def both(at):
            await save(writer, f"note {at}")
            assert await (await writer.store()).swap_state(f"shared/{at}", None, "x")

        if name == "one":
            saved.append(asyncio.create_task(both(len(saved))))
            await asyncio.wait(saved[-1:], timeout=0.02)

    await machine.service("one", hook=write_meanwhile).use("two")
    await asyncio.gather(*saved)
    assert len(await machine.texts("two")) == len(saved) > len(await machine.texts("one"))
    assert len(await machine.direct("two", lambda two: two.state("shared/"))) == len(saved)


async def test_a_target_that_garbles_a_record_is_not_promoted(machine):
    async def garble(name, method, values):
        if (name, method) == ("two", "read") and (records := await machine.records("two")):
            await machine.direct("two", lambda two: two.write([records[0]._replace(slot=1)], copy=True))

    service = machine.service("one", hook=garble)
    await save(service, "precious")
    with pytest.raises(BackendError, match="did not give back"):
        await service.use("two")
    await save(service, "still here")
    assert (service.config.enabled_backends, len(await machine.texts("one"))) == (["one"], 2)


async def test_of_two_rival_switches_one_wins(machine):
    await save(machine.service("one"), "note")
    rivals = [machine.service("one").use(name) for name in ("two", "three")]
    assert sum(isinstance(each, dict) for each in await asyncio.gather(*rivals, return_exceptions=True)) == 1
    await save(machine.service("one"), "later")
    assert sorted([len(await machine.texts(name)) for name in ("two", "three")]) == [1, 2]


async def test_an_empty_primary_may_join_a_store_that_has_memories(machine):
    await save(machine.service("two"), "already there")
    late, service = machine.service("one"), machine.service("one")
    await late.initialize()
    await service.use("two")
    await save(late, "sent on")
    assert await machine.texts("two") == ["already there", "sent on"]


async def test_bad_requests_change_nothing(machine):
    service = machine.service("one", "team", team={"scopes": ["team/*"]})
    with pytest.raises(UnknownBackend, match="sqlite"):
        await service.use("sqllite")
    with pytest.raises(InvalidInput, match="only some scopes"):
        await service.use("team")
    with pytest.raises(InvalidInput, match="is the primary"):
        await service.disable("one")
    machine.down.add("one")
    with pytest.raises(Unavailable, match="use two --force"):
        await service.use("two")
    assert service.config.enabled_backends == ["one", "team"]


async def test_memories_that_a_hand_edit_left_behind_are_named_and_brought(machine):
    service = machine.service()
    await save(service, "left behind")
    configure(enabled_backends=["postgres"])

    async def noticed():
        return "hanzo-recall use postgres" in told(await service.recall())

    await eventually(noticed)
    await save(service, "saved since")
    assert "holds 1 memory that postgres lacks" in told(await machine.service().status())
    assert "brought over: 1" in (await machine.service().use("postgres"))["message"]
    assert await machine.texts("postgres") == ["left behind", "saved since"]
    await service.backends()
    assert told(await service.recall()) == told(await machine.service().recall()) == ""
    await service.use("sqlite")
    assert (await service.status())["memories"] == 2


async def test_a_hand_edit_back_after_use_takes_effect_and_says_what_is_missing(machine):
    service = machine.service()
    await save(service, "in both")
    await service.use("postgres")
    await save(service, "only in postgres")
    await service.shutdown()
    configure(enabled_backends=["sqlite"])
    back = machine.service()
    assert "hanzo-recall use sqlite" in told(await back.remember("only in sqlite"))
    assert (await roles(back))["sqlite"]["count"] == 2
    await back.disable("postgres")
    assert told(await machine.service().recall()) == ""


async def test_the_order_can_be_swapped_by_hand(machine):
    configure(enabled_backends=["sqlite", "postgres"])
    async with machine.service() as service:
        await save(service, "before")
    configure(enabled_backends=["postgres", "sqlite"])
    service = machine.service()
    assert told(await service.remember("after")) == ""
    await caught_up(service, "sqlite")
    assert (await roles(service))["sqlite"]["count"] == 2


async def test_two_servers_write_through_a_tour_of_all_backends(redis):
    for package in "lancedb", "asyncpg":
        pytest.importorskip(package, reason="install the lancedb and postgres extras")
    with postgres_server() as postgres:
        file = configure(backend_configs={"redis": {"url": redis.url}, "postgres": {"url": postgres.url}})
        async with real.traffic() as flow:
            for name in "redis", "lancedb", "postgres", "sqlite":
                await real.use(name)
                assert json.loads(file.read_text())["enabled_backends"] == [name]
        assert flow.errors == []
        flow.check()


async def test_two_servers_write_while_the_switch_and_then_its_target_are_killed(redis):
    configure(backend_configs={"redis": {"url": redis.url}})
    rng = random.Random(1)
    async with real.traffic() as flow:
        for name in "redis", "sqlite":
            assert await asyncio.to_thread(real.struck_use, name, rng.randrange(3, 12))
            await real.use(name)
        assert flow.errors == []
        assert await asyncio.to_thread(real.struck_use, "redis", rng.randrange(3, 12), redis)
        await real.use("redis")
    flow.check()
