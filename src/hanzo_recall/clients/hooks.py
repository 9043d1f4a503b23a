"""Claude Code's hooks. One runs before each prompt, so it imports little and never blocks the prompt."""

import asyncio
import json
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from hanzo_recall.config import load_config
from hanzo_recall.errors import InvalidInput, RecallError
from hanzo_recall.model import limits
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.credentials import redact
from hanzo_recall.notices import gathering
from hanzo_recall.service import MemoryService
from hanzo_recall.service.briefing import briefing, relevant

_TIMEOUT_SECONDS = 8
_MAX_INPUT_BYTES = 64 * 2**20
_SUMMARY_TAG = "summary"


def run_hook(arguments: Sequence[str]) -> NoReturn:
    """`EVENT [--config FILE]`. It exits 0 whatever happens, since any other code can block the prompt."""
    deadline = threading.Timer(_TIMEOUT_SECONDS, os._exit, [0])
    deadline.start()
    try:
        event, *options = arguments or [""]
        config = options[options.index("--config") + 1] if "--config" in options else None
        with redirect_stdout(sys.stderr):
            context = asyncio.run(_handle(event, json.loads(sys.stdin.buffer.read(_MAX_INPUT_BYTES)), config))
        sys.stdout.buffer.write(f"{context}\n".encode() if context else b"")
        sys.stdout.buffer.flush()
    except BaseException as error:  # noqa: BLE001
        print(f"hanzo-recall hook: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)


async def _handle(event: str, given: dict[str, Any], config_file: str | None) -> str:
    event = event.replace("-", "").replace("_", "").lower()
    folder = Path(os.environ.get("CLAUDE_PROJECT_DIR") or given.get("cwd") or Path.cwd())
    try:
        config = load_config(config_file, folder)
        # Loading a model would take several times as long as the rest. A server embeds the summaries.
        config.embedding.enabled = False
        # Not `async with`, which would open every mirror.
        service = MemoryService(config, caller=Caller.working_in(folder), migrate=False)
        try:
            with gathering() as notices:
                context = await _respond(service, event, given)
        finally:
            await service.shutdown()
        return "\n".join([context, *notices]).strip() if event == "sessionstart" else context
    except RecallError as error:
        if event == "sessionstart":
            return f"Saved memories are unavailable: {error}"
        raise


async def _respond(service: MemoryService, event: str, given: dict[str, Any]) -> str:
    match event:
        case "sessionstart":
            return await briefing(service)
        case "userpromptsubmit":
            return await relevant(service, given["prompt"].encode(errors="replace").decode())
        case "postcompact":
            await _save_summary(service, given["compact_summary"], given.get("session_id"))
            return ""
    raise InvalidInput("The events are SessionStart, UserPromptSubmit and PostCompact.")


async def _save_summary(service: MemoryService, summary: str, session: str | None) -> None:
    text = summary.encode(errors="replace").decode()
    if service.config.redact:
        text = redact(text, captured=True)
    for start in range(0, len(text), limits.CONTENT_CHARS):
        await service.remember(
            text[start : start + limits.CONTENT_CHARS], tags=[_SUMMARY_TAG], thread=session, kind="conversation"
        )
