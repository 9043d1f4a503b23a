"""A turn: what the user asked, what the agent concluded, the files that it changed, and the errors that it got past."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from hanzo_recall.model import labels, limits
from hanzo_recall.transfer.transcripts.recalled import Recalled

_PROMPT_CHARS, _ANSWER_CHARS, _LINE_CHARS, _OUTPUT_CHARS = 1_500, 3_000, 200, 20_000
_MOST_FILES, _MOST_ERRORS = 20, 3
_TERSE_BYTES = 20
_BRIEF_CHARS = 200
_FINDINGS_CHARS = 400
"""A text this long is more than narration, though a tool call follows it."""

# Elements that clients, and our own hooks, put into messages.
_INSERTED = re.compile(
    r"<(stored-memories|hook_context|session_context|system[-_]reminder|(?:local-)?command-[a-z-]{1,30}|ide_\w{1,30}"
    r"|bash-(?:input|stdout|stderr)|task-notification|teammate-message|[a-z-]{1,30}-hook|oai-mem-citation)"
    r"(?: [^<>]*+)?>"
)
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\0-\x08]|\r(?=\n)")
_NOTE = re.compile(
    r"""
    (?: \A | (?<=[.!,;\n]) [ \t]*+ (?=(?:\w++,?\s){0,4}remember\sthis) )  # Later in a prompt, only "remember this".
    (?: (?:please|also|and|ok|can\syou|could\syou) ,?\s ){0,4}
    remember
    (?: (?:\sthis|\sthat)? (?:\sfor\s(?:later|next\stime|the\sfuture))? \s?:
      | \sthis (?: \s-+\s | \s?[\u2013\u2014] )
      | \sthat (?=\s[^?]*+\Z)  # With a question mark, it is "Remember that bug? ..."
    )
    \s*+ (.+?) (?: (?<![:\s]) [ \t]*+ \n\s*\n | \Z )  # A paragraph that ends in a colon takes in the next.
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_RULE = re.compile(r"\b(?:always|never|from now on|prefer)\b", re.IGNORECASE)
_GIT_CHORE = re.compile(
    r"\bgit (?:commit|push|pull|checkout|switch|rebase|merge|stash)\b|\bgh pr (?:create|ready|merge)\b"
)
_ERROR_LINE = re.compile(
    r"(?i:error|exception|fatal|panic|denied|not found|no such|cannot|conflict|undefined)|FAIL|^\S+:\d+:"
)


@dataclass
class Failure:
    command: str
    output: str
    overcome: bool = False
    """The agent got past it. See `Transcript.ran`."""


@dataclass
class Turn:
    id: str
    at: Any
    prompts: list[str]
    recalled: int = 0
    """How many sentences the session had been given before it."""
    conclusions: list[str] = field(default_factory=list)
    latest: list[str] = field(default_factory=list)
    """What the agent has said since its last tool call. If another follows, that was narration."""
    findings: str = ""
    """The last long text before a tool call. It is kept if the final answer is brief."""
    files: list[str] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    begun: bool = False
    """A tool call or a message of the client followed the prompt. With no answer, it was then interrupted."""
    continues: bool = False
    """Its first prompts are those of the turn before, which had no answer yet."""
    remembered: bool = False
    """The agent saved a memory itself."""
    uses_git: bool = False
    """It committed, pushed or the like, which git records anyway."""

    @property
    def answer(self) -> str:
        final = "\n\n".join([*self.conclusions, *self.latest])
        return final if len(final) > _BRIEF_CHARS else f"{self.findings}\n\n{final}".strip()


