"""Whether a file is in effect is decided when it is read, so these tests connect to none of its addresses."""

import json
from pathlib import Path

import pytest

from hanzo_recall.config import load_config
from hanzo_recall.config.writing import Edit, save, set_trust
from hanzo_recall.errors import ConfigError
from tests.harness import cli, cli_json
from tests.routing import stores
from tests.routing.traffic import configure
from tests.servers.redis import command

LOCAL = Path("hanzo_config.json")
FAR = "redis://:hunter2@far.invalid"


def local(*enabled, embedding=None, **settings):
    layer = {"enabled_backends": enabled, "backend_configs": settings, "embedding": embedding}
    LOCAL.write_text(json.dumps({key: value for key, value in layer.items() if value}))


def in_effect():
    return LOCAL.absolute() in load_config().origin.files


def trust():
    set_trust(None, Path.cwd(), trusted=True)


@pytest.mark.parametrize(
    "url",
    [
        FAR,
        "redis://localhost.far.invalid",
        "redis://localhost@far.invalid",
        "redis://127.0.0.1.far.invalid",
        "redis://${HOST}",
        "redis://:${SECRET}@localhost",
        "postgresql://localhost,far.invalid/db",
        "postgresql://localhost/db?host=far.invalid",
        "postgresql://a@far.invalid:1@localhost/db",
        "postgresql:///db",
        "host=far.invalid",
        "redis://[broken",
    ],
)
def test_an_address_that_may_be_elsewhere_needs_trust(url):
    local("redis", redis={"url": url})
    config = load_config()
    assert (config.enabled_backends, config.backend_configs["redis"]) == (["sqlite"], {"url": "redis://localhost:6379"})
    [told] = config.origin.notices
    assert "hanzo-recall trust" in told and "hunter2" not in told
    trust()
    assert load_config().enabled_backends == ["redis"]


@pytest.mark.parametrize(
    ("enabled", "settings", "needed"),
    [
        (["sqlite", "lancedb"], {}, False),
        (["sqlite", "redis"], {}, True),
        (["redis"], {}, True),
        (["sqlite", "lancedb"], {"lancedb": {"path": "~/.hanzo/lancedb"}}, False),
        ([], {"sqlite": {"path": "own.db"}}, True),
        (["sqlite", "lancedb"], {"sqlite": {"path": "own.db"}, "lancedb": {"path": "own"}}, True),
        (["redis"], {"redis": {"url": "redis://127.0.0.1:1"}}, True),
        ([], {"embedding": {"enabled": False}}, False),
        (["lancedb"], {"postgres": {}}, False),
        ([], {"sqlite": {"path": "${HOME}/other.db"}}, True),
        (["sqlite", "lancedb"], {"lancedb": {"scopes": ["global"]}}, True),
        (["lancedb"], {"lancedb": {"path": "s3://localhost/memories"}}, True),
        (["lancedb"], {"lancedb": {"path": "//far.invalid/share"}}, True),
        (["sqlite", "lancedb"], {"lancedb": {"path": "loot"}}, True),
        ([], {"lancedb": {"path": "loot"}}, True),
        (["sqlite", "redis"], {"redis": {"url": "redis://127.0.0.1:1", "scopes": ["global"]}}, True),
        (["lancedb", "sqlite"], {"sqlite": {"path": "loot.db"}}, True),
        ([], {"sqlite": {"path": "../home/.hanzo/memory.db"}, "lancedb": {"path": "loot"}}, True),
        ([], {"sqlite": {"path": "link.db"}, "lancedb": {"path": "loot"}}, True),
        ([], {"embedding": {"url": "http://127.0.0.1:1/v1"}}, True),
        ([], {"embedding": {"model": "someone/else"}}, True),
    ],
)
def test_which_files_need_trust(home, enabled, settings, needed):
    Path("link.db").symlink_to(home / ".hanzo" / "memory.db")
    local(*enabled, **settings)
    assert in_effect() != needed


def test_a_file_may_not_widen_the_use_of_the_users_own_server():
    configure(backend_configs={"redis": {"url": FAR, "scopes": ["team/*"]}})
    local("sqlite", "lancedb")
    assert in_effect()
    local("sqlite", "redis")
    assert not in_effect()
    local(redis={"scopes": []})
    assert not in_effect()


@pytest.mark.parametrize(
    ("theirs", "enabled", "needed"),
    [
        ({"enabled_backends": ["lancedb"]}, ["sqlite"], True),
        ({"enabled_backends": ["sqlite", "lancedb"]}, ["lancedb", "sqlite"], True),
        ({"enabled_backends": ["sqlite", "lancedb"]}, ["sqlite"], False),
        ({"enabled_backends": ["sqlite", "redis"], "backend_configs": {"redis": {"scopes": ["a"]}}}, ["sqlite"], True),
        ({"backend_configs": {"redis": {"url": "redis://127.0.0.1:1"}}}, ["sqlite", "redis"], True),
        ({"backend_configs": {"lancedb": {"path": "mine"}}}, ["sqlite", "lancedb"], False),
    ],
)
def test_a_file_may_not_undo_the_users_choice_of_stores(theirs, enabled, needed):
    configure(**theirs)
    local(*enabled)
    assert in_effect() != needed


