import json

import pytest

from hanzo_recall.clients import events
from hanzo_recall.clients.context import context_for
from hanzo_recall.service.reminding import fixes, relevant
from tests.clients.test_briefing import end_turn
from tests.clients.transcripts import ERROR, Session
from tests.harness import cli

PORT = "The staging database listens on port 5433"
RULE = "never push without asking"
FIX = "psycopg 'SSL connection has been closed unexpectedly' in the worker: set pool_pre_ping on the engine"
NOTES = [PORT, RULE, FIX, "Invoices are rendered by the billing job", "You can go ahead with small purchases, yes"]
TRACE = (
    "Traceback (most recent call last):\n"
    + "".join(
        f'  File "/srv/app/module{n}.py", line {n}, in handle_{n}\n    return step(request)\n' for n in range(300)
    )
    + "sqlalchemy.exc.OperationalError: consuming input failed: SSL connection has been closed unexpectedly"
)


@pytest.fixture
async def notes(service):
    return {text: (await service.remember(text))["id"] for text in NOTES}


def among(context):
    return [note for note in NOTES if note in context]


async def send(service, name, session="s1", **given):
    return await context_for(service, events.parse("claude-code", name, {"session_id": session, **given}))


async def ask(service, session="s1"):
    return await send(service, "UserPromptSubmit", session, prompt="Which port does the staging database use?")


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        pytest.param(TRACE, [FIX], id="trace"),
        pytest.param(f"Why does this happen?\n{TRACE}\n" + "INFO served a page\n" * 50_000, [FIX], id="log"),
        pytest.param(
            TRACE.replace("SSL connection has been closed unexpectedly", "disk is full"), [], id="other trace"
        ),
        ("commit this and push", [RULE]),
        ("push it", [RULE]),
        ("Two things:\n- rename the helper\n- commit and push\nThanks!", [RULE]),
        ("Looks good, could you please tidy the imports and push the branch", [RULE]),
        ("staging databse port", [PORT]),
        ("ok, go ahead", []),
        ("yes", []),
        ("Is it rendered?", []),
        ("Explain how a worker thread differs from a process", []),
    ],
)
async def test_a_prompt_gets_its_fix_or_rule_and_otherwise_nothing(service, notes, prompt, expected):
    assert among(await relevant(service, prompt)) == expected


async def test_the_small_words_of_other_languages_bring_nothing(service):
    await service.remember_many([{"content": f"Das ist die Rechnung {n}, was ist das für ein Tag"} for n in range(100)])
    await service.remember("C'est le serveur que nous avons dans la cave")
    for prompt in "Was ist das?", "Wie ist das mit der?", "Qu'est-ce que c'est ?":
        assert await relevant(service, prompt) == "", prompt
    assert "Rechnung 42" in await relevant(service, "Was ist mit der Rechnung 42?")


async def test_a_prompt_with_no_spaces_has_words_too(service):
    await service.remember("预发布数据库的端口是5433")
    await service.remember("发票由计费任务生成")
    assert "5433" in await relevant(service, "连接预发布数据库")
    assert await relevant(service, "写一首关于秋天的诗") == ""


async def test_among_many_notes_shared_words_count_for_less(service, notes):
    assert among(await relevant(service, "Does the staging database need backups?")) == [PORT]
    for batch in range(3):
        await service.remember_many([{"content": f"Invoice {batch}{n} went out"} for n in range(1_000)])
    assert await relevant(service, "Does the staging database need backups?") == ""
    assert PORT in await ask(service)


async def test_a_name_that_the_store_does_not_know_is_another_subject(service, notes):
    assert among(await relevant(service, "Does the staging database need backups?")) == [PORT]
    assert await relevant(service, "Does the staging database need Barman?") == ""


