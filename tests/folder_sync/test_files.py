"""What is in the folder, and what may happen to it."""

import asyncio
import json
import os
import shutil

import pytest

from hanzo_recall.errors import BackendError, InvalidInput, Unavailable
from hanzo_recall.folder_sync import exchange
from hanzo_recall.model import times
from hanzo_recall.service.syncing import BackgroundSync
from tests.folder_sync.machines import Machine, files_of, settle, text_in
from tests.servers.postgres import postgres_server

ADDRESS = "postgres://app:made-up-7@db.example.com/app"


def lines_file(folder):
    [file] = folder.glob("*.jsonl")
    return file


async def test_an_exchange_with_nothing_new_writes_nothing(machine):
    a, b = machine("a"), machine("b")
    await a.save("from a")
    await b.save("from b")
    await settle(a, b)
    assert await a.live() == await b.live() == ["from a", "from b"]
    before = files_of(a.folder)
    await settle(a, b)
    assert files_of(a.folder) == before


async def test_a_machine_writes_only_its_own_files(machine):
    a, b = machine("a"), machine("b")
    memory_id = await a.save("one")
    own = await a.own_folder()
    before = files_of(own)
    await b.sync()
    await b.call("forget", [memory_id], purge=True)
    await b.sync()
    assert files_of(own) == before


async def test_a_purge_names_the_files_that_still_hold_the_text(machine):
    a, b = machine("a"), machine("b")
    memory_id = await a.save("first wording")
    await a.save("kept")
    await settle(a, b)
    await a.call("update", memory_id, content="second wording")
    await settle(a, b)
    mine, theirs = await a.own_folder(), await b.own_folder()
    [remark] = (await a.call("forget", [memory_id], purge=True))["notices"]
    assert str(lines_file(theirs)) in remark
    assert "Git history keeps it" in remark
    assert "wording" not in text_in(mine)
    assert str(lines_file(theirs)) in (await a.sync())["notices"][0]
    await b.sync()
    assert "wording" not in text_in(a.folder)
    assert [each["content"] for each in await b.export()] == ["kept"]


async def test_a_purge_says_so_when_the_folder_is_away(machine):
    a = machine("a")
    await a.save("unwanted", scope="old")
    await a.sync()
    a.folder.rename(a.folder.with_name("away"))
    assert "may still be in" in (await a.call("clear", "old", purge=True))["notices"][0]
    a.folder.with_name("away").rename(a.folder)
    await a.sync()
    assert "unwanted" not in text_in(a.folder)


async def test_the_30_day_purge_yields_to_a_restore_that_it_had_not_seen(machine, clock):
    a, b = machine("a"), machine("b")
    ids = [await a.save("wanted"), await a.save("unwanted")]
    await a.call("forget", ids)
    await settle(a, b)
    await b.call("restore", ids[:1])
    clock(31 * 86_400)
    assert await a.export() == []
    await settle(a, b)
    assert await a.live() == await b.live() == ["wanted"]
    assert "unwanted" not in text_in(a.folder)


async def test_a_clock_that_is_ahead_does_not_cut_the_time_to_restore(machine):
    a, b = machine("a"), machine("b")
    await a.call("forget", [memory_id := await a.save("wanted")])
    await settle(a, b)
    b.skew = 365 * times.DAY
    assert await b.export() == []
    await settle(a, b)
    await a.call("restore", [memory_id])
    await settle(a, b)
    assert await a.live() == await b.live() == ["wanted"]


@pytest.mark.parametrize(("scope", "restored_on"), [("*", "a"), ("*", "b"), ("global", "a")])
async def test_a_forget_from_a_slow_clock_keeps_its_time_to_restore(machine, clock, scope, restored_on):
    a, b = machine("a"), machine("b")
    a.skew = -90 * times.DAY
    ids = [await a.save("wanted"), await a.save("unwanted")]
    await settle(a, b, scope=scope)
    await a.call("forget", ids)
    await a.sync()
    await b.sync()
    clock(29 * 86_400)
    await {"a": a, "b": b}[restored_on].call("restore", ids[:1])
    await settle(a, b)
    assert await a.live() == await b.live() == ["wanted"]
    assert [change["action"] for change in (await b.call("get", ids[0]))["changes"]] == ["save", "forget", "restore"]
    assert len(await b.export()) == 2
    clock(2 * 86_400)
    assert [each["content"] for each in await b.export()] == ["wanted"]


