import asyncio
import random
from functools import partial

import pytest

from hanzo_recall.errors import ConfigError, Unavailable
from hanzo_recall.migrations import Migrator
from hanzo_recall.model.memory import without_unset
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Vectors
from hanzo_recall.routing import mirrors, replication
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.fence import fence_of, swap_fence
from tests.harness import agent, cli, cli_json, contents
from tests.routing.stores import caught_up, eventually, roles, save, told
from tests.routing.traffic import configure
from tests.servers.redis import command


def embedded(name, *vector, revision=1):
    memory = without_unset({"id": name, "content": name, "scope": "global", "created_at": "2026-01-01T00:00:00+00:00"})
    return pack(memory, revision, Vectors("model", 2, bytes(vector)))


async def test_a_new_mirror_is_filled_with_progress_vectors_and_tokens(machine):
    service, steps = machine.service("one"), []
    store = await service.store()
    await store.write([embedded(f"note {at}", 127, 0) for at in range(300)])
    await store.swap_state("shared/token/a", None, "secret")
    await service.enable("two", progress=lambda *step: steps.append(step))
    assert await machine.equal("one", "two")
    assert (await machine.records("two"))[0].vectors == Vectors("model", 2, bytes([127, 0]))
    assert await machine.direct("two", lambda two: two.state("shared/")) == {"shared/token/a": "secret"}
    assert steps[0][0] < 300 and steps[-1] == (300, 300)
    assert [plugin.name for plugin in service.registry.get_active_plugins()] == ["one", "two"]


@pytest.mark.parametrize("seed", range(3))
async def test_mirrors_follow_every_change_through_outages_and_being_off(machine, seed):
    rng, ids = random.Random(seed), []
    services = [machine.service("one", "two", "three") for _ in range(2)]
    for at in range(60):
        service, roll = rng.choice(services), rng.random()
        if roll < 0.4 or not ids:
            ids += await save(service, f"note {at}")
        elif roll < 0.6:
            await service.update(rng.choice(ids), tags=[f"tag{at}"])
        elif roll < 0.8:
            await service.forget([ids.pop(rng.randrange(len(ids)))], purge=roll < 0.7)
        elif roll < 0.9:
            machine.down ^= {"two"}
        else:
            await (service.disable if "three" in service.config.enabled_backends else service.enable)("three")
        await asyncio.sleep(rng.random() / 200)
    machine.down.clear()
    await services[0].enable("three")
    await eventually(lambda: machine.equal("one", "two"))
    assert await machine.equal("one", "three")


async def test_a_mirror_that_hangs_holds_up_no_write(machine):
    reached, freed = asyncio.Event(), asyncio.Event()

    async def hang(name, method, values):
        if (name, method) == ("two", "write"):
            reached.set()
            await freed.wait()

    service = machine.service("one", "two", hook=hang)
    await save(service, "first")
    await reached.wait()
    await save(service, "second", "third")
    assert await machine.texts("two") == []
    freed.set()
    await eventually(lambda: machine.equal("one", "two"))


async def test_a_dead_mirror_fails_nothing_and_is_reported(machine):
    machine.down.add("two")
    async with machine.service("one", "two") as service:
        assert told(await service.remember("kept")) == ""
        assert (await roles(service))["two"]["health"] == "down"


async def test_a_purge_has_reached_the_mirrors_when_it_returns(machine):
    service = machine.service("one", "two", "three")
    [secret] = await save(service, "quillwort")
    await caught_up(service, "two")
    await caught_up(service, "three")
    machine.down.add("three")
    reply = await service.forget([secret], purge=True)
    assert not any(b"quillwort" in file.read_bytes() for file in machine.folder.glob("two.db*"))
    assert "three was not reached" in told(reply)
    machine.down.clear()
    await eventually(lambda: machine.equal("one", "three"))


async def test_a_store_with_other_memories_is_refused_and_left_alone(machine):
    await save(machine.service("two"), "theirs")
    service = machine.service("one")
    await save(service, "ours")
    for change in service.enable, service.use:
        with pytest.raises(ConfigError, match="holds other memories"):
            await change("two")
    assert service.config.enabled_backends == ["one"]
    by_hand = machine.service("one", "two")
    assert (await roles(by_hand))["two"]["health"] == "refused"
    await save(machine.service("two"), "theirs too")
    assert await machine.texts("two") == ["theirs", "theirs too"]


async def test_a_primary_that_was_wiped_does_not_wipe_its_mirror(machine):
    async with machine.service("one", "two") as service:
        await save(service, "the last copy")
    for file in machine.folder.glob("one.db*"):
        file.unlink()
    async with machine.service("one", "two") as service:
        await save(service, "new")
        assert (await roles(service))["two"]["health"] == "refused"
    assert await machine.texts("two") == ["the last copy"]
    await service.use("two", force=True)
    assert contents(await service.recall()) == ["the last copy"]


