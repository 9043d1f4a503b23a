"""Replies for a terminal, or as JSON."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click
from pydantic_core import to_json

from hanzo_recall.plugins.scanning import Progress

# Stored text must not move the cursor, retitle the window or reorder the line.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

MOST_LINES = 20
"""Of a list in a report."""

Reply = Mapping[str, Any]


def printable(text: object) -> str:
    shown = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(text: object, **style: Any) -> None:
    click.secho(printable(text), **style)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def show(reply: Reply, print_text: Callable[[Reply], None]) -> None:
    """Print a reply as JSON if that was asked for, and otherwise with `print_text`."""
    if wants_json():
        click.echo(to_json(reply))
        return
    print_text(reply)
    show_notices(reply)


def show_notices(reply: Reply) -> None:
    for notice in reply.get("notices", ()):
        say(f"Note: {notice}", fg="yellow", err=True)


def table(rows: Sequence[Sequence[object]], *, heading: bool = False) -> None:
    cells = [[printable("" if cell is None else cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for at, row in enumerate(cells):
        click.secho("  ".join(map(str.ljust, row, widths)).rstrip(), bold=heading and at == 0)


@contextmanager
def progress_bar(title: str, unit: str = " memories", *, wanted: bool = True) -> Iterator[Progress | None]:
    """A callback that draws a bar on stderr, or None if that is no terminal."""
    if not wanted or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(desc=title, unit=unit, unit_scale=True, leave=False) as bar:

        def move(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield move


def local_time(text: str) -> str:
    try:
        return datetime.fromisoformat(text).astimezone().strftime("%Y-%m-%d %H:%M")
    except (ValueError, OverflowError, OSError):
        return text


def counted(count: int) -> str:
    return f"{count:,} {'memory' if count == 1 else 'memories'}"


def show_scope_counts(counts: Mapping[str, int]) -> None:
    table([(f"  {count:>9,}", scope) for scope, count in Counter(counts).most_common(MOST_LINES)])


def show_backends(reply: Reply) -> None:
    columns = ("name", "role", "health", "count", "lag", "location")
    rows = [row | {"lag": f"{row['lag']}+"} if row.get("lag_at_least") else row for row in reply["backends"]]
    table([columns, *([row.get(name) for name in columns] for row in rows)], heading=True)
    for row in reply["backends"]:
        if "error" in row:
            say(f"{row['name']}: {row['error']}", fg="red")
