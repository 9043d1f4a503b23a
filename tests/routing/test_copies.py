"""Where two copies of a memory meet, and where a process stalls or dies between two stores."""

import asyncio
import shutil
from itertools import count

import pytest

from hanzo_recall.errors import Fenced, Forbidden, Unavailable
from hanzo_recall.plugins.state import set_entry
from hanzo_recall.routing import fence, mirrors
from tests.harness import contents
from tests.routing.stores import caught_up, eventually, roles, save, told
from tests.routing.traffic import configure

TEAM = {"scopes": ["team/*"]}
CHANGES = ("write", "erase", "swap_state")


async def test_joining_an_owner_merges_with_what_the_team_has_done(machine):
    ann, bob = machine.service("one"), machine.service("two")
    texts = "port 8082", "deploy on Fridays", "plan Basic", "a secret"
    for each in ann, bob:
        port, friday, plan, secret = await save(each, *texts, scope="team/ops", created_at="2026-01-01")
    await ann.enable("team", TEAM)
    await ann.update(port, content="port 9090")
    await ann.forget([friday])
    await ann.forget([secret], purge=True)
    await save(ann, "plan Pro", scope="team/ops", supersedes=[plan])
    await bob.update(port, tags=["from-bob"])
    await bob.enable("team", TEAM)
    for each in ann, bob:
        assert sorted(contents(await each.recall(scope="*"))) == ["plan Pro", "port 9090"]
    assert (await ann.get(port))["tags"] == ["from-bob"]
    assert await machine.texts("two") == [] and "a secret" not in await machine.texts("team")


async def test_joining_leaves_a_memory_that_the_team_moved_to_a_scope_out_of_reach(machine):
    ann, bob = machine.service("one", "team", team={"scopes": ["team/*", "sales"]}), machine.service("two")
    for each in ann, bob:
        [note] = await save(each, "the price list", scope="team/ops")
    await ann.update(note, scope="sales")
    with pytest.raises(Forbidden, match="scope that your config does not list"):
        await bob.enable("team", TEAM)
    assert (await ann.get(note))["scope"] == "sales" and await machine.texts("two") == ["the price list"]


async def test_two_moves_at_once_keep_both_edits(machine):
    one, two = (machine.service("one", "team", team=TEAM, hook=lambda *_: asyncio.sleep(0)) for _ in range(2))
    for scope in "team/a", "global", "team/b":
        for note in await save(one, *(f"{scope} {at}" for at in range(5)), scope="team/x" if "/" not in scope else "x"):
            await asyncio.gather(one.update(note, scope=scope, tags=["a"]), two.update(note, scope=scope, pinned=True))
            moved = await one.get(note)
            assert (moved["scope"], moved["tags"], moved["pinned"]) == (scope, ["a"], True)
    assert (len(await machine.texts("one")), len(await machine.texts("team"))) == (5, 10)


async def test_a_move_to_an_owner_that_is_down_leaves_nothing_to_finish(machine):
    [note] = await save(service := machine.service("one", "team", team=TEAM), "mine")
    machine.down.add("team")
    with pytest.raises(Unavailable):
        await service.update(note, scope="team/ops")
    assert await machine.direct("one", lambda one: one.state("lease/")) == {}
    assert (await service.get(note))["scope"] == "global"


async def test_joining_that_dies_at_any_step_doubles_nothing_and_says_what_is_left(machine, tmp_path):
    for step in count(1):
        machine.folder, changes = tmp_path / f"step-{step}", 0
        await save(machine.service("one"), "a", "b", "c", scope="team/ops")
        await save(machine.service("team"), "theirs", scope="sales")

        async def crash(name, method, values, step=step):
            nonlocal changes
            changes += method in CHANGES
            if changes >= step:
                raise Unavailable("crashed")

        await asyncio.gather(machine.service("one", hook=crash).enable("team", TEAM), return_exceptions=True)
        status = await (after := machine.service("one", "team", team=TEAM)).status()
        assert status["memories"] == 3, step
        assert bool(await machine.texts("one")) == ("hanzo-recall enable team" in told(status)), step
        await after.enable("team")
        assert (await machine.texts("one"), len(await machine.texts("team"))) == ([], 4)
        await machine.shutdown()
        if changes < step:
            break
    assert step > 4


