"""A backend for Anthropic's memory tool, in which each file is an ordinary memory.

Replies have the wording of the SDK's own backend, so that a model sees no difference.
"""

import asyncio
import posixpath
import threading
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, get_args

from pydantic import ValidationError

from hanzo_recall.adapters.extras import needs_extra
from hanzo_recall.adapters.key_tree import KeyTree, Path
from hanzo_recall.errors import Conflict, InvalidInput, RecallError
from hanzo_recall.model import limits
from hanzo_recall.model.fields import describe
from hanzo_recall.model.memory import folder_tags
from hanzo_recall.model.results import RankedMemory
from hanzo_recall.service.sync import SyncMemoryService

with needs_extra("anthropic"):
    from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaFunctionToolResultType, ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool
    from anthropic.types import beta

P = ParamSpec("P")

_ROOT = "/memories"
_COMMANDS: dict[str, Any] = {
    get_args(kind.model_fields["command"].annotation)[0]: kind
    for kind in get_args(get_args(beta.BetaMemoryTool20250818Command)[0])
}
# A memory cannot be blank. So a blank file has this content, and its real text in the metadata.
_BLANK_CONTENT, _BLANK_TEXT = "(empty file)", "blank_text"
_FOLDER_BYTES = 4096
_LISTED_DEPTH = 2
_CONTEXT_LINES = 2


def _command(
    method: Callable[Concatenate["RecallMemoryTool", P], str],
) -> Callable[Concatenate["RecallMemoryTool", P], str]:
    """Run one command at a time, and report our errors to the model."""

    @wraps(method)
    def run(self: "RecallMemoryTool", /, *args: P.args, **kwargs: P.kwargs) -> str:
        try:
            with self._lock:
                return method(self, *args, **kwargs)
        except RecallError as error:
            raise ToolError(str(error)) from error

    return run


