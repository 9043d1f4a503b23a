"""The commands that clean a store up."""

import sys
import textwrap

import click

from hanzo_recall.cli.main import not_blank
from hanzo_recall.cli.printing import Reply, counted, local_time, say, show, wants_json
from hanzo_recall.cli.running import command, options_of, run, utf8
from hanzo_recall.errors import InvalidInput, NotFound
from hanzo_recall.model.results import Finding
from hanzo_recall.service import MemoryService

_SHOWN_CHARS = 1_200
_TITLES = {
    "credential": "A stored credential, here or in an earlier version",
    "conflict": "Two machines changed this text; the first is the present one",
    "duplicate": "The same note twice",
    "correction": "The newer note may correct the older",
    "moved": "This project has a new name",
    "scopes": "One scope, spelled in several ways",
    "tags": "One tag, spelled in several ways",
}
# Each verdict's key is its first letter.
_CHOICES = {
    "redact": "redact it, and erase its history for good",
    "purge": "purge the memory for good",
    "present": "present text",
    "other": "other text",
    "merge": "merge",
    "newer": "newer is right",
    "older": "older is right",
    "both": "both stay",
    "keep": "keep as it is",
}
_HOW_TO_UNDO = "To undo: hanzo-recall tidy --undo"
_SCOPE = {"scope": "NAME...: Only this scope. Every scope by default."}


@command("tidy", short_help="Find and settle duplicates, outdated notes and credentials.")
@options_of(MemoryService.tidy, {**_SCOPE, "limit": "N: How many findings to list. All by default."})
@click.option("--undo", is_flag=True, help="Undo the last run, or the one that RUN names.")
@click.argument("which", required=False, metavar="[RUN]", callback=not_blank)
def tidy_command(scope: str | list[str] | None, limit: int | None, undo: bool, which: str | None) -> None:
    """Find duplicates, outdated notes, credentials and stray names, and in a terminal settle each with one key."""
    if (which and not undo) or (undo and (scope or limit)):
        raise InvalidInput("Give either --undo with a run's id, or --scope and --limit.")
    if undo:
        undone = run(lambda service: service.undo_tidy(which))
        show(undone, lambda _: say(f"Undid run {undone['run']}, which had changed {counted(undone['count'])}."))
        return
    found = run(lambda service: service.tidy(scope=scope, limit=limit))
    at_a_terminal = not wants_json() and sys.stdin.isatty() and sys.stdout.isatty()
    show(found, _print_counts if at_a_terminal else _print_all)
    if at_a_terminal:
        _walk(found["findings"], scope)


@command("retag")
@click.argument("old", nargs=-1, required=True, type=utf8)
@click.argument("new", type=utf8)
@options_of(MemoryService.retag, _SCOPE)
def retag_command(old: tuple[str, ...], new: str, scope: str | list[str] | None) -> None:
    """Rename a tag, or merge several into one."""
    if set(old) == {new}:
        raise InvalidInput("The new name is the same as the old. Give another.")
    reply = run(lambda service: service.retag(list(old), new, scope=scope))
    show(reply, lambda _: say(f"Changed {counted(reply['count'])}. {_HOW_TO_UNDO} {reply['run']}"))


def _walk(findings: list[Finding], scope: str | list[str] | None) -> None:
    run_id, verdicts, replaced = None, list[str](), set[str]()
    try:
        for number, finding in enumerate(findings, 1):
            if not replaced.isdisjoint(finding["subjects"]):
                continue
            _print_finding(finding, f"{number}/{len(findings)}  ")
            if not (choice := _ask(finding)):
                continue
            verdict, subjects = choice
            try:
                done = run(lambda s: s.settle(finding["kind"], subjects, verdict, scope=scope, run=run_id))  # noqa: B023
            except NotFound as error:
                say(error, fg="yellow")
                continue
            show(done, lambda _: None)
            run_id = done["run"]
            verdicts.append(verdict)
            if "memories" in finding and verdict in ("merge", "newer", "older", "redact", "purge"):
                replaced.add(subjects[verdict == "older"])
    except (KeyboardInterrupt, EOFError):
        pass
    finally:
        if run_id:
            say(f"\nSettled {len(verdicts):,} of {len(findings):,} findings. {_HOW_TO_UNDO} {run_id}")
        if "purge" in verdicts or "redact" in verdicts:
            say("A purge or a redaction cannot be undone.")


def _ask(finding: Finding) -> tuple[str, list[str]] | None:
    """A verdict with its subjects, the name to keep first; or None to skip."""
    subjects = finding["subjects"]
    keys = {verdict[0]: (verdict, subjects) for verdict in finding["verdicts"]}
    offered = [f"[{verdict[0]}] {_CHOICES[verdict]}" for verdict in finding["verdicts"]]
    if "counts" in finding:
        keys |= {str(n): ("merge", [name, *(s for s in subjects if s != name)]) for n, name in enumerate(subjects, 1)}
        offered[0] = f"[m] merge into the first  [2-{min(len(subjects), 9)}] into that one".replace("2-2", "2")
    say("  ".join([*offered, "[s] skip", "[q] quit"]), fg="cyan")
    while (key := click.getchar().lower()) not in keys:
        if key in ("q", "\x1b"):
            raise EOFError
        if key in ("s", " "):
            return None
    return keys[key]


def _print_counts(reply: Reply) -> None:
    counts = ", ".join(f"{kind} {count:,}" for kind, count in reply["counts"].items())
    say(f"Findings: {counts}." if counts else "Nothing needs tidying.", bold=True)


def _print_all(reply: Reply) -> None:
    _print_counts(reply)
    for finding in reply["findings"]:
        _print_finding(finding)
    if reply["findings"]:
        say("\nNothing was changed. Run this in a terminal to settle them.", dim=True)


def _print_finding(finding: Finding, number: str = "") -> None:
    say(f"\n{number}{_TITLES[finding['kind']]}", bold=True)
    for memory in finding.get("memories", ()):
        say(f"{memory['id']}  {local_time(memory['at'])}  {memory['scope']}", dim=True)
        text = memory["content"]
        say(textwrap.indent(text[:_SHOWN_CHARS] + "…" * (len(text) > _SHOWN_CHARS), "  "))
    for place, count in enumerate(finding.get("counts", ())):
        say(f"  {place + 1}. {finding['subjects'][place]!r}: {counted(count)}")
