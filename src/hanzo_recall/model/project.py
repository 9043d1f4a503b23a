"""Which project a folder belongs to. The rules are in docs/projects.md."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from hanzo_recall.model import checkouts, git, labels
from hanzo_recall.model.checkouts import Checkout, Checkouts, fingerprint


@dataclass
class Project:
    folder: Path
    """The working folder."""
    reason: str
    """Why this is its project, or why it has none."""
    scopes: list[str]
    """The scope to write to, and then its earlier names. Empty if there is no project."""
    inherited: list[str]
    """Another project's scopes that this one also reads, such as those of a submodule's parent."""
    repository: bool = False
    unsaved: Checkout | None = None
    read_from: dict[Path, tuple[int, int] | None] = field(default_factory=dict)
    """The files, present or not, that decided this, each with its inode and time of change."""

    def described(self) -> dict[str, Any]:
        scope = self.scopes[0] if self.scopes else None
        return {"scope": scope, "reason": self.reason, "also_reads": [*self.scopes[1:], *self.inherited]}

    def save(self) -> None:
        """Record a plain folder. This waits for the first write, so that a mere read never makes a project."""
        if checkout := self.unsaved:
            checkouts.update(lambda known: known.update({fingerprint(self.folder): checkout}))
            self.unsaved = None

    def refreshed(self) -> "Project":
        """This project after any change of its origin, or `git init`. Another one that took its path is ignored."""
        now = {file: _status(file) for file in self.read_from}
        if now == self.read_from:
            return self
        if self.scopes and os.access(self.folder, os.F_OK):
            found = find_project(self.folder)
            if self.scopes[0] in (*found.scopes, *found.inherited):
                return found
        self.read_from = now
        return self


def find_project(folder: Path) -> Project:
    folder = Path(os.path.realpath(folder))
    read_from = {checkouts.location(): _status(checkouts.location())}
    for top in _upwards(folder):
        git_dir = git.git_dir(top)
        file = (git_dir or top / ".git") / "config"
        read_from[file] = _status(file)
        if git_dir:
            break
    project = checkouts.update(lambda known: _find(known, folder))
    project.read_from = read_from
    return project


def scope_of_folder(name: str) -> str:
    """The scope for what is imported from a working folder, which may be gone or on another machine."""
    if not Path(name).is_absolute():
        return _path_scope(PureWindowsPath(name) / ".git") if name else "global"
    folder = Path(os.path.realpath(name))

    def find(known: Checkouts) -> str:
        if not os.access(folder, os.F_OK):
            return _scope_when_gone(known, folder)
        # Imported folders do not take in each other, or the result would depend on the order of the files.
        project = _find(known, folder, importing=True)
        if project.unsaved and project.unsaved.scopes:
            known[fingerprint(folder)] = project.unsaved._replace(imported=True)
        return project.scopes[0] if project.scopes else "global"

    return checkouts.update(find)


def earlier_names() -> dict[str, list[str]]:
    """For each recorded project's scope, the scopes that it had before."""
    names: dict[str, list[str]] = {}
    for checkout in checkouts.update(lambda known: known).values():
        if checkout.scopes[1:]:
            names.setdefault(checkout.scopes[0], []).extend(checkout.scopes[1:])
    return names


def _find(known: Checkouts, folder: Path, *, importing: bool = False) -> Project:
    for top in _upwards(folder):
        if git_dir := git.git_dir(top):
            return _in_repository(known, folder, top, git_dir)
    project = _in_plain_folder(known, folder, importing)
    # A repository at the home or root folder, such as one of dotfiles, does not join the folders below it.
    if git_dir := next(filter(None, map(git.git_dir, (folder, *folder.parents))), None):
        project.inherited += _repository(known, git_dir).scopes
    return project


def _in_repository(known: Checkouts, folder: Path, top: Path, git_dir: Path) -> Project:
    checkout = _repository(known, git_dir)
    reason = f"{top} is a git repository, named after its {'origin' if git.origin(git_dir) else 'first folder'}"
    inherited = checkout.inherited
    if parent := git.superproject(top):
        outer = _find(known, parent)
        inherited = [*inherited, *outer.scopes, *outer.inherited]
        reason += f"; it is a submodule of {parent}"
    return Project(folder, reason, checkout.scopes, inherited, repository=True)


def _in_plain_folder(known: Checkouts, folder: Path, importing: bool) -> Project:
    if not _upwards(folder):
        return Project(folder, f"{folder} is the {'home' if folder.name else 'root'} folder", [], [])
    if _holds_windows_programs(folder):
        return Project(folder, f"{folder} is a folder for programs", [], [])
    reason = f"{folder} is in no repository, so it is a project itself"
    for top in _upwards(folder):
        checkout = _plain_folder(known, top)
        if checkout and top == folder:
            unsaved = checkout._replace(imported=False) if checkout.imported else None
            return Project(folder, reason, checkout.scopes, [], unsaved=unsaved)
        # An ancestor of the home folder, such as /home, never takes in the folders below it.
        if checkout and not (importing and checkout.imported) and not _home().is_relative_to(top):
            member = Checkout(str(folder), "", [], checkout.scopes)
            reason = f"{top} is the nearest folder above that is a project"
            return Project(folder, reason, checkout.scopes, [], unsaved=member)
    local = _free_scope(known.values(), folder / ".git", fingerprint(folder))
    return Project(folder, reason, [local], [], unsaved=Checkout(str(folder), local, [local], []))


