"""Making files to import, and looking at what a store holds."""

import json
from pathlib import Path

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.model.memory import is_live
from hanzo_recall.transfer.exporting import export_lines

SAMPLES = Path(__file__).parent / "samples"


def write(name, content):
    file = Path(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def sample(name):
    return json.loads((SAMPLES / name).read_bytes())


def another_service(name="other.db"):
    settings = {"sqlite": {"path": str(Path(name).absolute())}}
    return MemoryService(PluginConfig(backend_configs=settings, embedding={"enabled": False}))


async def exported(service, **filters):
    return "".join([line async for line in export_lines(service, **filters)])


async def everything(service, **filters):
    return [json.loads(line) async for line in export_lines(service, **filters)]


async def live(service):
    """The live memories by their content, in the order of their threads."""
    memories = sorted(filter(is_live, await everything(service)), key=lambda memory: memory.get("position", 0))
    return {memory["content"]: memory for memory in memories}
