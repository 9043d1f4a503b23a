"""The first use, with an empty cache."""

import shutil
import subprocess
import sys

from tests.embedding.stand_ins import SHRIMP, eventually
from tests.harness import agent, cli_json, contents
from tests.servers.process import wait_until


def test_a_download_outlives_its_command_and_is_the_last_request(hub, tmp_path):
    hub.awake.clear()
    assert "being downloaded" in cli_json("remember", SHRIMP)["notices"][0]
    hub.awake.set()
    wait_until(lambda: any(tmp_path.glob("cache/*/snapshots/*/onnx/*.onnx")), "the download")
    for path, headers, _ in hub.requests:
        assert "/Xenova/" in path
        assert "agent/" not in headers["User-Agent"]
    hub.requests.clear()
    reply = cli_json("recall", "seafood allergy")
    assert contents(reply) == [SHRIMP]
    assert "notices" not in reply
    assert not hub.requests


def test_another_programs_copy_of_the_larger_weights_is_not_used(hub, model, tmp_path):
    theirs = tmp_path / "cache/models--Xenova--all-MiniLM-L6-v2/snapshots/theirs"
    (theirs / "onnx").mkdir(parents=True)
    shutil.copy(model / "tokenizer.json", theirs)
    (theirs / "onnx/model.onnx").write_bytes(b"not the weights that the default stands for")
    assert "notices" not in cli_json("enable", "memory")
    assert any(tmp_path.glob("cache/*/snapshots/*/onnx/model_quantized.onnx"))


async def test_a_server_works_through_a_failed_download_and_tries_again(hub):
    hub.awake.clear()
    hub.faults = [(404, b"", {})]
    async with agent() as client:
        assert "meaning is off" in (await client.call("remember", content=SHRIMP))["notices"][0]
        assert contents(await client.call("recall", query="shrimp")) == [SHRIMP]
        hub.awake.set()

        async def failed():
            return "could not be downloaded" in str(await client.call("recall", query="shrimp"))

        async def found():
            return contents(await client.call("recall", query="seafood allergy")) == [SHRIMP]

        await eventually(failed)
        await eventually(found)


def test_catching_up_waits_for_the_download(hub):
    script = """
import asyncio, hanzo_recall
async def main():
    async with hanzo_recall.MemoryService() as service:
        await service.meaning.catch_up()
        print((await service.meaning.status())["state"])
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "on"