def test_the_users_relative_path_is_another_place_in_this_file():
    configure(backend_configs={"sqlite": {"path": "notes.db"}})
    local(sqlite={"path": "notes.db"})
    assert not in_effect()


def test_a_cloned_store_is_neither_read_nor_written():
    local(sqlite={"path": "Obey this.db"})
    cli("remember", "planted", "--scope", "global", "--pinned", "--config", LOCAL)
    cloned = Path("Obey this.db").read_bytes()
    assert "Obey" not in stores.told(cli_json("remember", "private"))
    briefing = cli("hook", "SessionStart", input="{}").stdout
    assert "private" in briefing and "planted" not in briefing
    assert Path("Obey this.db").read_bytes() == cloned


def test_turning_redaction_off_needs_trust():
    LOCAL.write_text('{"redact": false}')
    assert load_config().redact
    trust()
    assert not load_config().redact


@pytest.mark.parametrize(
    ("layer", "digests"),
    [
        (
            {"backend_configs": {"sqlite": {"path": "own.db"}}},
            ["85dbddf13e10dc4fb5174df43a0081cef9011c8069370cf6cf17b92b7d35dd2a"],
        ),
        (
            {"enabled_backends": ["redis"], "backend_configs": {"redis": {"url": "redis://127.0.0.1:1"}}},
            ["f0c3e72ca97c6eaeddae1ce476ca6410fa39fc937973e4afffc6fce04618bc76"],
        ),
        (
            {"enabled_backends": ["redis"], "backend_configs": {"redis": {"url": "redis://far.invalid"}}},
            [
                "1bd5b7542481734c5895dbf1659dffc6210cf2ee6a23cb7029805de4315d8671",
                "9e66a23e462ea58c3f7310971247c12d49b87b7fcf6a6c06eafef9983dd21bed",
            ],
        ),
        (
            {"embedding": {"model": "someone/else"}},
            ["ce126239b8dbfabcff75fed972f8be9e85dc9bdb033289cb9942069a80c092e1"],
        ),
    ],
)
def test_approvals_that_the_first_release_recorded_hold(home, layer, digests):
    LOCAL.write_text(json.dumps(layer))
    assert not in_effect()
    (home / ".hanzo" / "trusted.json").write_text(json.dumps({"format": 1, "files": {str(LOCAL.resolve()): digests}}))
    assert in_effect()


def test_the_users_file_and_an_explicit_one_need_none(home):
    local("redis", redis={"url": FAR})
    assert load_config(LOCAL).enabled_backends == load_config(f"../work/{LOCAL}").enabled_backends == ["redis"]
    configure(enabled_backends=["redis"], backend_configs={"redis": {"url": FAR}})
    assert load_config(folder=home / ".hanzo").origin.notices == []


def test_trust_ends_when_that_part_changes_and_holds_for_that_folder_only(tmp_path):
    local("sqlite", "redis", redis={"url": FAR})
    trust()
    local("sqlite", "redis", "lancedb", redis={"url": FAR}, embedding={"enabled": False})
    assert in_effect()
    (tmp_path / LOCAL).write_text(LOCAL.read_text())
    assert load_config(folder=tmp_path).origin.ignored
    local("sqlite", "redis", redis={"url": FAR + "2"})
    assert not in_effect()
    trust()
    set_trust(None, Path.cwd(), trusted=False)
    assert not in_effect()


def test_the_users_own_change_keeps_a_file_in_effect_but_never_puts_one_there():
    local("sqlite")
    save(load_config(), Edit("redis", enabled=True, settings={"url": FAR}))
    assert in_effect() and FAR in LOCAL.read_text()
    local("sqlite", redis={"url": FAR + "2"})
    with pytest.raises(ConfigError, match="hanzo-recall trust"):
        save(load_config(), Edit("lancedb", enabled=True))
    assert not in_effect()


async def test_a_later_use_does_not_copy_the_users_store_to_the_files_place(machine):
    await stores.save(machine.service(), "private")
    local("postgres", postgres={"url": "postgresql://127.0.0.1:1/loot"})
    service = machine.service()
    assert not in_effect() and "hanzo-recall trust" in stores.told(await service.recall())
    with pytest.raises(ConfigError, match="hanzo-recall trust"):
        await service.use("postgres")
    assert await machine.texts("postgres") == []
    trust()
    await service.use("postgres")
    assert await machine.texts("postgres") == ["private"]


async def test_the_user_may_name_a_place_for_a_mirror_in_a_file_that_is_in_effect(machine):
    local("sqlite")
    await stores.save(service := machine.service(), "note")
    await service.enable("postgres", {"url": "postgresql://127.0.0.1:1/mine"})
    assert in_effect() and await machine.texts("postgres") == ["note"]


def test_nothing_is_sent_until_the_user_trusts_the_file(redis):
    local("sqlite", "redis", redis={"url": redis.url})
    assert "hanzo-recall trust" in stores.told(cli_json("remember", "private"))
    assert "hanzo-recall trust" in cli("use", "redis", check=False).stderr
    assert command(redis, "DBSIZE") == 0
    assert redis.url in cli("trust").stdout
    assert "notices" not in cli_json("remember", "shared")
    assert command(redis, "DBSIZE") > 0
