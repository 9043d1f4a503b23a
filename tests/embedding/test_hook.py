"""The prompt hook uses a model only if it is on this machine already."""

import json

from tests.harness import cli

NOTE = "Customers can cancel their subscription at any time"


def ask(prompt):
    done = cli("hook", "UserPromptSubmit", input=json.dumps({"prompt": prompt}))
    assert not done.stderr
    return done.stdout


def test_it_finds_a_paraphrase(model, configure):
    configure(model=str(model))
    cli("remember", NOTE)
    paraphrase = "May clients terminate a membership whenever they like?"
    assert NOTE in ask(paraphrase)
    configure(enabled=False)
    assert ask(paraphrase) == ""


async def test_it_downloads_nothing(service, hub):
    await service.remember(NOTE)
    assert NOTE in ask("Can customers cancel a subscription?")
    assert not hub.requests


async def test_it_sends_no_prompt_to_an_endpoint(service, endpoint, configure):
    await service.remember(NOTE)
    configure(url=endpoint.url, model="any")
    assert NOTE in ask("Can customers cancel a subscription?")
    assert not endpoint.requests


async def test_a_broken_model_leaves_keywords(service, folder, configure):
    await service.remember(NOTE)
    (folder / "tokenizer.json").write_text("junk")
    configure(model=str(folder))
    assert NOTE in ask("Can customers cancel a subscription?")
