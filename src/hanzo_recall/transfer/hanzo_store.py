"""Noticing memories that Hanzo's own plugin saved, so that `status` can offer to import them."""

import shlex
from typing import TYPE_CHECKING

from hanzo_recall.errors import Unsupported
from hanzo_recall.model.paths import data_folder

if TYPE_CHECKING:
    from hanzo_recall.service import MemoryService

_CHECKED = 200


async def waiting(service: "MemoryService") -> str | None:
    """A line that offers the import, if Hanzo's table has rows which are not here yet."""
    path = (data_folder() / "memory.db").resolve()
    if not path.is_file():
        return None
    import apsw

    from hanzo_recall.transfer.readers import hanzo

    try:
        store = await service.store()
        with hanzo.opened(path) as connection:
            if not {"user_id", "project_id", "created_at"} <= set(hanzo.columns_of(connection)):
                return None
            rows = connection.execute(
                "SELECT memory_id, user_id, project_id, created_at, count(*) OVER () FROM memories"
                f" WHERE trim(content) != '' ORDER BY rowid DESC LIMIT {_CHECKED}"
            ).fetchall()
    except (apsw.Error, OSError, UnicodeError, Unsupported):
        return None
    from hanzo_recall.transfer import journal
    from hanzo_recall.transfer.drafting import Options, id_of, scope_of

    # An import may have put them in other scopes, and some may have been erased since.
    runs = [run for run in await journal.runs(store) if "ended" in run and path.is_relative_to(run["path"])]
    since = runs[0]["at"][:19].replace("T", " ") if runs else ""
    entries = [
        hanzo.entry_of("", {"content": "", "memory_id": key, "user_id": user, "project_id": project})
        for key, user, project, created_at, _ in rows
        if str(created_at) > since
    ]
    ids = {id_of(scope_of(entry, service.caller, Options()), entry.ref or "") for entry in entries}
    if not ids or len(await store.read(ids=list(ids))) == len(ids):
        return None
    return (
        f"Hanzo's own store has memories that are not imported yet (it holds {rows[0][-1]:,})."
        f" To bring them in: hanzo-recall import {shlex.quote(str(path))}"
    )
