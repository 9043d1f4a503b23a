import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

from hanzo_recall.embedding import loading, meaning
from tests.embedding import stand_ins
from tests.embedding.servers import Endpoint, Hub


@pytest.fixture(scope="session")
def extra():
    if not loading.installed("onnx"):
        pytest.skip("install the `memory` extra")


@pytest.fixture(scope="session")
def model(extra):
    """The folder of the real model, downloaded if need be."""
    from hanzo_recall.embedding import hub
    from hanzo_recall.embedding.model_folder import DEFAULT_MODEL, file_for

    file = file_for(DEFAULT_MODEL, None)
    return (hub.cached(DEFAULT_MODEL, file) or asyncio.run(hub.download(DEFAULT_MODEL, file, lambda *_: None))).path


@pytest.fixture
def folder(model, tmp_path):
    """A copy of the model that a test may change."""
    return shutil.copytree(model, tmp_path / "model")


@pytest.fixture
def configure(home):
    """Call it to write the `embedding` section of the user's config."""
    return lambda **embedding: (home / ".hanzo/hanzo_config.json").write_text(json.dumps({"embedding": embedding}))


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(meaning, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(loading, "RETRY_SECONDS", (0.0,))


@pytest.fixture
def fake(extra, tmp_path, monkeypatch):
    """Installs `Fake` as the embedder "fake", the way that another package would."""
    record = tmp_path / "site" / "fake-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: fake\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[hanzo_recall.embedders]\nfake = {stand_ins.__name__}:Fake\n")
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(record.parent), str(Path(__file__).parents[2])]))
    monkeypatch.setattr(stand_ins.Fake, "seen", [])
    return stand_ins.Fake


@pytest.fixture
def endpoint(model):
    with Endpoint(model) as server:
        yield server


@pytest.fixture
def hub(model, tmp_path, monkeypatch, configure):
    """Commands find an empty cache, and this server in place of Hugging Face."""
    with Hub(model) as server:
        configure()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server
