"""Which repository a folder belongs to, read from git's files so that git need not be installed."""

import re
from pathlib import Path

from hanzo_recall.model import labels

_ORIGIN = re.compile(r'^\s*\[remote "origin"\][^\[]*?^\s*url\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)
# Both scheme://user@host:port/path and user@host:path. Credentials never become part of a scope.
_ADDRESS = re.compile(r"\w[\w+]*://(?:[^/]*@)?([^/:]+)(?::\d*)?/(.+)|(?:[^/]*@)?([^/:\\]{2,}):(?!//)(.+)")


def project_scopes(folder: Path) -> list[str]:
    """The scopes of the repository around `folder`; none outside one. The first is the one to write to.

    That is the address of its origin, which clones and worktrees share. The others are the local
    repositories on the way there: memories saved before there was an origin are under those names.
    """
    git = next(filter(None, map(_git_folder, (folder, *folder.parents))), None)
    scopes: list[str] = []
    while git and (local := _local_scope(git)) not in scopes:
        scopes.insert(0, local)
        origin = _ORIGIN.search(_text(git / "config"))
        if not origin:
            break
        if address := _ADDRESS.fullmatch(origin[1]):
            name = "/".join(part.strip("/") for part in address.groups() if part)
            return [f"project/{name.removesuffix('.git').lower()}", *scopes]
        source = git.parent / origin[1].removeprefix("file://")
        git = _git_folder(source) or source.resolve()
    return scopes


def _git_folder(folder: Path) -> Path | None:
    git = folder / ".git"
    if pointer := _text(git):
        git = folder / pointer.removeprefix("gitdir:").strip()
        git /= _text(git / "commondir")
    return git.resolve() if _text(git / "HEAD") else None


def _local_scope(git: Path) -> str:
    name = git.parent.name if git.name == ".git" else git.stem
    return f"project/{name.encode(errors='replace').decode()}-{labels.digest(ascii(str(git)))[:8]}"


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace").strip()
    except OSError:
        return ""
