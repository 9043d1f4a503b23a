import asyncio
from itertools import count

import pytest

from hanzo_recall import PluginConfig
from hanzo_recall.errors import ConfigError, RecallError, Unavailable
from hanzo_recall.model.record import Filter
from hanzo_recall.transfer.exporting import export_lines
from tests.harness import cli, cli_json, contents
from tests.routing.stores import roles, save, told

TEAM = {"scopes": ["team/*"]}


@pytest.fixture
def service(machine):
    return machine.service("one", "team", team=TEAM)


async def test_each_memory_lands_with_its_owner_and_recall_ranks_them_as_one_store_would(machine, service):
    single = machine.service("two")
    for at, text in enumerate(["ferry", "ferry at pier nine", "pier nine is closed", "nine ferry tickets", "lunch"]):
        for each in service, single:
            await save(each, text, scope="team/ops" if at % 2 else "global", created_at="2026-01-01")
    assert await machine.texts("team") == ["ferry at pier nine", "nine ferry tickets"]
    assert len(await machine.texts("one")) == 3
    for query in "ferry pier nine", None:
        assert contents(await service.recall(query, scope="*")) == contents(await single.recall(query, scope="*"))
    assert await service.overview() == await single.overview()
    assert (await service.status())["memories"] == 5
    assert (await roles(service))["team"] | {"role": "owner", "count": 2} == (await roles(service))["team"]
    assert (await service.remember("nine ferry tickets", scope="team/ops"))["repeat"]


async def test_a_teammate_sees_the_shared_scopes_and_nothing_else(machine, service):
    await save(service, "mine")
    [shared] = await save(service, "ours", scope="team/ops")
    [other] = await save(machine.service("three", "team", team={"scopes": ["sales"]}), "theirs", scope="sales")
    mate = machine.service("two", "team", team=TEAM)
    assert contents(await mate.recall(scope="*")) == ["ours"]
    assert len([line async for line in export_lines(mate)]) == 1
    assert (await mate.get(shared))["content"] == "ours"
    with pytest.raises(RecallError, match="No memory"):
        await mate.forget([other], purge=True)


async def test_personal_work_sends_nothing_to_the_team_server(machine, service):
    await save(service, "ours", scope="team/ops")
    await service.recall()
    machine.calls.clear()
    [mine] = await save(service, "my diary")
    await service.recall("diary")
    await service.recall("diary", scope="teammates/*")
    await service.forget([mine])
    await service.restore([mine])
    assert machine.calls["team"] == []
    await service.update(mine, content="my secret diary")
    assert "secret" not in repr(machine.calls["team"])


async def test_an_outage_names_the_missing_scopes_and_a_write_lands_nowhere_else(machine, service):
    await save(service, "my ferry")
    [shared] = await save(service, "our ferry", scope="team/ops")
    machine.down = {"team"}
    found = await service.recall("ferry", scope="*")
    assert contents(found) == ["my ferry"] and "team/*" in told(found)
    assert told(await service.remember("my bus")) == told(await service.recall("ferry")) == ""
    with pytest.raises(Unavailable):
        await service.remember("our bus", scope="team/ops")
    with pytest.raises(RecallError, match=r"team/\*"):
        await service.get(shared)
    with pytest.raises(Unavailable):
        [line async for line in export_lines(service)]
    assert await machine.texts("one") == ["my bus", "my ferry"]
    machine.down = {"one"}
    found = await service.recall("ferry", scope="*")
    assert contents(found) == ["our ferry"] and "all scopes but team/*" in told(found)


async def test_an_update_moves_a_memory_between_owners(machine, service):
    [note] = await save(service, "draft")
    store = await service.store()
    start = (await store.changes(None, 10)).cursor
    await service.update(note, scope="team/ops")
    assert (await machine.texts("one"), await machine.texts("team")) == ([], ["draft"])
    page = await store.changes(start, 10)
    assert ([record.id for record in page.records], page.erased) == ([note], [])
    machine.calls.clear()
    moved = await service.update(note, scope="global", content="private again")
    assert (await machine.texts("one"), await machine.texts("team")) == (["private again"], [])
    assert len(moved["history"]) == 2 and "private again" not in repr(machine.calls["team"])


