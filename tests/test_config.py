import json
from pathlib import Path

import pytest

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.config import load_config
from hanzo_recall.config.writing import set_trust
from hanzo_recall.errors import ConfigError

LOCAL = Path("hanzo_config.json")


def sqlite_at(path):
    return json.dumps({"backend_configs": {"sqlite": {"path": path}}})


def trust():
    set_trust(None, Path.cwd(), trusted=True)


async def test_a_path_object_names_a_store(tmp_path):
    config = PluginConfig(backend_configs={"sqlite": {"path": tmp_path / "a.db"}}, embedding={"enabled": False})
    async with MemoryService(config) as service:
        await service.remember("here")
    assert b"here" in (tmp_path / "a.db").read_bytes()


def test_defaults_survive_a_partial_override():
    config = PluginConfig(backend_configs={"redis": {"prefix": "x"}})
    assert config.enabled_backends == ["sqlite"]
    assert config.backend_configs == {
        "sqlite": {"path": "~/.hanzo/memory.db"},
        "lancedb": {"path": "~/.hanzo/lancedb"},
        "redis": {"url": "redis://localhost:6379", "prefix": "x"},
    }


def test_the_last_layer_wins_and_paths_follow_their_file(home, tmp_path):
    (home / ".hanzo" / LOCAL).write_text(sqlite_at("user.db"))
    assert load_config().settings_of("sqlite") == {"path": str(home / ".hanzo" / "user.db")}
    LOCAL.write_text(sqlite_at("local.db"))
    trust()
    assert load_config().settings_of("sqlite") == {"path": str(Path.cwd() / "local.db")}
    (tmp_path / "given.json").write_text(sqlite_at("data/given.db"))
    assert load_config("../given.json").settings_of("sqlite") == {"path": str(tmp_path / "data" / "given.db")}
    with pytest.raises(ConfigError, match=r"absent\.json"):
        load_config("absent.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_from_notepad_or_powershell(encoding):
    LOCAL.write_bytes('{"backend_configs": {"sqlite": {"path": "café.db"}}}\r\n'.encode(encoding))
    trust()
    assert load_config().settings_of("sqlite")["path"].endswith("café.db")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"enabled_backend": []}', ["enabled_backend:", "enabled_backends, backend_configs"]),
        ('{"enabled_backends": ["sqllite"]}', ["enabled_backends", "sqllite", "redis, sqlite"]),
        ('{"enabled_backends": "sqlite"}', ["enabled_backends", "list"]),
        ('{"enabled_backends": []}', ["enabled_backends", "empty"]),
        ('{"backend_configs": {"sqllite": {}}}', ["backend_configs", "sqllite", "redis, sqlite"]),
        ('{"backend_configs": {"sqlite": {"paht": "x"}}}', ["backend_configs.sqlite.paht", "path"]),
        ('{"backend_configs": {"sqlite": {"path": 5}}}', ["backend_configs.sqlite.path", "type"]),
        (sqlite_at("D:\\notes\\mem"), ["Windows", "/mnt/d"]),
        (sqlite_at("${NO_SUCH_VARIABLE}/x"), ["NO_SUCH_VARIABLE"]),
        ('{"enabled_backends": ["sqlite"],}', ["line 1"]),
        ("[" * 100_000, ["not valid JSON"]),
        ("[]", ["object"]),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_mistake_is_named_with_its_file(text, words):
    LOCAL.write_text(text)
    with pytest.raises(ConfigError) as raised:
        trust()
        await MemoryService().initialize()
    for word in (str(LOCAL.absolute()), *words):
        assert word in str(raised.value)
    assert list(Path.cwd().iterdir()) == [LOCAL.absolute()]


def test_variables_are_filled_in_and_never_shown(monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    config = PluginConfig(backend_configs={"redis": {"url": "redis://:${PASSWORD}@127.0.0.1:1"}})
    assert config.settings_of("redis") == {"url": "redis://:hunter2@127.0.0.1:1"}
    assert "hunter2" not in repr(config) + config.model_dump_json()


@pytest.mark.parametrize(
    ("url", "given", "filled"),
    [
        ("postgresql://ann:${SECRET}@db/a", "p@ss/w#r?d", "postgresql://ann:p%40ss%2Fw%23r%3Fd@db/a"),
        ("redis+sentinel://:${SECRET}@db/a", "p%40ss", "redis+sentinel://:p%40ss@db/a"),
        ("postgresql://db:${SECRET}", "5432/a", "postgresql://db:5432/a"),
        ("${SECRET}", "redis://:x@db", "redis://:x@db"),
    ],
)
def test_a_variable_that_is_the_password_of_an_address_may_hold_any_character(monkeypatch, url, given, filled):
    monkeypatch.setenv("SECRET", given)
    assert PluginConfig(backend_configs={"team": {"url": url}}).settings_of("team") == {"url": filled}
