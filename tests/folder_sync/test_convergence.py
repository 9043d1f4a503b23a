"""Three machines, random changes, and a carrier that does everything wrong."""

import json
import os
import random
from contextlib import suppress

import pytest

from hanzo_recall.errors import InvalidInput, NotFound
from hanzo_recall.folder_sync import exchange
from hanzo_recall.model import times
from tests.folder_sync.machines import settle, text_in

SEEDS = range(int(os.environ.get("HANZO_RECALL_SYNC_SEEDS", "4")))


class Run:
    def __init__(self, seed, machines, scopes, **options):
        self.random, self.machines, self.scopes, self.options = random.Random(seed), machines, scopes, options
        self.texts, self.purged, self.in_transit = {}, set(), []
        for each in machines:
            each.skew = self.random.choice([0, -9, 9]) * times.DAY

    async def play(self, steps):
        for each in self.machines:
            await each.sync(**self.options)
        for step in range(steps):
            machine, roll = self.random.choice(self.machines), self.random.random()
            if roll < 0.45:
                with suppress(NotFound, InvalidInput):
                    await self.change(machine, f"text-{step}-")
            elif roll < 0.75:
                await self.exchange(machine)
            for _ in range(3) if self.in_transit else ():
                self.deliver(*self.random.choice(self.in_transit[-self.random.choice([4, 12, 999]) :]))
        await settle(*self.machines)

    async def change(self, machine, text):
        pick, ids = self.random.choice, [memory["id"] for memory in await machine.export()]
        action = pick(
            [
                "save",
                "key",
                *(["edit", "edit", "tag", "link", "move", "supersede", "forget", "restore", "purge"] if ids else []),
            ]
        )
        one, other, scope = pick(ids or [""]), pick(ids or [""]), pick(self.scopes)
        if action in ("save", "key", "supersede"):
            fields = {"key": {"key": pick("ab")}, "supersede": {"supersedes": [one]}}.get(action, {})
            self.texts[text] = await machine.save(text, scope=scope, thread=pick([None, "t"]), **fields)
        elif action == "edit":
            self.texts[text] = (await machine.call("update", one, content=text))["id"]
        elif action in ("tag", "link", "move"):
            fields = {
                "tag": {"tags": self.random.sample("xyz", 2)},
                "link": {"links": [other]},
                "move": {"scope": scope},
            }
            await machine.call("update", one, **fields[action])
        elif action == "purge":
            await machine.call("forget", [one], purge=True)
            self.purged.add(one)
        else:
            await machine.call(action, [one])

    async def exchange(self, machine):
        name = (await machine.sync())["machine"]
        for file in sorted((machine.folder / name).glob("*.jsonl")):
            self.in_transit += [(other, f"{name}/{file.name}", file.read_bytes()) for other in self.machines]

    def deliver(self, machine, name, data):
        """Any version of a file, at any time and again, also back to its writer."""
        roll, file = self.random.random(), machine.folder / name
        file.parent.mkdir(exist_ok=True)
        if roll < 0.15:
            file.write_bytes(data[: self.random.randrange(len(data) + 1)])
        elif roll < 0.25:
            file.with_stem(f"{file.stem} (conflicted copy)").write_bytes(data)
        elif roll < 0.3:
            file.unlink(missing_ok=True)
        else:
            file.write_bytes(data)


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(exchange, "_TAIL_BYTES", 2_000)
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.mark.parametrize("seed", SEEDS)
async def test_machines_end_equal_and_lose_no_text(machine, seed):
    machines = [machine(name, apart=True) for name in "abc"]
    run = Run(seed, machines, ["global", "work"])
    await run.play(120)
    first, *others = [await each.export() for each in machines]
    assert others == [first, first]
    kept = {memory["id"]: json.dumps(memory) for memory in first}
    assert kept
    assert not run.purged & kept.keys()
    files = "".join(text_in(each.folder) for each in machines)
    for text, memory_id in run.texts.items():
        assert text not in files if memory_id in run.purged else text in kept[memory_id]


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_team_ends_equal_in_its_scope_and_shares_nothing_else(machine, seed):
    machines = [machine(name, apart=True) for name in "abc"]
    run = Run(seed, machines, ["team", "team", "private"], scope="team")
    await run.play(120)
    assert "private" not in "".join(text_in(each.folder) for each in machines)
    exports = [{memory["id"]: memory for memory in await each.export()} for each in machines]
    compared = 0
    for memory_id in {memory_id for export in exports for memory_id in export} - run.purged:
        copies = [export[memory_id] for export in exports if export.get(memory_id, {}).get("scope") == "team"]
        states = {(c["content"], *sorted(c.get("tags", ())), "forgotten_at" in c, "superseded_at" in c) for c in copies}
        assert len(states) <= 1, copies
        assert not copies or all(memory_id in export for export in exports)
        compared += len(copies) > 1
    assert compared
    for text, memory_id in run.texts.items():
        assert memory_id in run.purged or text in json.dumps([export.get(memory_id) for export in exports])