class RecallMemoryTool(BetaAbstractMemoryTool):
    """With no arguments, it uses the user's config and the default scope."""

    def __init__(
        self,
        memory: SyncMemoryService | None = None,
        *,
        scope: str | None = None,
        cache_control: beta.BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._tree = KeyTree(_ROOT, memory, scope)
        self._lock = threading.Lock()
        self.memory = self._tree.memory

    def call(self, input: object) -> BetaFunctionToolResultType:
        """The SDK passes a model's arguments on unchecked, so they are checked here."""
        if not isinstance(input, dict) or not (kind := _COMMANDS.get(str(input.get("command")))):
            raise ToolError(f"command: must be one of {', '.join(_COMMANDS)}.")
        try:
            return self.execute(kind.model_validate(input))
        except ValidationError as error:
            raise ToolError(describe(error, list(kind.model_fields))) from error

    @_command
    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        path = _parsed(command.path)
        if found := self._tree.get(path):
            lines = _text_of(found).split("\n")
            first, last = command.view_range if command.view_range and len(command.view_range) == 2 else (1, -1)
            shown = _numbered(lines, first - 1, len(lines) if last == -1 else last)
            return f"Here's the content of {command.path} with line numbers:\n{shown}"
        files = dict(self._tree.under(path))
        if path and not files:
            raise _missing(command.path)
        heading = f"Here're the files and directories up to 2 levels deep in {command.path}, excluding hidden items:"
        return "\n".join([heading, f"{_size(_FOLDER_BYTES)}\t{command.path}", *_listing(len(path), files)])

    @_command
    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        self._tree.put({self._unused_path(command.path): _entry(command.file_text, {})})
        return f"File created successfully at: {command.path}"

    @_command
    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        old = command.old_str

        def replaced(text: str) -> str:
            if old not in text:
                raise ToolError(
                    f"No replacement was performed, old_str `{old}` did not appear verbatim in {command.path}."
                )
            if text.count(old) > 1:
                raise ToolError(
                    f"No replacement was performed. Multiple occurrences of old_str `{old}` in lines:"
                    f" {', '.join(map(str, _lines_with(text, old)))}. Please ensure it is unique"
                )
            return text.replace(old, command.new_str)

        before, after = self._edit(command.path, replaced)
        line = before.count("\n", 0, before.find(old))
        snippet = _numbered(after.split("\n"), line - _CONTEXT_LINES, line + _CONTEXT_LINES + 1)
        return (
            f"The memory file has been edited. Here is the snippet showing the change (with line numbers):\n{snippet}"
        )

    @_command
    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        def inserted(text: str) -> str:
            lines = text.removesuffix("\n").split("\n") if text else []
            if not 0 <= command.insert_line <= len(lines):
                raise ToolError(
                    f"Invalid `insert_line` parameter: {command.insert_line}."
                    f" It should be within the range [0, {len(lines)}]."
                )
            lines.insert(command.insert_line, command.insert_text.rstrip("\n"))
            return "\n".join(lines).removesuffix("\n") + "\n"

        self._edit(command.path, inserted)
        return f"The file {command.path} has been edited."

    @_command
    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        self._tree.forget(self._at_or_under(command.path).values())
        return f"Successfully deleted {command.path}"

    @_command
    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        files, old, new = (
            self._at_or_under(command.old_path),
            _parsed(command.old_path),
            self._unused_path(command.new_path),
        )
        if new[: len(old)] == old:
            raise ToolError(f"Cannot move {command.old_path} into itself. Choose a path outside it.")
        # The new files are saved first, so a failure in between leaves two copies rather than none.
        self._tree.put({(*new, *path[len(old) :]): _copy_of(found) for path, found in files.items()})
        self._tree.forget(files.values())
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    @_command
    def clear_all_memory(self) -> str:
        """Forget this tool's files, and no other memory."""
        self._tree.forget(found for _, found in self._tree.under(()))
        return "All memory cleared"

    def _edit(self, name: str, change: Callable[[str], str]) -> tuple[str, str]:
        """Change a file's text, again if another writer came between. Returns it before and after."""
        while found := self._tree.get(_parsed(name)):
            present = self.memory.get(found["id"], limit=1)
            after = change(before := _text_of(present))
            entry = _entry(after, present.get("metadata", {}))
            self._tree.refuse_credentials(entry)
            try:
                self.memory.update(found["id"], **entry, if_version=present["version"])
            except Conflict:
                continue
            return before, after
        raise ToolError(f"{name} is a directory. Name a file in it.") if self._is_folder(name) else _missing(name)

    def _at_or_under(self, name: str) -> dict[Path, RankedMemory]:
        if not (path := _parsed(name)):
            raise ToolError(f"Cannot delete or move the {_ROOT} directory itself. Name a path in it.")
        if files := {path: found} if (found := self._tree.get(path)) else dict(self._tree.under(path)):
            return files
        raise ToolError(f"The path {name} does not exist")

    def _unused_path(self, name: str) -> Path:
        """The path, after checking that a file can be made there."""
        path = _parsed(name)
        if self._is_folder(name) or self._tree.get(path):
            raise ToolError(f"The path {name} already exists. Edit it, delete it first, or choose another path.")
        for depth in range(1, min(len(path), limits.TAGS)):
            if self._tree.get(path[:depth]):
                raise ToolError(f"{_shown(path[:depth])} is a file, not a directory. Choose another path.")
        return path

    def _is_folder(self, name: str) -> bool:
        return not (path := _parsed(name)) or any(self._tree.under(path, 1))


class AsyncRecallMemoryTool(BetaAsyncBuiltinFunctionTool):
    """`RecallMemoryTool`, with the same arguments, for the tool runner of `AsyncAnthropic`."""

    def __init__(
        self,
        memory: SyncMemoryService | None = None,
        *,
        scope: str | None = None,
        cache_control: beta.BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        self._tool = RecallMemoryTool(memory, scope=scope, cache_control=cache_control)
        self.memory = self._tool.memory

    def to_dict(self) -> beta.BetaMemoryTool20250818Param:
        return self._tool.to_dict()

    async def call(self, input: object) -> BetaFunctionToolResultType:
        return await asyncio.to_thread(self._tool.call, input)


def _parsed(name: str) -> Path:
    whole = posixpath.normpath(name)
    if not f"{whole}/".startswith(f"{_ROOT}/"):
        raise ToolError(f"Path must start with {_ROOT} and stay inside it, got: {name}")
    return tuple(whole.split("/")[2:])


def _shown(path: Path) -> str:
    return "/".join([_ROOT, *path])


def _missing(name: str) -> ToolError:
    return ToolError(f"The path {name} does not exist. Please provide a valid path.")


def _entry(text: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The `content` and `metadata` for a file."""
    if len(text) > limits.CONTENT_CHARS:
        raise InvalidInput(f"A file holds at most {limits.CONTENT_CHARS:,} characters. Split it into several files.")
    others = {name: value for name, value in metadata.items() if name != _BLANK_TEXT}
    if text.strip():
        return {"content": text, "metadata": others}
    return {"content": _BLANK_CONTENT, "metadata": others | {_BLANK_TEXT: text}}


def _text_of(memory: Mapping[str, Any]) -> str:
    content: str = memory["content"]
    return str(memory.get("metadata", {}).get(_BLANK_TEXT, content)) if content == _BLANK_CONTENT else content


def _copy_of(found: RankedMemory) -> dict[str, Any]:
    """The file, with what a person has added to it, but without the tags of its folders."""
    folders = folder_tags(found)
    tags = [tag for tag in found.get("tags", ()) if tag not in folders]
    return {name: found.get(name) for name in ("content", "metadata", "pinned", "expires_at")} | {"tags": tags}


def _lines_with(text: str, part: str) -> list[int]:
    """The line number of each occurrence."""
    numbers, line, start, at = [], 1, 0, text.find(part)
    while at >= 0:
        line += text.count("\n", start, at)
        numbers.append(line)
        start, at = at, text.find(part, at + 1)
    return numbers


def _numbered(lines: list[str], start: int, end: int) -> str:
    start = max(start, 0)
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines[start:end], start + 1))


def _listing(depth: int, files: Mapping[Path, RankedMemory]) -> list[str]:
    """A line for each file and folder that is at most two levels below `depth`, and not hidden."""
    lines = {}
    for path, found in files.items():
        for end in range(depth + 1, min(depth + _LISTED_DEPTH, len(path)) + 1):
            if path[end - 1].startswith("."):
                break
            size, slash = (len(_text_of(found).encode()), "") if end == len(path) else (_FOLDER_BYTES, "/")
            lines[path[:end]] = f"{_size(size)}\t{_shown(path[:end])}{slash}"
    return [lines[path] for path in sorted(lines)]


def _size(count: int) -> str:
    if count < 1024:
        return f"{count}B"
    return f"{count // 1024}K" if count % 1024 == 0 else f"{count / 1024:.1f}K"
