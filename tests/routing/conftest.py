import pytest

from hanzo_recall.background import runner
from hanzo_recall.routing import mirrors, primary, router
from tests.routing.stores import Machine
from tests.servers.redis import redis_server


@pytest.fixture
async def machine(tmp_path, monkeypatch):
    """Services in this process, which all look and copy more often than usual."""
    for module, name in (router, "REFRESH_SECONDS"), (mirrors, "TICK_SECONDS"), (primary, "FIRST_COPY_SECONDS"):
        monkeypatch.setattr(module, name, 0.01)
    monkeypatch.setattr(runner, "RETRY_SECONDS", 0.02)
    made = Machine(tmp_path)
    yield made
    await made.shutdown()


@pytest.fixture
def redis(tmp_path):
    pytest.importorskip("redis", reason="install the redis extra")
    with redis_server(tmp_path / "redis") as server:
        yield server
