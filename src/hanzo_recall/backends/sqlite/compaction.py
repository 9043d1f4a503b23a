"""Giving the space of purged memories back to the file system."""

from contextlib import suppress

import apsw

from hanzo_recall.backends.sqlite.file import StoreFile

# Waiting for a share of the file keeps the total work in proportion to what was purged.
_FREE_SHARE = 0.25
_FREE_PAGES = 256
_FOREIGN = "SELECT 1 FROM sqlite_schema WHERE tbl_name NOT GLOB 'recall_*' AND tbl_name NOT GLOB 'sqlite_*'"


def compact(file: StoreFile) -> None:
    """Rewrite the file if much of it is free. It shrinks at the next checkpoint. Hold the file's lock."""
    run = file.connection.execute
    if run("PRAGMA freelist_count").get < max(_FREE_PAGES, _FREE_SHARE * run("PRAGMA page_count").get):
        return
    # VACUUM may renumber the rows of another program's tables.
    if not run(_FOREIGN).fetchall():
        file.verify(writing=True)
        # Without the lock or the room for a copy, the free pages stay, for new memories or the next purge.
        with suppress(apsw.BusyError, apsw.FullError, apsw.CantOpenError, apsw.IOError):
            run("VACUUM")
