"""SQLite under any name, with faults that a test can turn on."""

import asyncio
import time
from collections import defaultdict

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.backends.sqlite_plugin import SQLiteBackendPlugin
from hanzo_recall.errors import Unavailable
from hanzo_recall.model.memory import marked_id
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store

CALLS = {*Store.__abstractmethods__, "initialize"}
NAMES = ("one", "two", "three", "team", "postgres")


class Faulty(SQLiteBackendPlugin):
    def __init__(self, name, path, before):
        super().__init__(str(path))
        self.name, self._before = name, before

    def __getattribute__(self, method):
        found = super().__getattribute__(method)
        if method not in CALLS:
            return found

        async def call(*values, **named):
            await self._before(self.name, method, (*values, *named.values()))
            return await found(*values, **named)

        return call


class Machine:
    """Each service stands for a process. They share the stores, and what is `down`."""

    def __init__(self, folder):
        self.folder, self.down, self.calls, self._services = folder, set(), defaultdict(list), []

    def service(self, *enabled, hook=None, **settings):
        """With no names, it reads the config files. `hook` is awaited before each call to a store."""

        async def before(name, method, values):
            self.calls[name].append((method, values))
            if name in self.down:
                raise Unavailable(f"{name} is down.")
            if hook:
                await hook(name, method, values)

        config = PluginConfig(enabled_backends=enabled, backend_configs=settings, embedding={"enabled": False})
        self._services.append(service := MemoryService(config if enabled else None))
        for name in NAMES:
            service.registry.register_plugin(Faulty(name, self.file(name), before))
        return service

    def file(self, name):
        return self.folder / f"{name}.db"

    async def direct(self, name, call):
        await (store := SQLiteBackendPlugin(str(self.file(name)))).initialize()
        try:
            return await call(store)
        finally:
            await store.shutdown()

    async def records(self, name):
        return await self.direct(name, lambda store: store.scan(Filter(), 100_000))

    async def texts(self, name):
        return sorted(unpack(record)["content"] for record in await self.records(name) if not marked_id(record.id))

    async def equal(self, one, other):
        return await self.records(one) == await self.records(other)

    async def shutdown(self):
        for service in self._services:
            await service.shutdown()


async def eventually(holds):
    deadline = time.monotonic() + 60
    while not await holds():
        assert time.monotonic() < deadline, "it never came true"
        await asyncio.sleep(0.01)


async def roles(service):
    return {row["name"]: row for row in (await service.backends())["backends"]}


async def caught_up(service, name):
    async def level():
        row = (await roles(service))[name]
        return (row["health"], row.get("lag")) == ("ok", 0)

    await eventually(level)


def told(reply):
    return " ".join(reply.get("notices", ()))


async def save(service, *texts, **fields):
    return [(await service.remember(text, **fields))["id"] for text in texts]
