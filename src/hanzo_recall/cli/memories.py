"""The commands that match the tools."""

import json
import sys
import textwrap
from collections.abc import Awaitable, Callable
from typing import Any

import click

from hanzo_recall.cli.printing import Reply, counted, local_time, printable, say, show, wants_json
from hanzo_recall.cli.running import TextCommand, command, join_lists, options_of, run, utf8
from hanzo_recall.errors import InvalidInput
from hanzo_recall.mcp_server import replies
from hanzo_recall.model import limits
from hanzo_recall.model.memory import EDITABLE
from hanzo_recall.service import MemoryService

_FIELDS = {
    "scope": "NAME: project (the default), global, or any name.",
    "tags": "A,B...: Tags.",
    "metadata": "JSON: A JSON object.",
    "thread": "NAME: The conversation or document that it belongs to.",
    "created_at": "TIME: When it happened, like 2027-03-05 or 2027-03-05T14:30+01:00.",
    "expires_at": "TIME: When recall stops showing it.",
    "kind": "KIND: note (the default), document or conversation.",
    "pinned": "Lift it in rankings, and put it in briefings.",
}
_no_redact = click.option("--no-redact", is_flag=True, help="Keep keys, tokens and passwords as they are.")


def _save(
    call: Callable[[MemoryService], Awaitable[Any]], print_text: Callable[[Reply], None], no_redact: bool
) -> None:
    """Run a call that writes a memory, and say if it lost a credential."""

    async def saving(service: MemoryService) -> Any:
        service.config.redact &= not no_redact
        return await call(service)

    def with_redactions(reply: Reply) -> None:
        print_text(reply)
        if "redacted" in reply:
            say(f"A credential in its {' and '.join(reply['redacted'])} was redacted. To keep it, add --no-redact.")

    show(run(saving), with_redactions)


_whole_option = click.option("--whole", is_flag=True, help="With --json: never shorten the text or the history.")


@command("remember", cls=TextCommand)
@click.argument("text", type=utf8)
@options_of(
    MemoryService.remember,
    {
        **_FIELDS,
        "key": "NAME: Saving under it again makes a new version.",
        "supersedes": "ID...: A memory that this replaces.",
    },
)
@_no_redact
def remember_command(text: str, no_redact: bool, **given: Any) -> None:
    """Save a memory. TEXT may be - for standard input."""
    if text == "-":
        text = sys.stdin.buffer.read(4 * limits.CONTENT_CHARS + 4).decode("utf-8-sig", "surrogateescape")

    def print_text(reply: Reply) -> None:
        say(f"{'Already saved as' if 'repeat' in reply else 'Saved'} {reply['id']}")
        for each in reply["similar"]:
            _show_related("close to", each)
        if reply["similar"]:
            say(f"If it replaces one of those: hanzo-recall update {reply['id']} --supersedes ID", dim=True)

    _save(lambda service: replies.remember(service, content=text, **given), print_text, no_redact)


@command("recall", cls=TextCommand)
@click.argument("query", nargs=-1, type=utf8)
@options_of(
    MemoryService.recall,
    {
        "also": "TEXT...: Another phrasing of the query.",
        "limit": "N: How many to show; 10 by default.",
        "scope": "NAME...: Where to look: project, global and session by default, * for all.",
        "tags": "A,B...: Only memories with all of these.",
        "where": 'JSON: Conditions on metadata, like {"size": {"gt": 5}}.',
        "since": "TIME: Only memories from this time on.",
        "until": "TIME: Only memories up to this time.",
        "as_of": "TIME: Read the memories as they were then.",
        "kind": "KIND: Only note, document or conversation.",
        "key": "NAME: Only the memory with this key.",
        "cursor": "TEXT: Go on from an earlier page.",
        "explain": "Show each signal's share of a score.",
        "whole": "Never shorten a long memory.",
        "forgotten": "Look among the forgotten memories, which restore can bring back.",
        "edited": "Only memories whose text or metadata was updated since they were last saved.",
    },
)
def recall_command(query: tuple[str, ...], **given: Any) -> None:
    """Find memories, or list the newest."""

    def print_text(reply: Reply) -> None:
        for memory in reply["memories"]:
            _show_memory(memory)
            click.echo()
        if not reply["memories"]:
            say("Nothing found." + ("" if given["scope"] else " To look in every scope, add --scope '*'."))
        if "cursor" in reply:
            say(f"For more, add --cursor {reply['cursor']}", dim=True)

    show(run(lambda service: replies.recall(service, query=" ".join(query), **given)), print_text)


@command("get")
@click.argument("memory_id", metavar="ID")
@options_of(MemoryService.get, {"limit": "N: Show only this many changes.", "cursor": "TEXT: Go on to earlier ones."})
@_whole_option
def get_command(memory_id: str, whole: bool, **given: Any) -> None:
    """Show a memory with its history and links."""
    whole = whole or not wants_json()
    show(run(lambda service: replies.get(service, id=memory_id, whole=whole, **given)), _show_detail)


