"""Answering a client's hook. One runs before each prompt, so it imports little and never blocks the prompt."""

import asyncio
import json
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import NoReturn

from hanzo_recall.clients import events, state
from hanzo_recall.clients.context import context_for
from hanzo_recall.clients.events import Event
from hanzo_recall.config import PluginConfig, load_config
from hanzo_recall.embedding.loading import starts_quickly
from hanzo_recall.errors import RecallError
from hanzo_recall.model import times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.credentials import redact
from hanzo_recall.notices import gathering
from hanzo_recall.service import MemoryService

_TIMEOUT_SECONDS = 8
_MAX_INPUT_BYTES = 64 * 2**20
_ERROR_CHARS = 500


def run_hook(arguments: Sequence[str]) -> NoReturn:
    """`EVENT [--client NAME] [--config FILE]`. It exits 0 whatever happens, since another code can block the prompt."""
    client = _option(arguments, "--client") or "claude-code"
    client, name, context = events.SPELLINGS.get(client, client), "", ""

    def give_up() -> None:
        _record_run(client, name, f"It gave up after {_TIMEOUT_SECONDS} seconds.")
        _exit(events.render(client, name, ""))

    threading.Timer(_TIMEOUT_SECONDS, give_up).start()
    # Importing NumPy starts a thread for each core, which costs more than the little arithmetic here.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        name = events.event_name(client, arguments[0] if arguments else "")
        event = events.parse(client, name, json.loads(sys.stdin.buffer.read(_MAX_INPUT_BYTES)))
        if event and not ("--plugin" in arguments and _has_own_hook(name)):
            with redirect_stdout(sys.stderr):
                context = asyncio.run(_handle(event, _option(arguments, "--config")))
            _record_run(client, name)
    except BaseException as error:  # noqa: BLE001
        known = isinstance(error, RecallError)
        if known and name.lower() == "sessionstart":
            context = f"Saved memories are unavailable: {error}"
        _record_run(client, name, str(error) if known else f"{type(error).__name__}: {error}")
    finally:
        _exit(events.render(client, name, context))


def _option(arguments: Sequence[str], name: str) -> str | None:
    for argument, following in zip(arguments, [*arguments[1:], None], strict=False):
        if argument == name or argument.startswith(f"{name}="):
            return argument.partition("=")[2] or following
    return None


def _has_own_hook(name: str) -> bool:
    from hanzo_recall.clients.plugin import hook_is_connected

    return hook_is_connected(name)


def _record_run(client: str, name: str, error: str | None = None) -> None:
    """Record the run for `doctor`, since clients hide the errors of a hook that exits with 0."""
    run = {"event": name, "at": times.to_text(times.now())}
    if client in events.EVENTS:
        state.save(state.client_file(client, "run"), run)
        if error:
            state.save(state.client_file(client, "error"), run | {"message": redact(error)[:_ERROR_CHARS]})
    if error:
        with suppress(OSError):
            print(f"hanzo-recall hook: {error}", file=sys.stderr, flush=True)


def _exit(output: str) -> NoReturn:
    try:
        sys.stdout.buffer.write(f"{output}\n".encode() if output else b"")
        sys.stdout.buffer.flush()
    finally:
        os._exit(0)


async def _handle(event: Event, config_file: str | None) -> str:
    config = load_config(config_file, event.folder)
    # Only a prompt is worth the time that a model takes to load. A server embeds what a hook saves.
    config.embedding.enabled = event.kind == "prompt" and event.takes_context and _has_quick_model(config)
    # Not `async with`, which would open every mirror.
    service = MemoryService(config, caller=Caller.working_in(event.folder), migrate=False)
    service.meaning.catches_up = False
    context = ""
    try:
        with gathering() as notices:
            if event.takes_context or event.kind == "compaction":
                context = await context_for(service, event)
            if event.kind in ("turn_end", "compaction") or event.client == "cursor":
                from hanzo_recall.clients.capture import capture

                await capture(service, event, context)
    finally:
        await service.shutdown()
    if event.kind == "session_start":
        state.remove_old_sessions()
        return "\n".join([context, *notices]).strip()
    return context if event.takes_context else ""


def _has_quick_model(config: PluginConfig) -> bool:
    """Keywords still work when the model or its settings are broken."""
    with suppress(RecallError, OSError, ImportError):
        return starts_quickly(config)
    return False
