"""The import and export commands."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from hanzo_recall.cli.main import not_blank
from hanzo_recall.cli.printing import (
    MOST_LINES,
    Reply,
    counted,
    local_time,
    progress_bar,
    say,
    show,
    show_scope_counts,
    table,
)
from hanzo_recall.cli.running import command, options_of, run, utf8
from hanzo_recall.errors import InvalidInput
from hanzo_recall.service import MemoryService


@command("import")
@click.argument("path", required=False, callback=not_blank)
@click.option("--scope", metavar="NAME", type=utf8, help="Put everything in this scope.")
@click.option(
    "--user", metavar="NAME", type=utf8, help="Which of the source's users you are. Others get scopes of their own."
)
@click.option("--format", metavar="NAME", help="The reader to use, if the format is not recognised.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@click.option("--redact/--no-redact", default=None, help="Replace keys, tokens and passwords (the default).")
@click.option("--gitignore/--no-gitignore", default=True, help="Leave out files that git ignores (the default).")
@click.option("--undo", is_flag=True, help="Undo the last import, or the one that PATH names by path or id.")
@click.option("--list", "listing", is_flag=True, help="List the imports that can be undone.")
def import_command(path: str | None, undo: bool, listing: bool, **given: Any) -> None:
    """Import a file, folder or zip. PATH may be - for standard input."""
    from hanzo_recall.transfer.importing import embed_imported, import_path, list_imports, undo_import

    async def import_and_embed(service: MemoryService, path: str) -> Reply:
        with _as_regular_file(path) as (file, name), progress_bar("Importing", "B") as progress:
            report = await import_path(service, file, name=name, progress=progress, **given)
        if report["id"]:
            with progress_bar("Embedding") as progress:
                report["notices"] += await embed_imported(service, report["added"] + report["updated"], progress)
        return report

    if (undo or listing) and (given["dry_run"] or given["scope"] is not None or undo == listing):
        raise InvalidInput("Give --undo or --list with no other option.")
    if listing:
        show({"imports": run(list_imports)}, _show_imports)
    elif undo:
        show(run(lambda service: undo_import(service, path)), _show_undone)
    elif not path:
        raise InvalidInput("Name the file, folder or zip to import.")
    else:
        reply = run(lambda service: import_and_embed(service, path))
        show(reply, _show_report)
        if reply["failed"]:
            sys.exit(1)


@command("export")
@click.argument("file", required=False, callback=not_blank)
@options_of(
    MemoryService.clear,
    {"scope": "NAME...: Only this scope. Every scope by default.", "tags": "A,B...: Only memories with all of these."},
)
@click.option("--format", type=click.Choice(["jsonl", "markdown"]), help="jsonl, unless FILE ends in .md.")
@click.option("--force", is_flag=True, help="Replace FILE even if it is not an earlier export.")
def export_command(file: str | None, scope: Any, tags: Any, format: Any, force: bool) -> None:
    """Write memories to FILE or standard output. JSON Lines keeps every field, from any backend."""
    from hanzo_recall.transfer.exporting import export_lines, save, write_out

    target = Path(file).expanduser() if file and file not in ("-", "/dev/stdout") else None
    format = format or ("markdown" if target and target.suffix.lower() in (".md", ".markdown") else "jsonl")
    stdout = sys.stdout.buffer

    async def export(service: MemoryService) -> int:
        lines = export_lines(service, scope=scope, tags=tags, format=format, progress=progress)
        try:
            return await (save(service, lines, target, force=force) if target else write_out(lines, stdout))
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InvalidInput(f"The export is not whole ({error.strerror}). Write it to another place.") from error

    with progress_bar("Exporting", wanted=bool(target) or not stdout.isatty()) as progress:
        count = run(export)
    if target:
        show({"count": count, "file": str(target)}, lambda _: say(f"Exported {counted(count)} to {target}."))


@contextmanager
def _as_regular_file(path: str) -> Iterator[tuple[Path, str | None]]:
    """A file is read more than once, so what comes through a pipe is saved first."""
    file = Path(path).expanduser()
    if path != "-" and not (file.is_fifo() or path == "/dev/stdin"):
        yield file, None
        return
    with tempfile.TemporaryDirectory() as folder, click.open_file(path, "rb") as pipe:
        with Path(folder, "input").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        # A unique name, so that one piped document does not replace the previous one.
        yield Path(copy.name), f"input-{os.urandom(4).hex()}"


def _show_report(report: Reply) -> None:
    for title, files in report["formats"].items():
        say(f"Found {title}" + (f" in {files:,} files." if files > 1 else "."))
    retired = f" ({report['retired']:,} expired, superseded or forgotten)" if report["retired"] else ""
    say(f"{'Would import' if report['dry_run'] else 'Imported'} {counted(report['added'])}{retired}.")
    show_scope_counts(report["scopes"])
    lines = {
        "unchanged": "Already here, or forgotten or edited since",
        "purged": "Left out, since they were purged here",
        "updated": "Updated",
        "moved": "Moved here from another scope",
        "replaced": "Replaced by a newer version",
        "redacted": "Memories with a credential redacted",
        "ignored": "Files that git ignores, left out",
    }
    for name, text in lines.items():
        if report[name]:
            say(f"{text}: {report[name]:,}")
    if report["skipped"]:
        names = ", ".join(Path(name).name for name in report["skipped_files"][:3]) + ", ..." * (report["skipped"] > 3)
        say(f"Files in no known format, left out: {report['skipped']:,} ({names})")
    if elsewhere := report["elsewhere"]:
        say(
            f"A plain recall does not cover {', '.join(elsewhere[:5])}{' and more' * (len(elsewhere) > 5)}."
            f" Search with `hanzo-recall recall --scope {shlex.quote(elsewhere[0])} QUERY`, or --scope '*'."
        )
        if any("/user/" in f"/{scope}" for scope in elsewhere):
            say("If one of those users is you, undo this and import with --user NAME.")
    if report["id"]:
        say(f"To undo: hanzo-recall import --undo {report['id']}", dim=True)
    for problem in report["problems"][:MOST_LINES]:
        say(f"{', '.join(filter(None, (problem['file'], problem['place'])))}: {problem['reason']}", fg="red", err=True)
    if report["failed"]:
        more = " Add --json to list more of them." if report["failed"] > MOST_LINES else ""
        say(f"Not imported: {report['failed']:,}. Fix them and import again; nothing is added twice.{more}", err=True)


def _show_undone(reply: Reply) -> None:
    say(f"Undid the import of {reply['path']}: removed {counted(reply['removed'])}, restored {reply['restored']:,}.")
    if reply["kept"]:
        say(f"Kept {counted(reply['kept'])} edited since.")


def _show_imports(reply: Reply) -> None:
    rows = [
        (run["id"], local_time(run["at"]), "unfinished" if run["added"] is None else run["added"], run["path"])
        for run in reply["imports"]
    ]
    if rows:
        table([("id", "when", "added", "path"), *rows], heading=True)
    else:
        say("There are no imports to undo.")