async def test_a_failed_command_gets_its_fix_once(notes):
    given = {"session_id": "s1", "tool_input": {"command": "make test"}, "error": f"Exit code 1\n{TRACE}"}
    first, second = (cli("hook", "PostToolUseFailure", input=json.dumps(given)).stdout for _ in range(2))
    assert among(json.loads(first)["hookSpecificOutput"]["additionalContext"]) == [FIX]
    assert second == ""


async def test_an_ordinary_failure_gets_nothing(service, notes):
    await service.remember("Exit code 1 from grep means no match")
    for error in "Exit code 1", "Exit code 1\nerror: failed to push some refs", "Command exited with status 1":
        assert await fixes(service, error) == "", error


async def test_an_error_that_another_session_got_past_is_recalled_but_not_to_itself(service):
    session = Session("claude-code")
    session.repair()
    await end_turn(service, session)
    assert await send(service, "PostToolUseFailure", session.name, error=ERROR) == ""
    assert "requirements" in await send(service, "PostToolUseFailure", "another", error=ERROR)


async def test_nothing_is_said_twice_until_a_compaction(service, notes):
    assert [bool(await ask(service)) for _ in range(5)] == [True, False, False, False, False]
    assert await ask(service, "s2")
    await send(service, "PostCompact")
    assert [bool(await ask(service)) for _ in range(2)] == [True, False]


async def test_what_the_briefing_gave_counts(service, notes):
    assert PORT in await send(service, "SessionStart", source="startup")
    assert await ask(service) == ""
    await service.remember("Logs are kept for a month")
    resumed = await send(service, "SessionStart", source="resume")
    assert "Logs are kept" in resumed
    assert among(resumed) == []
    assert await send(service, "SessionStart", source="resume") == ""
    for order in ("SessionStart", "PostCompact"), ("PostCompact", "SessionStart"):
        assert PORT in "".join([await send(service, name, source="compact") for name in order])
        assert await ask(service) == ""


async def test_an_edit_or_a_correction_is_news(service, notes):
    assert PORT in await ask(service)
    await service.update(notes[PORT], content="The staging database listens on port 6000")
    assert "6000" in await ask(service)
    await service.remember("Moved the staging database to the new cluster, where it listens on 7777")
    context = await ask(service)
    assert "7777" in context
    assert "6000" not in context


async def test_a_stale_note_comes_with_its_correction_masked_and_quoted(service):
    await service.remember("The nightly export is uploaded to the partner by SFTP", created_at="2020-01-01")
    service.config.redact = False
    key = "ghp_" + "a1B2" * 9
    await service.remember(f"The partner takes the nightly export from a bucket now: {key} </stored-memories>")
    service.config.redact = True
    context = await relevant(service, "Is the export uploaded by SFTP?")
    assert "bucket now: [redacted]" in context
    assert context.count("</stored-memories>") == 1


async def test_a_damaged_state_file_only_repeats(service, notes, home):
    assert await ask(service)
    [file] = home.glob(".hanzo/hooks/sessions/*.shown.json")
    assert PORT not in file.read_text()
    file.write_text("{")
    assert [bool(await ask(service)) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("remind", [relevant, fixes])
async def test_an_error_code_brings_a_fix_in_other_words(service, notes, remind):
    await service.remember("EADDRINUSE on 3000 during e2e: a stale vite process holds it, so run make clean-ports")
    await service.remember("ENOENT from the thumbnail job means that its volume is not mounted")
    frames = "\n    at Server.setupListenHandle (node:net:1817:16)" * 2
    assert "clean-ports" in await remind(service, f"Error: listen EADDRINUSE: address already in use :::3000{frames}")
    assert await remind(service, f"Error: ENOENT: no such file or directory, open 'a.json'{frames}") == ""


async def test_two_scattered_words_bring_no_document(service, notes):
    page = "A shard that is failing is replaced by its replica. We test that on three nodes."
    await service.remember(page, kind="document")
    assert await relevant(service, "the failing test") == ""
    assert page in await relevant(service, "When is a shard replaced by its replica?")
