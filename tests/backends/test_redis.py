"""The conformance suite on each kind of server."""

from functools import partial
from secrets import token_hex

import pytest

pytest.importorskip("redis", reason="install the redis extra")

from hanzo_recall.backends.redis_plugin import RedisBackendPlugin
from hanzo_recall.testing import BackendConformance
from tests.servers.redis import Cluster, redis_server

# Without files, an erasure has none to rewrite. test_redis_storage.py covers those.
IN_MEMORY = ("--appendonly", "no")


class OnOneServer(BackendConformance):
    fencing_tokens = True
    start = staticmethod(redis_server)

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory):
        with cls.start(tmp_path_factory.mktemp("redis"), IN_MEMORY) as running:
            yield running

    @pytest.fixture
    def make_backend(self, server):
        return partial(RedisBackendPlugin, server.url, prefix=token_hex(4), accept_data_loss=True, timeout=60)


class TestRedis(OnOneServer):
    pass


class TestValkey(OnOneServer):
    start = staticmethod(partial(redis_server, name="valkey-server"))


class TestCluster(OnOneServer):
    start = Cluster