async def test_ten_changes_are_always_little_to_carry(machine, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    a = machine("a")
    for step in range(70):
        await a.call("remember_many", [{"content": f"{step} {number} " + "x" * 600} for number in range(10)])
        before = files_of(a.folder)
        await a.sync()
        assert sum(len(data) for _, (_, data) in files_of(a.folder).items() - before.items()) < 20_000


async def test_an_emptied_folder_deletes_nothing_and_is_filled_again(machine):
    a, b = machine("a"), machine("b")
    await a.save("one")
    await settle(a, b)
    shutil.rmtree(a.folder)
    await b.sync()
    await (c := machine("c")).sync()
    assert await b.live() == await c.live() == ["one"]


async def test_a_server_does_not_make_a_folder_that_has_gone(machine, tmp_path):
    a = machine("a", sync={str(tmp_path / "folder"): {}})
    await a.save("one")
    job = BackgroundSync(a.service._router)
    with a.active():
        await job()
        await job()
        await job()
        state = files_of(a.home / ".hanzo")
        await job()
        assert files_of(a.home / ".hanzo") == state, "an idle server writes nothing"
        shutil.rmtree(a.folder)
        await job()
    assert not a.folder.exists()
    status = await a.call("status")
    assert status["memories"] == 1
    assert "cannot be used" in status["sync"][0]["problems"][0]


async def test_a_folder_on_a_missing_drive_is_an_error(tmp_path, machine):
    with pytest.raises(Unavailable, match="mounted"):
        await machine("a").call("sync", str(tmp_path / "usb" / "recall"))


async def test_files_stay_proportional_to_one_export(machine, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(exchange, "_TAIL_BYTES", 3_000)
    a = machine("a")
    ids = [await a.save(f"note {number}") for number in range(20)]
    for step in range(200):
        await a.call("update", ids[step % 20], content=f"wording {step}")
        await a.sync()
    export = sum(len(json.dumps(each, separators=",:")) for each in await a.export())
    assert len(text_in(a.folder)) < 2.1 * export
    assert len(files_of(a.folder)) < 30
    await (b := machine("b")).sync()
    assert await b.export() == await a.export()


@pytest.mark.parametrize("what", ["store.db", "."])
async def test_a_machine_restored_from_a_backup_gets_its_later_work_back(machine, tmp_path, what):
    a = machine("a")
    await a.save("before the backup")
    await a.sync()
    await a.service.shutdown()
    shutil.copytree(a.home, tmp_path / "backup")
    await a.save("after the backup")
    await a.sync()
    await a.service.shutdown()
    if what == ".":
        shutil.rmtree(a.home)
        shutil.copytree(tmp_path / "backup", a.home)
    else:
        shutil.copy(tmp_path / "backup" / what, a.home)
    await a.save("after the restore")
    await settle(a, b := machine("b"))
    assert await a.live() == await b.live() == ["after the backup", "after the restore", "before the backup"]


async def test_a_clone_and_its_original_both_go_on(machine, tmp_path):
    a = machine("a")
    shared = await a.save("shared")
    await a.sync()
    await a.service.shutdown()
    shutil.copytree(a.home, tmp_path / "clone")
    clone = machine("clone")
    for number in range(3):
        for each in a, clone:
            await each.save(f"{each.home.name} {number}")
            await each.call("update", shared, content=f"shared by {each.home.name} {number}")
            await each.sync()
    await settle(a, clone)
    assert len(await a.live()) == 7
    assert await a.export() == await clone.export()
    await clone.call("forget", [shared], purge=True)
    await settle(a, clone)
    assert "shared" not in text_in(a.folder)


async def test_a_scope_owner_takes_part_and_its_outage_withdraws_nothing(machine):
    pytest.importorskip("asyncpg", reason="install the postgres extra")
    with postgres_server() as server:
        owner = {"postgres": {"url": server.url, "scopes": ["team"]}}
        a, b = machine("a", enabled_backends=["sqlite", "postgres"], backend_configs=owner), machine("b")
        memory_id = await a.save("owned", scope="team")
        await settle(a, b)
        await b.call("update", memory_id, content="owned, and edited")
        await b.save("plain")
        await settle(a, b)
        assert await a.export() == await b.export()
        before = files_of(a.folder)
    with pytest.raises(BackendError):
        await a.sync()
    assert files_of(a.folder) == before


async def test_two_processes_on_one_store_take_turns(machine):
    a = machine("a")
    await a.call("remember_many", [{"content": f"note {number}"} for number in range(50)])
    other = Machine(a.home, a.folder)
    with a.active():
        replies = await asyncio.gather(*(each.service.sync(str(a.folder)) for each in (a, other, a)))
    await other.service.shutdown()
    assert sorted(reply["folders"][0]["sent"] for reply in replies) == [0, 0, 50]


async def test_a_half_copied_file_is_reported_and_read_when_it_is_whole(machine):
    a, b = machine("a"), machine("b")
    await a.call("remember_many", [{"content": "one"}, {"content": "two"}])
    file = lines_file(await a.own_folder())
    whole = file.read_bytes()
    file.write_bytes(whole[:-20])
    assert f"{file} line 2" in (await b.sync())["problems"][0]
    assert await b.live() == ["one"]
    file.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n"))
    assert (await b.sync())["problems"] == []
    assert await b.live() == ["one", "two"]


GOOD = {"format_version": 2, "id": "x", "content": "bad", "scope": "global", "created_at": "2026-01-01T00:00:00+00:00"}
SAVE = {"action": "save", "at": GOOD["created_at"], "clock": 0, "version": 1}
CELLS = {name: GOOD[name] for name in ("content", "scope", "created_at")}


@pytest.mark.parametrize(
    "bad",
    [
        b"\xff\xfe\x00",
        b"[" * 5_000,
        b"<<<<<<< HEAD",
        [1],
        {"content": "no format"},
        {**GOOD, "id": None},
        {**GOOD, "id": "purged:x"},
        {**GOOD, "purged": {"reason": "request"}},
        {**GOOD, "id": "purged:x", "purged": {"reason": "whim"}},
        {**GOOD, "content": "x" * 100_001},
        {**GOOD, "scope": "*"},
        {**GOOD, "events": [SAVE]},
        {**GOOD, "events": [{**SAVE, "set": CELLS, "clock": 2**62 - 1}]},
        {**GOOD, "events": [{**SAVE, "set": {**CELLS, "links.y z": 3}}]},
        {**GOOD, "events": [{**SAVE, "set": {**CELLS, "order.tags": 3}}]},
        {**GOOD, "events": [{**SAVE, "set": {**CELLS, "content": 3}}]},
    ],
    ids=lambda bad: str(bad)[-40:],
)
async def test_a_bad_line_costs_only_itself(machine, bad):
    a = machine("a")
    (a.folder / "other-0123abcd").mkdir(parents=True)
    good = json.dumps({**GOOD, "id": "good", "content": "good"}).encode()
    (a.folder / "other-0123abcd/1.jsonl").write_bytes(
        (bad if type(bad) is bytes else json.dumps(bad).encode()) + b"\n" + good
    )
    for _ in range(2):
        [problem] = (await a.sync())["problems"]
        assert "1.jsonl line 1" in problem
    assert await a.live() == ["good"]


async def test_a_forget_dated_at_the_end_of_time_stops_no_exchange(machine):
    (a := machine("a")).folder.joinpath("other-0123abcd").mkdir(parents=True)
    line = {**GOOD, "saved_at": "9999-12-31T23:59:59.999999+00:00", "forgotten_at": "2001-01-01T00:00:00+00:00"}
    (a.folder / "other-0123abcd/1.jsonl").write_text(json.dumps(line))
    assert (await a.sync())["received"] == 1


async def test_a_newer_file_is_refused_untouched_even_among_our_own(machine):
    a = machine("a")
    memory_id = await a.save("one")
    file = lines_file(await a.own_folder())
    newer = file.read_text() + json.dumps(GOOD) + "\n" + json.dumps({**GOOD, "format_version": 3}) + "\n"
    file.write_text(newer)
    assert "newer hanzo-recall" in (await a.sync())["problems"][0]
    assert await a.live() == ["one"]
    await a.call("forget", [memory_id], purge=True)
    await a.sync()
    assert file.read_text() == newer


async def test_links_and_pipes_in_the_folder_are_not_followed(machine, tmp_path):
    a = machine("a")
    (outside := tmp_path / "outside.jsonl").write_text(json.dumps(GOOD))
    own = await a.own_folder()
    [status] = own.glob("*.status")
    status.unlink()
    for name in status.name, f"{status.stem}-1.jsonl":
        (own / name).symlink_to(outside)
    os.mkfifo(own / "pipe.jsonl")
    await a.save("one")
    await a.sync()
    assert await a.live() == ["one"]
    assert json.loads(outside.read_text()) == GOOD
    shutil.rmtree(own)
    own.symlink_to(tmp_path / "work")
    with pytest.raises(InvalidInput, match="is a link"):
        await a.sync()


async def test_a_credential_in_any_version_is_held_back(machine):
    a = machine("a", redact=False)
    await a.save(f"staging is {ADDRESS}")
    await a.call("update", await a.save(f"once {ADDRESS}"), content="now clean")
    await a.call("update", await a.save("tagged"), metadata={"url": ADDRESS})
    await a.save("plain")
    done = await a.sync()
    assert (done["sent"], done["held_back"]) == (1, 3)
    assert "made-up" not in text_in(a.folder)
    assert "credential" in (await a.sync())["notices"][0]


async def test_conversations_go_only_where_they_are_turned_on(machine):
    a = machine("a")
    await a.save("some talk", kind="conversation")
    await a.sync()
    assert "some talk" not in text_in(a.folder)
    await a.sync(conversations=True)
    await a.sync()
    assert "some talk" in text_in(a.folder)
    await a.sync(conversations=False)
    assert "some talk" not in text_in(a.folder)
    assert await a.live() == ["some talk"]
