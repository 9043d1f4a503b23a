import json
import random
from pathlib import Path

import pytest

from hanzo_recall.clients import capture, events
from hanzo_recall.model.rules import grade_of
from hanzo_recall.service.briefing import BRIEFING_BYTES, briefing
from hanzo_recall.transfer.importing import import_path
from tests.clients.transcripts import ENDS, Session


def entries(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def shown(text):
    return [each["content"] for each in entries(text)]


async def end_turn(service, session):
    given = {"session_id": session.name, "cwd": session.folder, "transcript_path": str(session.file)}
    await capture.capture(service, events.parse(session.client, ENDS[session.client], given), "")


async def compact(service, summary):
    given = {"session_id": "s1", "compact_summary": f"<analysis>Hmm.</analysis>\n<summary>{summary}</summary>"}
    await capture.capture(service, events.parse("claude-code", "PostCompact", given), "")


@pytest.mark.parametrize(
    "text",
    [
        "Never push without asking",
        "Don’t touch the vendor folder.",
        "The user prefers tabs",
        "I like short commit subjects",
        "**Convention:** one class a file",
        "Migrations must be reversible",
        "From now on, squash on merge",
        "No emoji in replies",
        "Ask the owner before deleting a branch",
        "Use uv, not pip",
        "Vor dem Commit immer die Tests ausführen",
        "«Всегда запускай тесты»",
        "¡Nunca subas secretos!",
        "Règle\xa0:\xa0toujours lancer les tests",
        "提交前必须运行测试",
    ],
)
def test_a_rule_is_known_by_its_grammar(text):
    assert grade_of({"content": text})
    assert not grade_of({"content": text, "kind": "document"})


@pytest.mark.parametrize(
    "text",
    [
        "Staging listens on 5433",
        "The nightly job never finished, so we restarted it",
        "Tokens never expired on staging; fixed today",
        "No longer on Heroku",
        "TypeError: keys must be strings. Fix: cast them first",
        "The report runs every night at two",
    ],
)
def test_a_fact_or_an_event_is_no_rule(text):
    assert not grade_of({"content": text})


async def test_old_rules_lead_and_reading_them_does_not_grow_with_the_store(service, monkeypatch):
    rules = ["Never push without asking", "The user prefers short answers"]
    for text in rules:
        await service.remember(text, created_at="2019-03-04")
    await service.remember("Kebab case for branches", tags=["conventions"], created_at="2019-03-04")
    await service.remember_many([{"content": f"Invoice {n} went out"} for n in range(1_000)])
    store, read = await service.store(), []
    scan = type(store).scan

    async def counting(*arguments, **options):
        read.extend(records := await scan(*arguments, **options))
        return records

    monkeypatch.setattr(type(store), "scan", counting)
    contents = shown(await briefing(service))
    assert set(contents[:3]) == {*rules, "Kebab case for branches"}
    assert "Invoice" in contents[3]
    assert 3 < len(read) < 100


async def test_an_edit_makes_or_unmakes_a_rule(service):
    saved = await service.remember("The changelog is in docs", created_at="2019-03-04")
    await service.remember("Staging listens on 5433")
    await service.update(saved["id"], content="Always update the changelog")
    assert shown(await briefing(service)) == ["Always update the changelog", "Staging listens on 5433"]
    await service.update(saved["id"], content="The changelog is gone")
    assert shown(await briefing(service)) == ["Staging listens on 5433", "The changelog is gone"]


async def test_imports_put_no_fragments_in_it(service):
    await service.remember("Staging listens on 5433", created_at="2019-03-04")
    Path("guide.md").write_text("# Guide\n\nNever call `close` twice.\n\n## More\n\nAlways pass a timeout.")
    session = Session("claude-code")
    session.turn("Always explain how the parser handles nested lists", "Now let me generate the patch:")
    for path in Path("guide.md"), session.file:
        assert (await import_path(service, path))["scopes"]
    assert shown(await briefing(service)) == ["Staging listens on 5433"]


async def test_it_says_where_the_last_session_left_off(service):
    await service.remember("Staging listens on 5433")
    await service.remember("Never push without asking")
    session = Session("claude-code")
    session.repair()
    answer = "The retries now back off. " * 8 + "A long sentence " * 9 + "follows. Now let me generate the patch:"
    session.turn("Make the upload worker back off between retries", answer)
    await end_turn(service, session)
    rule, last, note = entries(await briefing(service))
    assert (rule["content"], note["content"]) == ("Never push without asking", "Staging listens on 5433")
    assert last["last_session"]
    assert (
        last["content"]
        == ("User: Make the upload worker back off between retries\nAgent: " + "The retries now back off. " * 8).strip()
    )
    assert len(entries(await briefing(service, new_session=False))) == 2


async def test_seven_compactions_give_one_summary_and_the_notes_stay(service):
    notes = [f"The {name} service is written in Go" for name in "abcdefghij"]
    for note in notes:
        await service.remember(note)
    for n in range(7):
        await compact(
            service, "1. Primary Request:\n" + "Much was asked. " * 200 + f"\n8. Current Work:\nStep {n} is next."
        )
    text = await briefing(service)
    assert [each["content"] for each in entries(text) if "last_session" in each] == [
        "8. Current Work:\nStep 6 is next."
    ]
    assert all(note in text for note in notes)


async def test_a_stale_rule_comes_with_its_corrections(service):
    chain = [
        "Always deploy the storefront on Tuesdays",
        "Storefront deploys moved from Tuesdays to Thursdays",
        "Storefront deploys moved from Thursdays to Mondays",
    ]
    for day, text in enumerate(chain, 1):
        await service.remember(text, created_at=f"2020-01-0{day}")
    await service.remember_many([{"content": f"Invoice {n} went out"} for n in range(200)])
    first = entries(await briefing(service))[0]
    assert {first["content"], *(each["content"] for each in first["later"])} == set(chain)


@pytest.mark.parametrize("seed", range(4))
async def test_it_fits_and_says_nothing_twice(service, seed):
    chance = random.Random(seed)
    words = ["never", "always", "deploy", "缓存", "größe", '"quoted"', "</b>", "queue", "index", "🙂", "build", "port"]
    texts = {f"{' '.join(chance.choices(words, k=chance.choice([3, 12, 300])))} #{n}" for n in range(80)}
    await service.remember_many([{"content": text, "pinned": chance.random() < 0.2} for text in sorted(texts)])
    await compact(service, "进行中。" * 500)
    text = await briefing(service)
    assert BRIEFING_BYTES / 2 < len(text.encode()) <= BRIEFING_BYTES
    ids = [each["id"] for entry in entries(text) for each in (entry, *entry.get("later", ())) if "content" in each]
    assert len(ids) == len(set(ids))


async def test_a_preview_reads_one_project_and_global(service):
    for scope in "project/a", "project/b", "global":
        await service.remember(f"Saved under {scope}", scope=scope)
    text = await briefing(service, "project/a")
    assert ["project/a" in text, "project/b" in text, "under global" in text] == [True, False, True]
