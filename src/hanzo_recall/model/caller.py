"""Who is calling, and what the words `project`, `global` and `session` mean to them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hanzo_recall.model.project import project_scopes


class Caller(NamedTuple):
    home: str
    """The scope that writes go to by default."""
    usual: tuple[str, ...]
    """The scopes, or patterns, that reads cover by default."""
    aliases: Mapping[str, Sequence[str]]
    """Words that stand for scopes: reads cover all of them, and writes go to the first."""
    name: str = ""
    """Recorded as the author of what they write."""
    admin: bool = True
    """May change the backends, and see their details."""
    salt: str = ""
    """Mixed into the ids of new memories, so that nobody can work out an id from its text."""

    @classmethod
    def local(cls, folder: Path | None = None) -> "Caller":
        """The user of this machine, working in `folder`."""
        folder = folder or Path(os.environ.get("CLAUDE_PROJECT_DIR") or Path.cwd())
        project = project_scopes(folder.absolute()) or ["global"]
        session = f"session/{os.urandom(6).hex()}"
        usual = tuple(dict.fromkeys([*project, "global", session]))
        return cls(project[0], usual, {"project": project, "session": [session]})

    def writing(self, scope: str | None) -> str:
        return self.home if scope is None else self.aliases.get(scope, [scope])[0]

    def reading(self, scopes: str | Sequence[str] | None) -> tuple[str, ...] | None:
        """None stands for every scope."""
        scopes = [scopes] if isinstance(scopes, str) else scopes
        named = tuple(each for name in scopes for each in self.aliases.get(name, [name])) if scopes else self.usual
        return None if "*" in named else named