@command("update")
@click.argument("memory_id", metavar="ID")
@options_of(
    MemoryService.update,
    {
        "content": "TEXT: The new text.",
        **_FIELDS,
        "scope": "NAME: Move it to this scope.",
        "kind": "KIND: note, document or conversation.",
        "supersedes": "ID...: A memory that this replaces.",
        "if_version": "N: Refuse if it has changed since this version.",
        "links": 'ID...: Links: ids, or [{"id": "ID", "type": "fixes"}].',
    },
)
@_no_redact
@_whole_option
def update_command(memory_id: str, whole: bool, no_redact: bool, **given: Any) -> None:
    """Change a memory, and keep its old version. An empty value clears a field."""
    whole = whole or not wants_json()
    _save(lambda service: replies.update(service, id=memory_id, whole=whole, **given), _show_detail, no_redact)


@command("forget")
@click.argument("ids", nargs=-1, callback=join_lists)
@options_of(
    MemoryService.clear,
    {
        "scope": "NAME...: In place of ids: everything in this scope.",
        "tags": "A,B...: With --scope: only what has all of these.",
        "purge": "Erase the text now, for good.",
        "dry_run": "With --scope: only count.",
    },
)
@click.option("--yes", "-y", is_flag=True, help="Purge a scope without asking.")
def forget_command(ids: Any, scope: Any, tags: Any, purge: bool, dry_run: bool, yes: bool) -> None:
    """Remove memories. restore undoes it for 30 days."""
    if (ids is None) == (scope is None) or (ids is not None and (tags is not None or dry_run)):
        raise InvalidInput("Give either ids, or --scope with any --tags.")
    if dry_run or (purge and ids is None and not yes and sys.stdin.isatty()):
        found = run(lambda service: service.clear(scope, tags=tags, purge=purge, dry_run=True))
        lines = [f"Would {'erase' if purge else 'forget'} {counted(found['count'])}."]
        lines += (f"{count:>11,}  {name}" for name, count in found["scopes"].items())
        if dry_run:
            show(found, lambda _: say("\n".join(lines)))
            return
        if found["count"]:
            say("\n".join(lines), err=True)
            click.confirm("This cannot be undone. Erase them?", abort=True, err=True)
    reply = run(lambda s: s.clear(scope, tags=tags, purge=purge) if ids is None else s.forget(ids, purge=purge))
    show(reply, lambda _: say(f"{'Erased' if purge else 'Forgot'} {counted(reply['count'])}."))


@command("restore")
@click.argument("ids", nargs=-1, required=True, callback=join_lists)
def restore_command(ids: Any) -> None:
    """Bring back forgotten, superseded or expired memories."""
    show(run(lambda service: service.restore(ids)), lambda reply: say(f"Restored {counted(reply['count'])}."))


@command("move")
@click.argument("scope", metavar="OLD", type=utf8)
@click.argument("to", metavar="NEW", type=utf8)
@options_of(MemoryService.move, {"tags": "A,B...: Only memories with all of these.", "dry_run": "Only count."})
def move_command(scope: str, to: str, **given: Any) -> None:
    """Rename a scope, or move its memories into another."""
    reply, verb = run(lambda service: service.move(scope, to, **given)), "Would move" if given["dry_run"] else "Moved"
    show(reply, lambda _: say(f"{verb} {counted(reply['count'])} to {reply['scope']}."))


def _show_memory(memory: Reply) -> None:
    facts = [
        local_time(memory.get("created_at", "")),
        memory.get("scope"),
        "pinned" if "pinned" in memory else None,
        "superseded" if "superseded_by" in memory else None,
        "weak match" if "weak" in memory else None,
    ]
    facts += [f"#{tag}" for tag in memory.get("tags", ())]
    heading = click.style(printable(memory.get("id", "")), fg="cyan")
    click.echo(f"{heading}  {click.style(printable('  '.join(filter(None, facts))), dim=True)}")
    say(textwrap.indent(memory["content"], "  "))
    for name in "later", "replaced":
        for each in memory.get(name, ()):
            _show_related(name, each)
    if total := sum(map(abs, memory.get("explain", {}).values())):
        shares = ", ".join(f"{name} {part / total:.0%}" for name, part in memory["explain"].items())
        say(f"  score {memory['score']}: {shares}", dim=True)


def _show_related(how: str, memory: Reply) -> None:
    say(f"  {how} {memory['id']}: {textwrap.shorten(memory['content'], 80)}", dim=True)


def _show_detail(memory: Reply) -> None:
    _show_memory(memory)
    for name in "kind", "key", "version", "thread", "metadata", "author", "source", "expires_at", "superseded_by":
        if value := memory.get(name):
            say(f"{name}: {_as_text(value)}", dim=True)
    for link in memory["links"]:
        say(f"link: {link['type']} {'from' if 'direction' in link else 'to'} {link['id']}", dim=True)
    for change in reversed(memory["changes"]):
        what = [change["action"], ", ".join(change.get("fields", ())), f"by {change['by']}" if "by" in change else ""]
        say(f"{local_time(change['at'])}: {' '.join(filter(None, what))}", dim=True)
    newer_text = memory["content"]
    for version in reversed(memory["history"]):
        lines = [f"{name}: {_as_text(version[name])}" for name in EDITABLE if name != "content" and name in version]
        if version["content"] != newer_text or not lines:
            lines.insert(0, newer_text := version["content"])
        say(f"until {local_time(version['until'])}:", dim=True)
        say(textwrap.indent("\n".join(lines), "  "), dim=True)
    if "cursor" in memory:
        say(f"For earlier changes, add --cursor {memory['cursor']}", dim=True)


def _as_text(value: Any) -> str:
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
