"""Machines for the sync tests: each has a home, a store and its own copy of the folder."""

import json
import os
import shutil
from contextlib import contextmanager
from unittest.mock import patch

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.model import times
from hanzo_recall.transfer.exporting import export_lines


class Machine:
    def __init__(self, home, folder=None, **settings):
        self.home, self.folder, self.skew = home, folder or home / "folder", 0
        home.mkdir(exist_ok=True)
        store = {"sqlite": {"path": home / "store.db"}} | settings.pop("backend_configs", {})
        with self.active():
            self.service = MemoryService(PluginConfig(embedding={"enabled": False}, backend_configs=store, **settings))

    @contextmanager
    def active(self):
        real = times.now
        with patch.dict(os.environ, HOME=str(self.home)), patch.object(times, "now", lambda: real() + self.skew):
            yield

    async def call(self, name, *values, **named):
        with self.active():
            return await getattr(self.service, name)(*values, **named)

    async def save(self, content, **fields):
        return (await self.call("remember", content, **fields))["id"]

    async def sync(self, **options):
        reply = await self.call("sync", str(self.folder), **options)
        return {**reply["folders"][0], "notices": reply.get("notices", [])}

    async def export(self, scope=None):
        with self.active():
            return [json.loads(line) async for line in export_lines(self.service, scope=scope)]

    async def live(self):
        return sorted(each["content"] for each in (await self.call("recall", scope="*", limit=1000))["memories"])

    async def own_folder(self):
        return self.folder / (await self.sync())["machine"]


def text_in(folder):
    return "".join(file.read_text() for file in sorted(folder.rglob("*")) if file.is_file())


def files_of(folder):
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.rglob("*") if file.is_file()}


async def settle(*machines, **options):
    """Exchange, and carry each machine's subfolder to the others, until nothing changes."""
    for _ in range(8):
        busy = 0
        for machine in machines:
            done = await machine.sync(**options)
            busy += done["sent"] + done["received"]
            for other in machines:
                if other.folder != machine.folder:
                    shutil.rmtree(other.folder / done["machine"], ignore_errors=True)
                    shutil.copytree(machine.folder / done["machine"], other.folder / done["machine"])
        if not busy and _:
            return
    raise AssertionError("the machines never stop writing")