def _holds_windows_programs(folder: Path) -> bool:
    """An app that is started from the Start menu runs its servers in its own folder, or in System32."""
    if os.name != "nt":
        return False
    roots = [Path(root) for root in map(os.environ.get, ("SYSTEMROOT", "PROGRAMFILES", "PROGRAMFILES(X86)")) if root]
    if local := os.environ.get("LOCALAPPDATA"):
        roots += [Path(local, "Programs"), Path(local, "AnthropicClaude")]
    return any(folder.is_relative_to(root.resolve()) for root in roots)


def _plain_folder(known: Checkouts, folder: Path) -> Checkout | None:
    """The record of a folder that is a project itself: the same folder, or else an earlier one at its path."""
    key = fingerprint(folder)
    checkout = known.get(key) or next((c for c in reversed(known.values()) if c.path == str(folder)), None)
    if not checkout or checkout.repository or not checkout.scopes:
        return None
    known[key] = checkout._replace(path=str(folder))
    return known[key]


def _repository(known: Checkouts, git_dir: Path, clones: tuple[Path, ...] = ()) -> Checkout:
    """Bring a repository's record up to date. `clones` are the local clones whose origins led here."""
    origin, initialized_at = git.origin(git_dir), git.initialized_at(git_dir)
    key = _unchanged_fingerprint(known, git_dir, initialized_at) or fingerprint(git_dir, initialized_at)
    current = [f"project/{origin}"] if isinstance(origin, str) else []
    checkout = known.get(key) or _copied_repository(known, git_dir, current) or _new_repository(known, git_dir, key)
    if isinstance(origin, Path) and origin not in (git_dir, *clones):
        if git.exists(origin):
            current = _repository(known, origin, (git_dir, *clones)).scopes
        else:
            # The origin has moved or is not mounted, which changes nothing for a clone that is on record.
            current = checkout.scopes or [_path_scope(origin)]
    scopes = list(dict.fromkeys([*(current or [checkout.local]), *checkout.scopes, checkout.local]))
    known[key] = checkout._replace(path=str(git_dir), scopes=scopes, initialized_at=initialized_at)
    return known[key]


def _unchanged_fingerprint(known: Checkouts, git_dir: Path, initialized_at: int | None) -> str | None:
    """The usual case, which spares each hook the milliseconds that asking Linux for a time of creation takes."""
    same = (key for key, each in known.items() if (each.path, each.initialized_at) == (str(git_dir), initialized_at))
    return next((key for key in same if initialized_at and key.startswith(f"{git_dir.stat().st_ino}:")), None)


def _copied_repository(known: Checkouts, git_dir: Path, origin_scope: list[str]) -> Checkout | None:
    """The record of a repository that was cloned again in place, restored from a backup or moved to another disk."""
    initialized_at = git.initialized_at(git_dir)
    for checkout in filter(lambda each: each.repository, reversed(known.values())):
        same_path = checkout.path == str(git_dir)
        if same_path and checkout.scopes[:1] == origin_scope:
            return checkout
        if initialized_at and checkout.initialized_at == initialized_at:
            moved = Path(checkout.path).parts[-2:] == git_dir.parts[-2:] and not git.exists(Path(checkout.path))
            if same_path or moved:
                return checkout
    return None


def _new_repository(known: Checkouts, git_dir: Path, key: str) -> Checkout:
    """A repository takes over the scopes of the plain folders that `git init` turned into it."""
    top = git_dir.parent
    paths = {top, *(Path(each.path) for each in known.values() if each.path.startswith(f"{top}{os.sep}"))}
    inside = [path for path in sorted(paths) if next(filter(None, map(git.git_dir, _upwards(path))), None) == git_dir]
    folders = [each for each in map(known.get, map(fingerprint, inside)) if each and not each.repository]
    local = _free_scope((each for each in known.values() if each not in folders), git_dir, key)
    scopes = [scope for each in folders for scope in each.scopes]
    inherited = {scope for each in folders for scope in each.inherited}.difference(scopes)
    return Checkout(str(git_dir), local, scopes, sorted(inherited), repository=True)


def _scope_when_gone(known: Checkouts, folder: Path) -> str:
    by_path = {each.path: each for each in known.values()}
    if checkout := by_path.get(str(folder)):
        return (checkout.scopes or checkout.inherited)[0]
    for top in _upwards(folder):
        if git_dir := git.git_dir(top):
            return _repository(known, git_dir).scopes[0]
        if checkout := by_path.get(str(top / ".git")):
            return checkout.scopes[0]
    return _path_scope(folder / ".git")


def _free_scope(others: Iterable[Checkout], git_dir: Path, key: str) -> str:
    """The scope named after a path, with another ending if an earlier checkout at that path has it."""
    scope = _path_scope(git_dir)
    return _path_scope(git_dir, key) if any(each.local == scope for each in others) else scope


def _path_scope(git_dir: PurePath, *salt: str) -> str:
    name = git_dir.parent.name if git_dir.name == ".git" else git_dir.stem
    digest = labels.digest(*map(ascii, (str(git_dir), *salt)))
    return f"project/{name.encode(errors='replace').decode()}-{digest[:8]}"


def _upwards(folder: Path) -> list[Path]:
    """The folder and its ancestors, nearest first, stopping before the home or root folder."""
    home = _home()
    return list(takewhile(lambda each: each.name and each != home, (folder, *folder.parents)))


def _status(file: Path) -> tuple[int, int] | None:
    # This runs in every call, and most of these files are missing. Asking is cheaper than an exception.
    if not os.access(file, os.F_OK):
        return None
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns


def _home() -> Path:
    return Path.home().resolve()