@pytest.mark.parametrize("scopes", [("global", "team/ops"), ("team/ops", "global")])
async def test_a_move_that_is_cut_short_or_raced_at_any_step_loses_nothing(machine, service, scopes):
    for step in count(1):
        for raced in False, True:
            [note], calls = await save(service, f"note {step} {raced}", scope=scopes[0]), 0

            async def strike(name, method, values, step=step, note=note, raced=raced):
                nonlocal calls
                calls += method in ("write", "erase")
                if raced and calls == step and method in ("write", "erase"):
                    await service.update(note, tags=["raced"])
                elif not raced and calls >= step:
                    raise Unavailable("crashed")

            mover = machine.service("one", "team", team=TEAM, hook=strike)
            await asyncio.gather(mover.update(note, scope=scopes[1]), return_exceptions=True)
            listed = await (await service.store()).scan(Filter(), 100)
            assert [record.id for record in listed].count(note) == 1
            if raced and calls >= step:
                assert (await service.get(note))["tags"] == ["raced"]
            assert (await service.update(note, scope=scopes[1], pinned=True))["scope"] == scopes[1]
            await service.forget([note], purge=True)
            assert await machine.texts("one") == await machine.texts("team") == []
        if calls < step:
            break
    assert step > 3


async def test_enabling_an_owner_sends_it_the_memories_of_its_scopes(machine):
    service = machine.service("one")
    await save(service, "mine")
    await save(service, "ours", scope="team/ops")
    await service.enable("team", TEAM)
    assert (await machine.texts("one"), await machine.texts("team")) == (["mine"], ["ours"])
    await service.use("two")
    assert (await machine.texts("two"), service.config.enabled_backends) == (["mine"], ["two", "team"])
    await service.enable("three")
    with pytest.raises(ConfigError, match="copy of all the memories"):
        await service.enable("three", TEAM)


@pytest.mark.parametrize("scopes", ["team/*", ["*"], ["te*m"], [""], ["project"]])
def test_scopes_that_would_not_do_what_they_seem_to_are_refused(scopes):
    with pytest.raises(ValueError, match="scopes"):
        PluginConfig(backend_configs={"postgres": {"scopes": scopes}})


def test_a_team_scope_on_redis_from_the_command_line(redis):
    cli("enable", "redis", "--set", f"url={redis.url}", "--set", "scopes=team/*")
    cli("remember", "our ferry", "--scope", "team/ops")
    cli("remember", "my ferry")
    assert sorted(contents(cli_json("recall", "ferry", "--scope", "*"))) == ["my ferry", "our ferry"]
    redis.kill()
    found = cli_json("recall", "ferry", "--scope", "*")
    assert contents(found) == ["my ferry"] and "team/*" in told(found)


async def test_a_batch_that_an_outage_cuts_short_saves_nothing_or_says_what(machine, service):
    batch = [{"content": "ours", "scope": "team/ops"}, {"content": "mine"}]
    await service.initialize()
    machine.down = {"team"}
    with pytest.raises(Unavailable):
        await service.remember_many(batch[::-1])
    assert await machine.texts("one") == []
    machine.down = set()

    async def fail(name, method, values):
        if (name, method) == ("one", "write"):
            raise Unavailable("one is down.")

    with pytest.raises(Unavailable, match=r"saved: \[0\]"):
        await machine.service("one", "team", team=TEAM, hook=fail).remember_many(batch)
    await machine.service("one", "team", team=TEAM).remember_many(batch)
    assert (await machine.texts("team"), await machine.texts("one")) == (["ours"], ["mine"])


async def test_an_export_has_a_memory_that_moves_to_a_store_which_it_has_read(machine, service):
    [note] = await save(service, "ours", scope="team/ops")
    moves = []

    async def no_erase(name, method, values):
        if method == "erase":
            raise Unavailable("not yet")

    async def move(name, method, values):
        if (name, method) == ("team", "changes") and not moves:
            mover = machine.service("one", "team", team=TEAM, hook=no_erase)
            moves.extend(await asyncio.gather(mover.update(note, scope="global"), return_exceptions=True))

    [line] = [line async for line in export_lines(machine.service("one", "team", team=TEAM, hook=move))]
    assert moves and note in line


async def test_a_scope_moves_to_an_owner_and_back_whole(machine, service):
    ids = await save(service, "first", "second", scope="drafts", thread="plan")
    await service.remember("third", scope="drafts", supersedes=ids[:1], key="state")
    await service.forget(ids[1:])
    for old, new, holder, other in ("drafts", "team/ops", "team", "one"), ("team/ops", "mine", "one", "team"):
        assert (await service.move(old, new))["count"] == 3
        assert (await machine.texts(holder), await machine.texts(other)) == (["first", "second", "third"], [])
        assert contents(await service.recall(scope=new, key="state")) == ["third"]
