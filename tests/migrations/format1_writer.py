"""Run by the format 1 release: fills a store, prints what it holds, and tries to save again for each line of input."""

import asyncio
import json
import sys
from pathlib import Path

from hanzo_recall import MemoryService, RecallError
from hanzo_recall.access import tokens
from hanzo_recall.model import times
from hanzo_recall.model.record import Vectors
from hanzo_recall.plugins.protocol import FORMAT
from hanzo_recall.transfer.exporting import export_lines
from hanzo_recall.transfer.importing import import_path
from hanzo_recall.writing.adding import Draft, add


async def exported(service):
    return [json.loads(line) async for line in export_lines(service)]


async def fill(service):
    async def save(content, by=service, **options):
        return (await by.remember(content, **options))["id"]

    store = await service.store()
    token, secret = await tokens.create(store, "bot", write=["team"], read=["global"])
    plan = await save("The plan is Basic", created_at="2020-01-01", pinned=True)
    office = await save("The office opens at eight", token.view(service), scope="team", tags=["b", "a"], thread="t")
    earlier = times.to_text(times.now())
    await save("The plan is Pro", supersedes=[plan])
    await service.update(office, content="The office opens at nine", metadata={"n": None, "big": 2**70})
    await token.view(service).update(office, tags=["c", "a"], links=[{"id": plan, "type": "fixes"}])
    restored, forgotten = await save("Restored"), await save("Forgotten")
    await service.forget([restored, forgotten])
    await service.restore([restored])
    await save("Expired", expires_at="2020-01-01")
    await save("What the session did", tags=["summary"], thread="session-1")
    await add(store, [Draft({"content": "Embedded", "scope": "global"}, Vectors("model", 4, bytes([127, 0, 0, 0])))])
    await add(store, [Draft({"content": f"Filler {n}", "scope": "filler"}) for n in range(30)])

    Path("docs").mkdir()
    Path("docs/guide.md").write_text("---\ntags: [draft]\n---\n# Kept\nStays\n# Dropped\nGoes")
    Path("docs/CLAUDE.md").write_text("Never push without asking")
    chat = {"content": "Why is it slow?", "thread": "chat", "metadata": {"role": "user"}}
    Path("docs/chat.jsonl").write_text(json.dumps(chat))
    await import_path(service, "docs")
    before_import = await exported(service)
    Path("docs/guide.md").write_text("---\ntags: [final]\n---\n# Added\nComes\n# Kept\nStays")
    Path("docs/more.jsonl").write_text(json.dumps({"content": "Restored", "tags": ["again"]}))
    await import_path(service, "docs")
    return {
        "token": secret,
        "office": await service.get(office),
        "earlier": earlier,
        "then": await service.recall(as_of=earlier, scope="*"),
        "before_import": before_import,
        "export": await exported(service),
    }


async def main():
    assert FORMAT == 1
    async with MemoryService() as service:
        held = await fill(service)
        for mirror in sys.argv[1:]:
            await service.enable(mirror)
        print(json.dumps(held), flush=True)
        while sys.stdin.readline():
            try:
                print(json.dumps(await service.remember("From the old server", scope="late")), flush=True)
            except RecallError as error:
                print(json.dumps({"error": str(error)}), flush=True)


asyncio.run(main())
