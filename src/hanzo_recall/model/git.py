"""Facts about a repository, read from git's files so that git need not be installed."""

import os
import re
from pathlib import Path

_ORIGIN = re.compile(r'^\s*\[remote "origin"\][^\[]*?^\s*url\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)
# Both scheme://user@host:port/path and user@host:path. Credentials never become part of a scope.
_ADDRESS = re.compile(r"\w[\w+]*://(?:[^/]*@)?([^/:]+)(?::\d*)?/(.+)|(?:[^/]*@)?([^/:\\]{2,}):(?!//)(.+)")
_EXCLUDES_FILE = re.compile(r'^\s*excludesfile\s*=\s*"?(.+?)"?\s*$', re.MULTILINE | re.IGNORECASE)
_SUBMODULE_PATH = re.compile(r'^\s*path\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)


def git_dir(folder: Path) -> Path | None:
    """The git directory, which all worktrees share, if `folder` is the top of a working tree."""
    git = folder / ".git"
    if pointer := _text(git):
        git = folder / pointer.removeprefix("gitdir:").strip()
        git /= _text(git / "commondir")
    return git.resolve() if exists(git) else None


def exists(git: Path) -> bool:
    return bool(_text(git / "HEAD"))


def origin(git: Path) -> str | Path | None:
    """A remote origin as `host/path`, or a local one as the path of its git directory."""
    found = _ORIGIN.search(_text(git / "config"))
    if not found:
        return None
    if address := _ADDRESS.fullmatch(found[1]):
        return "/".join(part.strip("/") for part in address.groups() if part).removesuffix(".git").lower()
    # Git doubles each backslash, and file:///C:/app is C:/app.
    source = git.parent / re.sub(r"^file://(/(?=[A-Za-z]:))?", "", found[1].replace("\\\\", "\\"))
    return git_dir(source) or source.resolve()


def superproject(top: Path) -> Path | None:
    """The working tree that has the one at `top` as a submodule."""
    parent = next(filter(git_dir, top.parents), None)
    if parent and top.relative_to(parent).as_posix() in _SUBMODULE_PATH.findall(_text(parent / ".gitmodules")):
        return parent
    return None


def exclude_files(git: Path) -> list[Path]:
    """The files of ignore rules that apply besides each .gitignore: the user's own, then the repository's."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git"
    configs = settings / "config", Path.home() / ".gitconfig", git / "config"
    named = [settings / "ignore", *(path for file in configs for path in _EXCLUDES_FILE.findall(_text(file)))]
    return [Path(os.path.expanduser(named[-1])), git / "info" / "exclude"]  # noqa: PTH111  It never raises.


def initialized_at(git: Path) -> int | None:
    """The modification time of a file that git writes only once. Moves and backups preserve it."""
    try:
        return (git / "description").stat().st_mtime_ns
    except OSError:
        return None


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace").strip()
    except OSError:
        return ""
