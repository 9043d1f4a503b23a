import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.access import tokens
from tests.web.harness import Api, http_server

_names = count()


class Shared:
    """One server for many tests, which tokens keep apart."""

    def __init__(self, url, config):
        self.url, self.config = url, config

    def run(self, call):
        async def session():
            async with MemoryService(PluginConfig(**self.config)) as service:
                return await call(await service.store())

        # In a thread, since Playwright and async tests each have a loop running already.
        with ThreadPoolExecutor() as pool:
            return pool.submit(asyncio.run, session()).result()

    def api(self, name=None, **grants):
        _, text = self.run(lambda store: tokens.create(store, name or f"token-{next(_names)}", **grants))
        return Api(self.url, text)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    home = tmp_path_factory.mktemp("shared")
    config = {"backend_configs": {"sqlite": {"path": str(home / "memory.db")}}, "embedding": {"enabled": False}}
    (home / "config.json").write_text(json.dumps(config))
    arguments = "--config", home / "config.json", "--allow-host", "memory.example.com"
    with http_server(*arguments, env={**os.environ, "HOME": str(home), "USERPROFILE": str(home)}, cwd=home) as url:
        yield Shared(url, config)


@pytest.fixture
def api(shared):
    return shared.api()
