"""Saving what a hook captures: the turns since the last run, and the summary of a compaction."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from hanzo_recall.atomic import read_json_object
from hanzo_recall.clients import state
from hanzo_recall.clients.events import Event
from hanzo_recall.errors import InvalidInput
from hanzo_recall.export_format import checked
from hanzo_recall.model import labels, limits
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.credentials import redact, redacted_fields
from hanzo_recall.model.scopes import Scopes
from hanzo_recall.service import MemoryService
from hanzo_recall.transfer.readers.streaming import RECORD_BYTES, loads
from hanzo_recall.transfer.reading import MALFORMED
from hanzo_recall.transfer.transcripts.known import as_first_saved
from hanzo_recall.transfer.transcripts.reader import TRANSCRIPTS
from hanzo_recall.transfer.transcripts.recalled import Recalled
from hanzo_recall.transfer.transcripts.turns import Transcript, Turn, without_insertions
from hanzo_recall.writing.adding import Draft, add

_HEAD_BYTES = 2**19
_FIRST_BYTES, _FIRST_TURNS = 2**18, 20
"""How far back the first run in a session looks. The rest is for `import`."""
_LATER_BYTES, _LATER_TURNS = 2**24, 500
"""How far a later run catches up, as after an outage."""
_ANALYSIS = re.compile(r"\A\s*<analysis>(?:.*?</analysis>|.*?(?=\n<summary>)|.*)", re.DOTALL)


def is_left_out(caller: Caller, no_capture: Sequence[str]) -> bool:
    """A project is left out under any of its names, and a submodule along with its parent."""
    names = [*caller.project.scopes, *caller.project.inherited] if caller.project else []
    return any(scope in Scopes(no_capture) for scope in [caller.home, *names])


async def capture(service: MemoryService, event: Event, context: str) -> None:
    """`context` is what the hook tells the model."""
    if is_left_out(service.caller, service.config.no_capture):
        if event.kind == "turn_end" and event.transcript and event.transcript.is_file():
            # These turns stay out even if capture is turned on again.
            state.save(_position_file(event), {"offset": event.transcript.stat().st_size})
        return
    redacted: Callable[[str], str] = partial(redact, captured=True) if service.config.redact else str
    if context and event.takes_context:
        _save_recalled(event, context)
    if event.kind == "compaction":
        await _save(service, event, _summary(event, redacted))
    elif event.kind == "turn_end":
        if not await _save_collected(service, event, redacted) and event.transcript:
            await _save_turns(service, event, event.transcript, redacted)
    elif event.kind != "session_start":
        _collect(event, redacted)


def _summary(event: Event, redacted: Callable[[str], str]) -> Iterator[dict[str, Any]]:
    """A session has one summary. Each covers the ones before it, which stay in its history."""
    text = _ANALYSIS.sub("", event.text)
    before, opening, rest = text.partition("<summary>")
    if opening and (not before.strip() or before.endswith("\n")):
        text = rest.rpartition("</summary>")[0] or rest
    recalled = Recalled(read_json_object(_position_file(event)).get("recalled", ()))
    if text := redacted(recalled.removed_from(without_insertions(text))).strip()[: limits.CONTENT_CHARS]:
        key = f"{event.client}/summary/{event.session or labels.digest(text)}"
        fields = {"content": text, "kind": "conversation", "tags": ["summary"], "thread": event.session, "key": key}
        yield fields | {"metadata": {"client": event.client}}


def _position_file(event: Event) -> Path:
    return state.session_file(event.client, event.session or str(event.transcript), "position")


async def _save_turns(service: MemoryService, event: Event, file: Path, redacted: Callable[[str], str]) -> None:
    """The saved offset is the start of the last turn, which may go on, or may not be written out yet."""
    if not file.is_file():
        # A session that the user runs without a transcript is not kept here either.
        return
    position = read_json_object(_position_file(event))
    with file.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        resumes = 0 <= position.get("offset", -1) <= size
        earliest, window, most = (
            (position["offset"], _LATER_BYTES, _LATER_TURNS) if resumes else (0, _FIRST_BYTES, _FIRST_TURNS)
        )
        while True:
            start = 0 if file.suffix == ".json" else max(earliest, size - window)
            transcript = _opened(event, file, stream, start, position.get("recalled", ()))
            offset = _read(transcript, stream, start, whole=file.suffix == ".json")
            if transcript.turns or start <= earliest:
                break
            window *= 4
    if not transcript.turn.latest:
        transcript.said(event.text)
    await _save(service, event, _memories(transcript, transcript.turns[-most:], redacted))
    if transcript.turns:
        recalled = list(transcript.recalled.digests)[: transcript.turn.recalled]
        state.save(_position_file(event), {"offset": offset, "recalled": recalled})


def _memories(transcript: Transcript, turns: list[Turn], redacted: Callable[[str], str]) -> Iterator[dict[str, Any]]:
    for turn in turns:
        with suppress(*MALFORMED):
            yield from transcript.memories(turn, redacted)


def _opened(event: Event, file: Path, stream: IO[bytes], start: int, recalled: Iterable[str]) -> Transcript:
    """A transcript that knows what its first lines say: the session, its folder and its briefing."""
    head, transcript = (TRANSCRIPTS[event.client](file.as_posix()) for _ in range(2))
    stream.seek(0)
    for line in stream.read(min(start, _HEAD_BYTES)).splitlines():
        _feed(head, line)
        if head.turns:
            break
    if start or event.client == "cursor":
        transcript.session, transcript.subagent = head.session or event.session, head.subagent
        transcript.folder = head.folder or str(event.folder)
    transcript.recalled = Recalled([*recalled, *head.recalled.digests])
    return transcript


def _read(transcript: Transcript, stream: IO[bytes], start: int, *, whole: bool) -> int:
    """Read to the end, and return the offset at which the last turn starts. A partial line is skipped."""
    stream.seek(start)
    offset = last_start = start
    for line in iter(partial(stream.read if whole else stream.readline, RECORD_BYTES), b""):
        turn = transcript.turn
        _feed(transcript, line)
        last_start = last_start if transcript.turn is turn or transcript.turn.continues else offset
        offset += len(line)
    return last_start


def _feed(transcript: Transcript, line: bytes) -> None:
    with suppress(*MALFORMED):
        transcript.read(loads(line))


def _collected_file(event: Event) -> Path:
    return state.session_file(event.client, event.session, "turn")


def _collect(event: Event, redacted: Callable[[str], str]) -> None:
    """Keep one of Cursor's events until the turn ends, as a line of its transcripts."""
    text = redacted(event.text)
    block = {
        "file_edit": {"type": "tool_use", "name": "Write", "input": {"path": event.text}},
        "failed_command": {
            "type": "tool_use",
            "name": "Shell",
            "input": {"command": redacted(event.command)},
            "error": text,
        },
    }.get(event.kind, {"text": text})
    line = {"role": "user" if event.kind == "prompt" else "assistant", "message": {"content": [block]}}
    state.append(_collected_file(event), json.dumps(line))