async def test_a_mirror_that_lost_records_is_rebuilt(machine, monkeypatch):
    monkeypatch.setattr(mirrors, "AUDIT_SECONDS", 0)
    monkeypatch.setattr(mirrors, "CHECK_SECONDS", 0)
    service = machine.service("one", "two")
    ids = await save(service, "a", "b", "c", created_at="2026-01-01")
    await caught_up(service, "two")
    await machine.direct("two", lambda two: two.erase(ids[:2], copy=True))
    await eventually(lambda: machine.equal("one", "two"))


async def test_a_caught_up_mirror_answers_while_the_primary_is_down(machine):
    service = machine.service("one", "two")
    await save(service, "the ferry leaves at nine")
    await caught_up(service, "two")
    machine.down.add("one")
    for each in service, machine.service("one", "two"):
        found = await each.recall("ferry")
        assert contents(found) == ["the ferry leaves at nine"] and "Degraded" in told(found)
        with pytest.raises(Unavailable):
            await each.remember("lands nowhere")
        with pytest.raises(Unavailable):
            await (await each.store()).state("shared/")
    machine.down.clear()
    assert told(await service.recall("ferry")) == ""
    assert await machine.texts("two") == ["the ferry leaves at nine"]


@pytest.mark.parametrize("enabled", [("one", "two"), ("one",)])
async def test_a_stale_mirror_never_brings_back_deleted_text(machine, enabled):
    async with machine.service("one", "two") as service:
        ids = await save(service, "the old password hint")
    machine.down = {"two"}
    async with machine.service(*enabled) as service:
        await service.forget(ids)
    machine.down = {"one"}
    with pytest.raises(Unavailable, match="one is down"):
        await machine.service("one", "two").recall("password")


async def test_a_paused_copier_keeps_its_turn_so_it_cannot_overwrite_newer_data(machine):
    reached, freed = asyncio.Event(), asyncio.Event()

    async def pause(name, method, values):
        if (name, method) == ("two", "write"):
            reached.set()
            await freed.wait()

    [note] = await save(machine.service("one", "two", hook=pause), "old")
    await reached.wait()
    await machine.service("one", "two").update(note, content="new")
    await asyncio.sleep(0.1)
    assert await machine.texts("two") == []
    freed.set()
    await eventually(lambda: machine.equal("one", "two"))


async def test_a_late_write_after_another_machine_took_over_is_repaired(machine, monkeypatch):
    monkeypatch.setattr(replication, "LEASE_SECONDS", 0)
    overtaken = []

    async def overtake(name, method, values):
        if (name, method) == ("two", "write") and not overtaken:
            overtaken.append(await other.update(values[0][0].id, content="new"))
            page = await machine.direct("one", lambda one: one.changes(None, 10))

            async def copy(two):
                await two.write(page.records, copy=True)
                fence = await fence_of(two)
                assert await swap_fence(two, fence, fence._replace(cursor=page.cursor, synced=2**62, holder=""))

            await machine.direct("two", copy)

    other = machine.service("one")
    await save(machine.service("one", "two", hook=overtake), "old")

    async def repaired():
        return await machine.texts("two") == ["new"]

    await eventually(repaired)


async def test_commands_feed_a_mirror_and_a_server_rebuilds_it_after_a_flush(redis):
    def mirrored(report):
        row = next(row for row in report["backends"] if row["name"] == "redis")
        return row["health"], row.get("count"), row.get("lag")

    configure()
    cli("enable", "redis", "--set", f"url={redis.url}")
    cli("remember", "from a command")
    assert mirrored(cli_json("backends")) == ("ok", 1, 0)
    async with agent() as server:
        redis.kill()
        await server.call("remember", content="during the outage")
        redis.start()

        async def level():
            return mirrored(await server.call("backends")) == ("ok", 2, 0)

        await eventually(level)
        command(redis, "FLUSHALL")
        await eventually(level)


async def test_closing_a_backend_does_not_cancel_a_call_that_waits_for_its_start(machine):
    starts = asyncio.Queue()

    async def hang_once(name, method, values):
        if method == "initialize" and len(machine.calls[name]) == 1:
            starts.put_nowait(name)
            await asyncio.Event().wait()

    backend = Backend("two", "key", partial(machine.service("one", hook=hang_once).registry.create, "two"), Migrator())
    call = asyncio.create_task(backend.size())
    await starts.get()
    await backend.close()
    assert await call == 0
    await backend.close()
