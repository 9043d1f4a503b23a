"""Who is calling, and what the words `project`, `global` and `session` mean to them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model.project import Project, find_project
from hanzo_recall.notices import notice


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
    project: Project | None = None
    """What was found for the working folder. A remote caller has none."""

    @classmethod
    def working_in(cls, folder: Path | None = None, session: str | None = None) -> "Caller":
        """The user of this machine, at a command line or in a client. Writes go to the folder's project."""
        project = find_project(folder or Path(os.environ.get("CLAUDE_PROJECT_DIR") or Path.cwd()))
        return cls._in(project, session or f"session/{os.urandom(6).hex()}")

    @classmethod
    def _in(cls, project: Project, session: str) -> "Caller":
        usual = tuple(dict.fromkeys([*project.scopes, *project.inherited, "global", session]))
        aliases = {"project": project.scopes, "session": [session]}
        return cls(project.scopes[0] if project.scopes else "global", usual, aliases, project=project)

    @classmethod
    def local(cls, folder: Path | None = None) -> "Caller":
        """A Python program. It may be started from anywhere, so outside a repository its writes go to `global`."""
        caller = cls.working_in(folder)
        return caller if caller.project and caller.project.repository else caller._replace(home="global")

    def refreshed(self) -> "Caller":
        """This caller, under the present name of its project."""
        if not self.project or (project := self.project.refreshed()) is self.project:
            return self
        new = self._in(project, self.aliases["session"][0])
        home = new.home if self.home in self.project.scopes else self.home
        return self._replace(home=home, usual=new.usual, aliases=new.aliases, project=project)

    def writing(self, scope: str | None) -> str:
        """The scope that a write goes to."""
        target = self.home if scope is None else self._expand(scope)[0]
        if self.project and target in self.project.scopes:
            self.project.save()
        elif self.project and target not in self.usual:
            notice(f"A plain recall covers only project, global and session. To read this, give the scope {target!r}.")
        return target

    def reading(self, scopes: str | Sequence[str] | None, *, inherited: bool = True) -> tuple[str, ...] | None:
        """The scopes that a read covers, or None for all.

        Bulk changes and exports turn `inherited` off, so that `project` in a submodule leaves out its parent's.
        """
        named: list[str] = [] if scopes else list(self.usual)
        for name in [scopes] if scopes and isinstance(scopes, str) else scopes or ():
            named += self._expand(name)
            if inherited and self.project and _folded(name) == "project":
                named += self.project.inherited
            if name != _folded(name):
                # A store may hold memories under a spelling such as "Global".
                named.append(name)
        return None if "*" in named else tuple(dict.fromkeys(named))

    def _expand(self, name: str) -> Sequence[str]:
        word = _folded(name)
        scopes = self.aliases.get(word, [word if word == "global" else name])
        if self.project and not scopes:
            raise InvalidInput(
                f"scope: there is no project, because {self.project.reason}. Use the scope global, or start in the"
                " project's folder; a server also takes `--workspace FOLDER`."
            )
        return scopes


def _folded(name: str) -> str:
    return name.strip().lower()
