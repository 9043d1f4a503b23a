from functools import partial
from uuid import uuid4

import pytest

pytest.importorskip("asyncpg", reason="needs the postgres extra: uv sync --extra postgres")

from hanzo_recall.backends.postgres_plugin import PostgresBackendPlugin
from hanzo_recall.testing import BackendConformance
from tests.servers.postgres import postgres_server


@pytest.fixture(scope="module")
def server():
    with postgres_server() as started:
        yield started


class TestPostgres(BackendConformance):
    examples = 10

    @pytest.fixture
    def make_backend(self, server):
        return partial(PostgresBackendPlugin, url=server.url, schema=f"test-{uuid4().hex}")
