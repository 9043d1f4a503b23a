"""Every way in goes through the redactor."""

import json
from pathlib import Path

import pytest

from hanzo_recall import MemoryService
from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import limits
from hanzo_recall.service.briefing import briefing
from hanzo_recall.service.reminding import relevant
from hanzo_recall.transfer.importing import import_path
from tests.harness import agent, cli, cli_json, contents
from tests.test_credential_forms import NOISE, PEM
from tests.transfer.stored import another_service, everything, exported, lines, write
from tests.web.harness import Api, http_server, new_token

TOKEN = "ghp_" + NOISE
FIELDS = {"content": f"Push with {TOKEN}", "tags": [TOKEN], "metadata": {"a": [{TOKEN: TOKEN}]}, "thread": TOKEN}
HIDDEN = json.loads(json.dumps(FIELDS).replace(TOKEN, "[redacted]"))


def on_disk(home):
    return any(NOISE.lower().encode() in file.read_bytes().lower() for file in home.rglob("*") if file.is_file())


async def test_remember_and_update_redact_every_field_and_say_so(service, home):
    plain = await service.remember("The password is hunter2024")
    assert "redacted" not in plain
    for reply in await service.remember(**FIELDS), await service.update(plain["id"], **FIELDS):
        assert reply["redacted"] == list(FIELDS)
        assert (await service.get(reply["id"])).items() >= HIDDEN.items()
    assert not on_disk(home)


async def test_a_batch_is_redacted_memory_by_memory(service, home):
    plain, secret = (await service.remember_many([{"content": "plain"}, FIELDS]))["saved"]
    assert ("redacted" in plain, secret["redacted"]) == (False, list(FIELDS))
    assert (await service.get(secret["id"])).items() >= HIDDEN.items()
    assert not on_disk(home)


async def test_what_is_redacted_still_keeps_to_the_limits(service):
    saved = await service.remember("Two tags", tags=[TOKEN, TOKEN + "1"])
    assert (await service.get(saved["id"]))["tags"] == ["[redacted]"]
    with pytest.raises(InvalidInput, match="is over"):
        await service.remember("redis://:h2k9@db".rjust(limits.CONTENT_CHARS))
    with pytest.raises(InvalidInput, match="key: holds a credential"):
        await service.remember("A note", key=TOKEN)


async def test_a_plugin_with_six_members_never_sees_a_credential(tiny_plugin):
    async with MemoryService() as service:
        await service.store_memory(FIELDS["content"], FIELDS["metadata"])
        [found] = await service.retrieve_memory("Push")
    assert (found["content"], found["metadata"]) == (HIDDEN["content"], HIDDEN["metadata"])


async def test_the_tools_say_so_and_cannot_turn_it_off(home):
    async with agent() as tools:
        assert (await tools.call("remember", **FIELDS))["redacted"] == list(FIELDS)
        await tools.client.call_tool("remember", {"content": f"Pull with {TOKEN}", "redact": False})
    async with agent("--tools", "unified") as tools:
        for arguments in (
            {"action": "create", "content": TOKEN},
            {"action": "store", "facts": ["Plain", TOKEN]},
            {"action": "manage", "create_list": [{"content": TOKEN}]},
        ):
            assert (await tools.call("memory", **arguments))["redacted"] == ["content"]
    assert not on_disk(home)


def test_http_says_so_and_cannot_turn_it_off(home):
    token = new_token("writer")
    with http_server() as url:
        api = Api(url, token)
        assert api.call("remember", **FIELDS)["redacted"] == list(FIELDS)
        assert api.post("remember", content=TOKEN, redact=False).status_code == 400
    assert not on_disk(home)


def test_the_command_says_so_and_the_user_can_turn_it_off():
    assert "--no-redact" in cli("remember", f"One {TOKEN}").stdout
    kept = cli_json("remember", f"Two {TOKEN}", "--no-redact")["id"]
    assert cli_json("update", kept, "--thread", TOKEN, "--no-redact")["thread"] == TOKEN
    assert set(contents(cli_json("recall"))) == {"One [redacted]", f"Two {TOKEN}"}


async def test_only_the_users_own_config_turns_it_off(home):
    Path("hanzo_config.json").write_text('{"redact": false}')
    async with MemoryService() as service:
        assert "redacted" in await service.remember(TOKEN)
        assert "redact" in service.config.origin.notices[0]
    (home / ".hanzo" / "hanzo_config.json").write_text('{"redact": false, "embedding": {"enabled": false}}')
    async with MemoryService() as service:
        assert "redacted" not in await service.remember(TOKEN)
        assert (await import_path(service, write("a.txt", f"Use {TOKEN}")))["redacted"] == 0


def test_a_compaction_summary_loses_what_names_and_options_suggest():
    summary = "Ran export DB_PASS={0} and mysql -u root -p{0} shop.\n**Password:** {0}"
    cli("hook", "PostCompact", input=json.dumps({"compact_summary": summary.format("swordfish"), "session_id": "s"}))
    assert contents(cli_json("recall")) == [summary.format("[redacted]")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", f"---\ntags: [{TOKEN}]\ndb: {{password: swordfish}}\n---\n# {TOKEN}\nDB_PASS=swordfish"),
        ("a.txt", f"{TOKEN} DB_PASS=swordfish"),
        ("a.csv", f"content,password,thread\n{TOKEN},swordfish,{TOKEN}"),
        ("a.csv", "host,password\ndb,swordfish"),
        ("a.jsonl", lines({**FIELDS, "password": "swordfish"})),
        ("a.json", json.dumps({"results": [{"id": 1, "memory": TOKEN, "metadata": {"password": "swordfish"}}]})),
        ("a.jsonl", lines({"name": TOKEN, "entityType": TOKEN, "observations": ["DB_PASS=swordfish"]})),
        ("MEMORY.md", f"- [2026-01-02 10:00] {TOKEN} DB_PASS=swordfish"),
    ],
)
async def test_every_import_is_redacted(service, home, name, text):
    report = await import_path(service, write(name, text))
    assert report["redacted"] == report["added"] > 0
    assert "swordfish" not in await exported(service)
    assert not on_disk(home)
    assert (await import_path(service, name))["added"] == 0


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
async def test_a_key_that_is_longer_than_a_part_is_redacted_whole(service, name):
    key = PEM.replace("-----\n", "-----\nComment: mine\n\n" + f"{NOISE}\n" * 80, 1)
    assert (await import_path(service, write(name, f"Before\n{key}\nAfter")))["redacted"] == 1
    [memory] = await everything(service)
    assert memory["content"].endswith("Before\n[redacted]\nAfter")


async def test_a_stored_credential_stays_whole_but_is_masked_in_briefings_and_hooks(service):
    note = {"format_version": 1, "id": "a", "scope": "global", "created_at": "2026-01-02", **FIELDS}
    summary = {**note, "id": "b", "content": "Summary: export DB_PASS=swordfish", "tags": ["summary"]}
    assert (await import_path(service, write("old.jsonl", lines(note, summary))))["redacted"] == 0
    assert (await service.get("a")).items() >= FIELDS.items()
    async with another_service() as other:
        await import_path(other, write("new.jsonl", await exported(service)))
        assert await exported(other) == await exported(service)
    for context in await briefing(service), await relevant(service, "Push?"):
        assert "Push with [redacted]" in context
        assert NOISE not in context
        assert "swordfish" not in context
