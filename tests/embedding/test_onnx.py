"""The real model."""

import json
import subprocess
import sys

import apsw
import pytest

from hanzo_recall.embedding import parts
from tests.embedding.stand_ins import OTHERS, SHRIMP, nearest, save_without_vectors, service_with
from tests.harness import agent, cli_json, contents

pytestmark = pytest.mark.usefixtures("model")


async def vectors(text=SHRIMP, **settings):
    async with service_with(**settings) as service:
        return (await service.meaning.of_memories([text]))[0], (await service.meaning.of_queries([text]))[0]


async def test_the_first_answer_of_a_server_uses_meaning(configure):
    await save_without_vectors([SHRIMP, *OTHERS])
    configure()
    async with agent() as client:
        reply = await client.call("recall", query="seafood allergy")
    assert contents(reply)[0] == SHRIMP
    assert "notices" not in reply


async def test_the_command_line_embeds_what_was_saved_without_vectors(configure):
    await save_without_vectors([SHRIMP, *OTHERS])
    configure()
    assert contents(cli_json("recall", "seafood allergy"))[0] == SHRIMP
    assert cli_json("status")["meaning"] == {
        "state": "on",
        "model": "Xenova/all-MiniLM-L6-v2",
        "embedded": 4,
        "total": 4,
    }


async def test_a_long_text_is_found_by_its_last_part():
    text = "The committee reviewed the quarterly figures and adjourned until later. " * 300
    text += "the spare key is under the blue pot"
    async with service_with() as service:
        for each in text, *OTHERS:
            await service.remember(each)
        assert await nearest(service, "where is the extra key kept?") == [text]
        reply = await service.recall("where is the extra key kept?")
        assert "blue pot" in contents(reply)[0]
        [record] = await (await service.store()).read(ids=[reply["memories"][0]["id"]])
    assert len(record.vectors.data) == 384 * len(parts.starts(text))


async def test_no_token_is_cut_off_at_the_window():
    start = "a-b-c " * 70
    assert (await vectors(start + "shrimp", window=64))[0] != (await vectors(start + "cello", window=64))[0]


async def test_special_tokens_and_odd_characters_are_plain_text():
    async with service_with() as service:
        for text in "It ends with <|endoftext|> here", "\u200b\ufffd", "x" * 600 + " " * 2_000 + "🙂" * 300:
            assert "notices" not in await service.remember(text)
            assert await nearest(service, text) == [text]
        marked, plain = await service.meaning.of_memories(["one [SEP] two", "one [ sep ] two"])
    assert marked == plain


async def test_a_vector_does_not_depend_on_its_batch():
    async with service_with() as service:
        together = await service.meaning.of_memories([*OTHERS, SHRIMP, "word " * 90])
        assert together[3:4] == await service.meaning.of_memories([SHRIMP])


async def test_the_same_files_are_the_same_model_wherever_they_are(folder):
    assert await vectors(model="../model") == await vectors()
    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    assert (await vectors(model=str(folder)))[0].model != (await vectors())[0].model


@pytest.mark.parametrize(
    ("file", "content", "settings"),
    [
        (
            "1_Pooling/config.json",
            {"pooling_mode_cls_token": True, "pooling_mode_max_tokens": False},
            {"pooling": "cls"},
        ),
        ("1_Pooling/config.json", {"pooling_mode": "lasttoken"}, {"pooling": "last"}),
        ("sentence_bert_config.json", {"max_seq_length": 16}, {"window": 16}),
        (
            "config_sentence_transformers.json",
            {"prompts": {"query": "query: ", "passage": "passage: "}},
            {"query_prefix": "query: ", "document_prefix": "passage: "},
        ),
    ],
)
async def test_a_model_is_run_as_its_files_or_the_settings_say(folder, file, content, settings):
    text = " ".join(OTHERS)
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text(json.dumps(content))
    described, plain = await vectors(text, model=str(folder)), await vectors(text)
    assert described == await vectors(text, **settings)
    assert all(a.data != b.data and a.model != b.model for a, b in zip(described, plain, strict=True))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"model": "./missing"}, "must hold tokenizer.json"),
        ({"model": "../model", "file": "vocab.onnx"}, "vocab.onnx"),
        ({"model": "../model", "file": "config.json"}, "model's files"),
        ({"model": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE"),
        ({"batch_size": 8}, "embedding.batch_size is not a setting"),
        ({"embedder": "onyx"}, "onnx, openai"),
    ],
)
async def test_a_model_that_cannot_load_leaves_keywords_working(folder, settings, said):
    async with service_with(**settings) as service:
        assert said in (await service.remember(SHRIMP))["notices"][0]
        reply = await service.recall("shrimp")
        assert (await service.status())["meaning"]["state"] == "failed"
    assert contents(reply) == [SHRIMP]
    assert "meaning is off" in reply["notices"][0]


def test_telemetry_is_off_before_the_runtime_is_imported(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    script = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
import hanzo_recall.embedding.onnx
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1"]


async def test_a_texts_own_words_are_nearest_with_no_sqlite_extension(monkeypatch):
    class WithoutExtensions(apsw.Connection):
        enable_load_extension = load_extension = None

    monkeypatch.setattr(apsw, "Connection", WithoutExtensions)
    monkeypatch.setitem(sys.modules, "sqlite3", None)
    bread, tyres = "Feed the sourdough starter every morning", "Winter tyres go on in November"
    async with service_with() as service:
        saved = [(await service.remember(text))["id"] for text in (tyres, bread, SHRIMP)]
        first = (await service.recall(bread))["memories"][0]
        assert first["id"] == saved[1]
        assert contents(await service.recall("seafood allergy")) == [SHRIMP]
