import pytest

from hanzo_recall.routing import feeding, handover, router
from tests.routing.stores import Machine
from tests.servers.redis import redis_server


@pytest.fixture
async def machine(tmp_path, monkeypatch):
    """Services in this process, which all look and copy more often than usual."""
    for module, name in (router, "LOOK_SECONDS"), (handover, "LOOK_SECONDS"), (feeding, "TICK_SECONDS"):
        monkeypatch.setattr(module, name, 0.01)
    monkeypatch.setattr(feeding, "_PAUSE_SECONDS", 0.02)
    made = Machine(tmp_path)
    yield made
    await made.shutdown()


@pytest.fixture
def redis(tmp_path):
    pytest.importorskip("redis", reason="install the redis extra")
    with redis_server(tmp_path / "redis") as server:
        yield server