async def _save_collected(service: MemoryService, event: Event, redacted: Callable[[str], str]) -> bool:
    """Whether a whole turn had been collected. Cursor's command line does not send every event."""
    if not (file := _collected_file(event)).exists():
        return False
    transcript = TRANSCRIPTS[event.client](file.as_posix())
    transcript.session, transcript.folder = event.session, str(event.folder)
    transcript.recalled = Recalled(read_json_object(_position_file(event)).get("recalled", ()))
    with file.open("rb") as stream:
        _read(transcript, stream, 0, whole=False)
    if whole := bool(transcript.turns and transcript.turn.answer):
        await _save(service, event, _memories(transcript, transcript.turns, redacted))
    if whole or event.transcript:
        file.unlink(missing_ok=True)
    return whole


def _save_recalled(event: Event, context: str) -> None:
    """Cursor's transcripts do not show what its hooks told the model."""
    position = read_json_object(_position_file(event))
    recalled = Recalled(position.get("recalled", ()))
    recalled.collect(context)
    state.save(_position_file(event), position | {"recalled": list(recalled.digests)})


async def _save(service: MemoryService, event: Event, found: Iterable[dict[str, Any]]) -> None:
    """As an import does, so that no edit, forget or purge is undone."""
    drafts, only_notes = [], service.config.capture_refusal()
    for fields in found:
        if only_notes and fields["kind"] != "note":
            continue
        given = fields | {"scope": service.caller.writing(None), "source": {"hook": event.client}}
        # One turn that cannot be stored must not hold up the rest of the session.
        with suppress(InvalidInput):
            memory = checked(given | (redacted_fields(given, captured=True) if service.config.redact else {}))
            drafts.append(Draft(memory, import_label=labels.source("hook", event.client)))
    if drafts:
        store, project = await service.store(), service.caller.project
        earlier_names = {service.caller.home: project.scopes[1:] if project else []}
        await add(store, await as_first_saved(store, drafts, earlier_names), service.caller.salt)
