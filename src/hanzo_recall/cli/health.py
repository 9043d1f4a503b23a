"""The status and doctor commands."""

import asyncio
import platform
import shlex
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click

from hanzo_recall.cli.printing import Reply, counted, local_time, say, show, show_backends, table
from hanzo_recall.cli.running import command, config_file, current_config, run
from hanzo_recall.clients.events import EVENTS
from hanzo_recall.config.files import layers
from hanzo_recall.errors import RecallError
from hanzo_recall.plugins import installing
from hanzo_recall.service import MemoryService
from hanzo_recall.transfer.hanzo_store import waiting


@command("status")
def status_command() -> None:
    """Count the memories, and show where they are kept."""

    def print_text(reply: Reply) -> None:
        if reply["memories"] is not None:
            others = [f"{reply[kind]:,} {kind}" for kind in ("superseded", "expired", "forgotten") if reply[kind]]
            say(counted(reply["memories"]) + (f" (and {', '.join(others)})" if others else ""), bold=True)
            table([("Saving to", reply["scope"]), *_state_rows(reply)])
            click.echo()
        show_backends(reply)

    show(run(_status), print_text)


@command("doctor", short_help="Check the config, the backends and the clients.")
@click.option("--recover", is_flag=True, help="Copy what can be read from a damaged SQLite store into a new file.")
def doctor_command(recover: bool) -> None:
    """Check the config and each backend, and say how to fix what is wrong."""
    if recover:
        _recover()
        return
    from hanzo_recall.clients.health import client_rows

    files = layers(Path(file) if (file := config_file()) else None, Path.cwd())
    report: dict[str, Any] = {
        "version": version(installing.DISTRIBUTION),
        "python": f"{platform.python_version()} at {sys.executable}",
        "config_files": [{"path": str(file), "found": file.exists()} for file in files],
        "problems": [],
    }
    try:
        report |= run(_diagnose)
    except RecallError as error:
        report["problems"] = [str(error)]
    report["clients"] = client_rows()
    with suppress(RecallError):
        if any(row["hooks"] for row in report["clients"]) and (refusal := current_config().capture_refusal()):
            report["capture"] = refusal
    report["problems"] += [row["problem"] for row in report["clients"] if "problem" in row]

    def print_text(reply: Reply) -> None:
        rows = [("hanzo-recall", reply["version"]), ("Python", reply["python"])]
        rows += [("Config", each["path"] + ("" if each["found"] else " (not there)")) for each in reply["config_files"]]
        table(rows + _state_rows(reply))
        click.echo()
        if "backends" in reply:
            show_backends({"backends": [{k: v for k, v in row.items() if k != "error"} for row in reply["backends"]]})
            click.echo()
        _show_clients(reply["clients"])
        if "capture" in reply:
            say(reply["capture"], fg="yellow")
        for problem in reply["problems"]:
            say(f"Problem: {problem}", fg="red")
        if not reply["problems"]:
            say("No problems found.", fg="green")

    show(report, print_text)
    sys.exit(bool(report["problems"]))


async def _status(service: MemoryService) -> dict[str, Any]:
    reply: dict[str, Any] = dict(await service.status())
    notices = [*reply.get("notices", ()), *filter(None, [reply["memories"] is not None and await waiting(service)])]
    for extra in installing.left_behind():
        notices.append(f"{extra} was installed for another version of Python. {installing.hint(extra)}")
    return reply | ({"notices": notices} if notices else {})


async def _diagnose(service: MemoryService) -> dict[str, Any]:
    try:
        report, problems = await _status(service), []
    except RecallError as error:
        # Status needs a working store. Without one, the backends still report what is wrong.
        report, problems = dict(await service.backends()), [str(error)]
        report["project"] = service.caller.project and service.caller.project.described()
    failures = [row["error"] for row in report["backends"] if "error" in row]
    if "sqlite" in service.config.enabled_backends and not failures:
        from hanzo_recall.backends.sqlite.recovery import damage

        path = Path(service.config.settings_of("sqlite")["path"])
        if found := damage(path):
            failures.append(f"The SQLite store {path} is damaged ({found}). Run `hanzo-recall doctor --recover`.")
    return report | {"problems": failures or problems}


def _show_clients(rows: list[Reply]) -> None:
    def cells(row: Reply) -> tuple[str, ...]:
        ran = row["last_run"] and f"{local_time(row['last_run']['at'])} ({row['last_run']['event']})"
        hooks = "on" if row["hooks"] else "off" * (row["name"] in EVENTS)
        return row["name"], "yes" if row["connected"] else "no", hooks, ran or "never" * bool(row["hooks"])

    table([("client", "connected", "hooks", "hooks last ran"), *map(cells, rows)], heading=True)
    for row in rows:
        if error := row["last_error"]:
            when = f"{local_time(error['at'])} ({error['event']})"
            say(f"The last error of {row['name']}'s hooks, at {when}: {error['message']}", fg="yellow")
        if "advice" in row:
            say(row["advice"], fg="yellow")
    click.echo()


def _recover() -> None:
    from hanzo_recall.backends.sqlite.recovery import recover

    path = Path(current_config().settings_of("sqlite")["path"])
    target = path.with_stem(path.stem + "-recovered")
    reply = {"count": asyncio.run(recover(path, target)), "file": str(target)}
    advice = f"To use it: hanzo-recall backup --restore {shlex.quote(str(target))}"
    show(reply, lambda reply: say(f"Copied {counted(reply['count'])} to {target}.\n{advice}"))


def _state_rows(reply: Reply) -> list[tuple[str, str]]:
    rows = []
    if project := reply.get("project"):
        rows.append(("Project", f"{project['scope'] or 'none'}, because {project['reason']}"))
        rows += [("Also reads", scope) for scope in project["also_reads"]]
    if meaning := reply.get("meaning"):
        if meaning["state"] == "on":
            text = f"on, with {meaning['model']}; {meaning['embedded']:,} of {meaning['total']:,} embedded"
        else:
            text = f"{meaning['state']}. {meaning['reason']}"
        rows.append(("Meaning", text))
    for folder in reply.get("sync", ()):
        rows.append(("Sync", f"{folder['folder']}, {'by running servers' if folder['automatic'] else 'by hand'}"))
        for machine in folder["machines"]:
            name = machine["name"] + (" (this machine)" if machine["own"] else "")
            rows.append(("", f"{name}: last exchange {local_time(machine['last_exchange'])}"))
        rows += [("", f"Problem: {problem}") for problem in folder["problems"]]
    return rows
