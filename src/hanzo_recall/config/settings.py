"""The settings, checked and with their defaults."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator

from hanzo_recall.config.embedding import EmbeddingConfig
from hanzo_recall.errors import ConfigError
from hanzo_recall.model.fields import StrictScopes
from hanzo_recall.model.paths import data_folder
from hanzo_recall.plugins.catalog import DEFAULTS

MEANING = "memory"
"""The name under which search by meaning is enabled and installed. It is not a backend."""

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_BEFORE_PASSWORD = re.compile(r"[\w+.-]+://[^:/@]*:")
_ROUTING = ("scopes", "conversations")
"""The settings of a backend that say what goes to it. It is not given them."""
_ALIASES = ("project", "session")
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def trust_ledger() -> Path:
    return data_folder() / "trusted.json"


class Origin(BaseModel):
    """Where a config came from. One that was made in Python has no files."""

    model_config = ConfigDict(defer_build=True)

    explicit: Path | None = None
    """The file given with `--config`."""
    folder: Path | None = None
    """The working directory at the time."""
    files: list[Path] = []
    """The files that were read. Later ones override earlier ones."""
    fields: dict[str, Path] = {}
    """The file that set each field, by its dotted name."""
    notices: list[str] = []
    """What the user should know, such as a file that is not in effect."""
    ignored: Path | None = None
    """The working directory's file, while it waits for the user's trust."""
    stamp: list[Any] = []
    """The files' sizes and times just before they were read, to notice edits by."""


class SyncConfig(BaseModel):
    """The settings of one sync folder."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    scopes: StrictScopes = ["*"]
    conversations: bool = False

    @field_validator("scopes")
    @classmethod
    def _not_empty(cls, scopes: list[str]) -> list[str]:
        if not scopes:
            raise ValueError('name a scope, or give "*" for all')
        return scopes


class PluginConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)

    enabled_backends: list[str] = ["sqlite"]
    backend_configs: dict[str, dict[str, Any]] = Field(default={}, validate_default=True, repr=False)
    embedding: EmbeddingConfig = Field(default_factory=EmbeddingConfig, repr=False)
    redact: bool = True
    """Whether credentials are replaced in what is saved, captured and imported."""
    no_capture: list[str] = []
    """The projects whose turns are neither captured nor imported, as scopes or patterns."""
    sync: dict[str, SyncConfig] = {}
    """The folders that servers sync through, by path."""

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @field_validator("enabled_backends")
    @classmethod
    def _without_repeats(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @field_validator("backend_configs")
    @classmethod
    def _with_defaults(cls, given: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, settings in given.items():
            scopes = settings.get("scopes", [])
            if not (isinstance(scopes, list) and all(isinstance(each, str) and each for each in scopes)):
                raise ValueError(f'{name}.scopes must be a list of scopes, such as ["team/*"]')
            if not isinstance(settings.get("conversations", False), bool):
                raise ValueError(f"{name}.conversations must be true or false")
            if invalid := [each for each in scopes if "*" in each.removesuffix("/*") or each in _ALIASES]:
                raise ValueError(
                    f"{name}.scopes cannot hold {invalid[0]!r}; name a scope in full, or a group as team/*"
                )
        given = {name: {key: _path_as_text(value) for key, value in each.items()} for name, each in given.items()}
        return {name: {**DEFAULTS.get(name, {}), **given.get(name, {})} for name in (*DEFAULTS, *given)}

    @property
    def origin(self) -> Origin:
        return self._origin

    def place(self, field: str) -> str:
        """A dotted field name for a message, after the file that set it."""
        file = self.origin.fields.get(field)
        return f"{file}: {field}" if file else field

    def scopes_of(self, name: str) -> list[str]:
        """The scopes and patterns that a backend owns."""
        return list(self.backend_configs.get(name, {}).get("scopes", ()))

    def sends_conversations(self, name: str) -> bool:
        """Whether the user has turned on conversations for a backend that others may share."""
        return bool(self.backend_configs.get(name, {}).get("conversations"))

    def may_expose_conversations(self, name: str) -> bool:
        """Whether others may share a backend, as it is on a server or in a bucket, and conversations are not on."""
        settings = self.backend_configs.get(name, {})
        remote = "url" in settings or "host" in settings or "://" in str(self.settings_of(name).get("path"))
        return remote and not self.sends_conversations(name)

    def capture_refusal(self) -> str | None:
        """Why the primary may not hold captured turns, if it may not."""
        for name in filter(self.may_expose_conversations, self.enabled_backends[:1]):
            return (
                f"Other people may share {name}, so it gets no captured turns until you run"
                f" `hanzo-recall enable {name} --set conversations=true`."
            )
        return None

    def variables(self) -> list[str]:
        """The environment variables that the settings name."""
        return sorted(set(_VARIABLE.findall(self.model_dump_json())))

    def sync_path(self, name: str) -> Path:
        """The folder that a key of `sync` stands for."""
        field = f"sync.{name}"
        if "://" in (path := expand(name, self.place(field))):
            raise ConfigError(f"{self.place(field)} is an address. Name a folder on this machine.")
        return Path(os.path.realpath(resolve(path, self.origin.fields.get(field), self.place(field))))

    def sync_folders(self) -> dict[Path, SyncConfig]:
        return {self.sync_path(name): settings for name, settings in self.sync.items()}

    def settings_of(self, name: str) -> dict[str, Any]:
        """A backend's constructor arguments, with variables filled in."""
        place = self.place(f"backend_configs.{name}")
        given = self.backend_configs.get(name, {})
        settings = {key: expand(value, f"{place}.{key}") for key, value in given.items() if key not in _ROUTING}
        if isinstance(settings.get("path"), str):
            file = self.origin.fields.get(f"backend_configs.{name}.path")
            settings["path"] = resolve(settings["path"], file, f"{place}.path")
        return settings


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def promoted(names: list[str], name: str) -> list[str]:
    """`enabled_backends` with a new primary. If that was a mirror they trade places; otherwise the old one is off."""
    return [name, *(names[0] if each == name else each for each in names[1:])]


def expand(value: Any, place: str) -> Any:
    """Fill in each `${NAME}` from the environment."""

    def lookup(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ConfigError(
                f"{place} needs the environment variable {found[1]}, which is not set. Set it where the"
                " server starts; some clients pass on only the variables named in their own config."
            )
        is_password = _BEFORE_PASSWORD.fullmatch(value[: found.start()]) and value.startswith("@", found.end())
        # Other programs read the same variable, so it need not be percent-encoded. If it is, `%` stays as it is.
        return quote(os.environ[found[1]], safe="%") if is_password else os.environ[found[1]]

    if isinstance(value, dict):
        return {key: expand(item, f"{place}.{key}") for key, item in value.items()}
    return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value


def resolve(path: str, file: Path | None, place: str) -> str:
    """Make a path absolute, against the file that names it. An address such as `s3://…` stays as it is."""
    if "://" in path:
        return path
    if not path.strip() or "\0" in path:
        raise ConfigError(f"{place} is not a path. Name a place, or remove the setting to use the default.")
    if os.name != "nt" and _WINDOWS_PATH.match(path):
        raise ConfigError(f"{place} is the Windows path {path}. Under WSL, write D:\\notes as /mnt/d/notes.")
    return os.path.normpath((file.parent if file else Path.cwd()) / os.path.expanduser(path))  # noqa: PTH111