class Transcript:
    """Collects turns. A subclass reads one client's lines, and calls the methods that follow `read`."""

    client: ClassVar[str]

    def __init__(self, file: str) -> None:
        self.file, self.session, self.folder = file, "", ""
        self.subagent = False
        """Another agent wrote its prompts, so nothing is kept."""
        self.turns: list[Turn] = []
        self.recalled = Recalled()
        # What comes before the first prompt is read into a turn that is not kept.
        self.turn = Turn("", None, [])

    def read(self, line: dict[str, Any]) -> None:
        raise NotImplementedError

    def prompt(self, text: str, turn_id: Any, at: Any) -> None:
        """A message in the user's role. It starts a turn if any of it is the user's own words."""
        known = len(self.recalled.digests)
        self.recalled.collect(text)
        if text := without_insertions(text):
            self.turn = Turn(str(turn_id or labels.digest(self.session, str(at)[:19], text)), at, [text], known)
            self.turns.append(self.turn)
        else:
            self.turn.conclusions += self.turn.latest
            self.turn.latest, self.turn.begun = [], True

    def carry_over(self, earlier: Turn) -> None:
        """Give the present turn the prompts of the one before it, unless that makes a memory of its own."""
        if earlier.prompts and earlier is not self.turn and not (earlier.answer or any(self.memories(earlier, str))):
            self.turn.prompts[:0], self.turn.recalled, self.turn.continues = earlier.prompts, earlier.recalled, True

    def remark(self, text: str) -> None:
        """What the user said while the agent worked."""
        if text := without_insertions(text):
            self.turn.prompts.append(text)

    def said(self, text: str) -> None:
        if (text := self.recalled.removed_from(without_insertions(text)).strip()) and text not in self.turn.latest:
            self.turn.latest.append(text)

    def called(self, tool: str) -> None:
        turn = self.turn
        if len(text := "\n\n".join(turn.latest)) >= _FINDINGS_CHARS:
            turn.findings = text
        turn.latest, turn.begun = [], True
        turn.remembered |= bool(re.search(r"(?:^|recall.*\W|recall.*_)remember$", tool))

    def edited(self, path: str) -> None:
        self.turn.files.append(path)
        for failure in self.turn.failures.values():
            failure.overcome = True

    def ran(self, command: str, output: str, *, failed: bool) -> None:
        """An error is got past by an edit or a similar command that works, unless the command then fails again."""
        failures = self.turn.failures
        if failed:
            failures.setdefault(command, Failure(command, output[-_OUTPUT_CHARS:])).overcome = False
            return
        self.turn.uses_git |= bool(_GIT_CHORE.search(command))
        words = set(command.split())
        for failure in failures.values():
            tried = set(failure.command.split())
            failure.overcome |= 2 * len(words & tried) >= len(words | tried)

    def key_of(self, turn: Turn) -> str:
        return f"{self.client}/{turn.id}"

    def memories(self, turn: Turn, redact: Callable[[str], str]) -> Iterator[dict[str, Any]]:
        """The fields of the turn's memory, and of the note that the user asked for. `redact` runs before any cut."""
        if self.subagent:
            return
        prompts = [redact(text) for text in turn.prompts]
        shared = {"created_at": turn.at, "metadata": {"client": self.client}}
        notes = [found for found in map(_asked_to_remember, prompts) if found]
        for number, note in enumerate([] if turn.remembered else notes, 1):
            yield shared | {"content": note[1].strip(), "kind": "note", "key": f"{self.key_of(turn)}/note-{number}"}
        asked, answer = "\n".join(prompts), redact(turn.answer)
        files = list(dict.fromkeys(map(self._relative, turn.files)))
        errors = [_described(each, redact) for each in turn.failures.values() if each.overcome]
        errors = list(dict.fromkeys(filter(None, errors)))[:_MOST_ERRORS]
        only_a_note = notes and len(asked) == sum(len(note[0]) for note in notes)
        if not (files or errors) and (only_a_note or _is_routine(turn, asked, answer)):
            return
        more = f" and {len(files) - _MOST_FILES} more" * (len(files) > _MOST_FILES)
        parts = [
            f"User: {_shortened(asked, _PROMPT_CHARS)}",
            answer and f"Agent: {_shortened(answer, _ANSWER_CHARS)}",
            files and f"Changed: {', '.join(files[:_MOST_FILES])}{more}",
            *(f"Got past: {error}" for error in errors),
        ]
        content, thread = "\n\n".join(part for part in parts if part), f"{self.client}/{self.session}"
        yield shared | {"content": content, "kind": "conversation", "key": self.key_of(turn), "thread": thread}

    def _relative(self, path: str) -> str:
        path, folder = path.replace("\\", "/"), self.folder.replace("\\", "/")
        return _shortened(path.removeprefix(f"{folder}/") if folder else path, _LINE_CHARS)


def without_insertions(text: str) -> str:
    """The text without the elements that clients and hooks inserted.

    A huge paste is also cut, far from the parts that a turn keeps, so that redacting it stays quick.
    """
    kept, start, unclosed = [], 0, set()
    for opening in _INSERTED.finditer(text):
        if opening.start() >= start and opening[1] not in unclosed:
            if (end := text.find(closing := f"</{opening[1]}>", opening.end())) < 0:
                unclosed.add(opening[1])
            else:
                kept.append(text[start : opening.start()])
                start = end + len(closing)
    return _shortened(_CONTROL.sub("", "".join(kept) + text[start:]).strip(), limits.CONTENT_CHARS - 10)


def blocks_of(content: Any) -> list[dict[str, Any]]:
    blocks = [content] if isinstance(content, str) else content
    return [{"text": each} if isinstance(each, str) else each for each in blocks]


def text_of(content: Any) -> str:
    """The text in a string, a block or a list of blocks. Thinking, images and tool calls have none."""
    if isinstance(content, list):
        return "\n\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return "" if content.get("thought") else text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def _asked_to_remember(prompt: str) -> re.Match[str] | None:
    """A long prompt, or one with code, holds pasted text. Then only its first words are surely the user's."""
    pasted = len(prompt) > _PROMPT_CHARS or "```" in prompt
    return _NOTE.match(prompt) if pasted else _NOTE.search(prompt)


def _is_routine(turn: Turn, asked: str, answer: str) -> bool:
    """Whether a turn that changed no file is of no use later. Lengths are in bytes, so that Chinese counts fairly."""
    if _RULE.search(asked):
        return False
    prompt_bytes, answer_bytes = len(asked.encode()), len(answer.encode())
    if not answer:
        # After an interruption, the user usually asks again in other words.
        return prompt_bytes < (_FINDINGS_CHARS if turn.begun else _TERSE_BYTES // 2)
    if turn.uses_git:
        return prompt_bytes < _BRIEF_CHARS // 2 and answer_bytes < _FINDINGS_CHARS
    return prompt_bytes < _TERSE_BYTES and answer_bytes < _BRIEF_CHARS


def _described(failure: Failure, redact: Callable[[str], str]) -> str:
    """The command with the line that names its error; empty if it only gave an exit code, as a search does."""
    lines = [line.strip() for line in redact(_CONTROL.sub("", failure.output)).splitlines() if line.strip()]
    named = [line for line in lines if _ERROR_LINE.search(line[:_LINE_CHARS]) and not line.startswith("hint:")]
    if not (named := named or lines[-1:] * (len(lines) < 3)):
        return ""
    # Python names the error after its frames, and most programs before the details.
    line = named[-1] if "Traceback (most recent" in failure.output else max(named[:3], key=len)
    command = redact(failure.command).strip().partition("\n")[0]
    return f"`{_shortened(command, _LINE_CHARS // 2)}`: {_shortened(line, _LINE_CHARS)}"


def _shortened(text: str, limit: int) -> str:
    """The start and the end, where a request and a verdict are."""
    return text if len(text) <= limit else f"{text[: limit * 2 // 3].rstrip()} … {text[-limit // 3 :].lstrip()}"
