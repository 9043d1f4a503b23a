import asyncio
import json

import pytest

from hanzo_recall.access import tokens
from hanzo_recall.errors import BackendError, InvalidInput
from tests.harness import cli, cli_json, contents


def test_create_list_and_revoke(home):
    made = cli_json("token", "create", "build bot", "--read", "docs", "--write", "team/*")
    text = made.pop("token")
    assert (made["read"], made["write"], made["admin"]) == (["docs"], ["team/*"], False)
    assert cli_json("token", "list") == {"tokens": [made]}
    assert not any(text[-40:].encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert made["private"] in cli("token", "revoke", "build bot").stdout
    assert "no token named" in cli("token", "revoke", "build bot", check=False).stderr


def test_plain_output_is_the_token_alone_and_a_wide_grant_is_pointed_out():
    done = cli("token", "create", "backup", "--read", "*")
    assert done.stdout.startswith("hr_")
    assert len(done.stdout.split()) == 1
    assert "every other token's private scope" in done.stderr


async def test_only_the_exact_text_of_a_live_token_passes(service):
    store = await service.store()
    token, text = await tokens.create(store, "one")
    _, other = await tokens.create(store, "two")
    assert await tokens.verify(store, text) == token
    for wrong in "", "hr_", text[:-1], text + "0", text.upper(), text[:19] + other[19:], token.hash, "é\0":
        assert await tokens.verify(store, wrong) is None
    await tokens.revoke(store, "one")
    assert await tokens.verify(store, text) is None


async def test_a_name_used_again_inherits_nothing_unless_told_to(service):
    store = await service.store()
    first, first_text = await tokens.create(store, "bot")
    await first.view(service).remember("from the first holder")
    await tokens.revoke(store, "bot")
    second, _ = await tokens.create(store, "bot")
    heir, _ = await tokens.create(store, "heir", private=first.grants.private)
    assert contents(await second.view(service).recall(scope="*")) == []
    assert contents(await heir.view(service).recall()) == ["from the first holder"]
    assert await tokens.verify(store, first_text) is None


async def test_one_name_is_given_out_once(service):
    store = await service.store()
    made = await asyncio.gather(*(tokens.create(store, "same") for _ in range(5)), return_exceptions=True)
    assert sum(isinstance(each, InvalidInput) for each in made) == 4


@pytest.mark.parametrize(
    ("name", "grants"),
    [
        ("", {}),
        ("a\nb", {}),
        ("x" * 65, {}),
        ("ok", {"private": "*"}),
        ("ok", {"private": "private/*"}),
        ("ok", {"read": [""]}),
        ("ok", {"write": ["project"]}),
    ],
)
async def test_bad_names_and_grants_are_refused(service, name, grants):
    store = await service.store()
    with pytest.raises(InvalidInput):
        await tokens.create(store, name, **grants)
    assert await tokens.every(store) == []


async def test_a_token_in_a_newer_format_is_refused(service):
    store = await service.store()
    _, text = await tokens.create(store, "one")
    [(key, note)] = (await store.state("shared/token/")).items()
    await store.swap_state(key, note, json.dumps(json.loads(note) | {"format": 2}))
    with pytest.raises(BackendError, match="newer"):
        await tokens.verify(store, text)