@pytest.mark.parametrize("lost", ["new", "edited", "all"])
async def test_a_primary_restored_from_a_backup_erases_nothing_and_gets_it_back(machine, lost):
    database = machine.file("sqlite")
    configure(enabled_backends=["sqlite", "postgres"], backend_configs={"sqlite": {"path": str(database)}})
    async with machine.service() as service:
        kept, edited, secret = await save(service, "kept", "edited", "secret")
    shutil.copy(database, backup := database.with_name("backup"))
    async with machine.service() as service:
        await (service.update(edited, content="newer") if lost == "edited" else service.remember("newer"))
    shutil.copy(backup, database) if lost != "all" else database.unlink()
    async with machine.service() as service:
        await save(service, "since")
    assert "newer" in await machine.texts("postgres")
    service = machine.service()
    assert "hanzo-recall use sqlite" in told(await service.recall())
    assert (await roles(service))["postgres"]["health"] == "refused"
    if lost != "all":
        await service.forget([secret], purge=True)
        assert "secret" not in await machine.texts("postgres")
    reply = await service.use("sqlite")
    found = contents(await service.recall())
    assert {"kept", "newer", "since"} <= set(found) and ("secret" in found) == (lost == "all")
    assert await machine.equal("sqlite", "postgres") and (await service.get(kept))
    assert told(reply) == told(await machine.service().status()) == ""


async def test_a_restore_that_lost_nothing_leaves_the_mirror_following(machine):
    async with machine.service("one", "two") as service:
        await save(service, "kept")
    key = f"{fence.CHECKPOINT}{(await machine.direct('two', fence.fence_of)).mirror_id}"
    await machine.direct("one", lambda one: set_entry(one, key, None))
    await save(service := machine.service("one", "two"), "since")
    await caught_up(service, "two")
    assert await machine.texts("two") == ["kept", "since"]


async def test_a_mirror_with_records_that_the_primary_lacks_is_not_trimmed(machine, monkeypatch):
    monkeypatch.setattr(mirrors, "AUDIT_SECONDS", 0)
    await save(machine.service("three"), "only in the mirror", created_at="2026-01-01")
    await save(service := machine.service("one", "two"), "in both")
    await caught_up(service, "two")
    extra = await machine.records("three")
    await machine.direct("two", lambda two: two.write(extra, copy=True))

    async def refused():
        return (await roles(service))["two"]["health"] == "refused"

    await eventually(refused)
    await service.use("one")
    assert await machine.texts("one") == await machine.texts("two") == ["in both", "only in the mirror"]


async def test_a_copier_that_stalls_while_its_mirror_is_promoted_is_refused(machine):
    reached, freed = asyncio.Event(), asyncio.Event()

    async def stall(name, method, values):
        if (name, method) == ("two", "write"):
            reached.set()
            await freed.wait()

    await save(machine.service("one"), "purged later")
    stalled = asyncio.create_task(machine.service("one", hook=stall).enable("two"))
    await reached.wait()
    await machine.service("one").use("two", force=True)
    freed.set()
    with pytest.raises(Fenced):
        await stalled
    assert await machine.texts("two") == []


@pytest.mark.parametrize("marker", [True, False], ids=["with a marker", "as format 1 did"])
@pytest.mark.parametrize("back", ["enable", "by hand", "force"])
async def test_a_purge_reaches_a_backend_that_was_off(machine, back, marker):
    service = machine.service()
    secret, _ = await save(service, "secret", "kept")
    await service.use("postgres")
    await (service.forget([secret], purge=True) if marker else (await service.store()).erase([secret]))
    if back == "enable":
        await service.enable("sqlite")
    elif back == "force":
        await service.use("sqlite", force=True)
    await service.shutdown()
    configure(enabled_backends=["sqlite"])
    assert contents(await machine.service().recall()) == ["kept"]
