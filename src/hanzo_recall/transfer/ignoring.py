"""The files that git ignores, which an import of a folder leaves out: they are often private or generated."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hanzo_recall.model.git import exclude_files, git_dir


class _Rule(NamedTuple):
    start: int
    """The length of the part of a path that leads to the rule's folder."""
    regex: re.Pattern[str]
    folders_only: bool
    ignores: bool


class IgnoreRules(NamedTuple):
    """The rules that apply in one folder. The last that matches decides."""

    rules: tuple[_Rule, ...] = ()

    @classmethod
    def above(cls, root: Path) -> "IgnoreRules":
        """The rules that `root` inherits in its repository. A folder that the user named is read even if ignored."""
        rules, top = cls(), next(filter(git_dir, root.parents), None)
        for folder in reversed([root, *root.parents]):
            if top and folder.is_relative_to(top):
                if rules.ignores(folder, is_folder=True):
                    return cls()
                rules = rules if folder == root else rules.entering(folder)
        return rules

    def entering(self, folder: Path) -> "IgnoreRules":
        """The rules for what `folder` holds. A repository inside another has only its own."""
        rules, files = self.rules, [folder / ".gitignore"]
        if git := git_dir(folder):
            rules, files = (), [*exclude_files(git), *files]
        return IgnoreRules((*rules, *(rule for file in files if file.is_file() for rule in _rules_in(file, folder))))

    def ignores(self, path: Path, *, is_folder: bool = False) -> bool:
        name = path.as_posix()
        for rule in reversed(self.rules):
            match = rule.regex.search(name[rule.start :])
            # pathspec also matches what is inside a matching folder, and marks that with a group. Git does not.
            if match and not match.lastgroup and (is_folder or not rule.folders_only):
                return rule.ignores
        return False


def _rules_in(file: Path, folder: Path) -> Iterator[_Rule]:
    from pathspec import GitIgnoreSpec

    start = len(folder.as_posix().rstrip("/")) + 1
    for line in file.read_text("utf-8-sig", "surrogateescape").splitlines():
        folders_only = line.rstrip().endswith("/")
        # Like git, pass over a pattern that is not valid.
        with suppress(ValueError, re.error):
            for pattern in GitIgnoreSpec.from_lines([line.rstrip()[:-1] if folders_only else line]).patterns:
                if pattern.regex:
                    yield _Rule(start, pattern.regex, folders_only, bool(pattern.include))
