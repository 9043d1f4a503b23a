"""Changing the config: in the file whose settings win, or in memory for a config that was made in Python."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from pydantic import ValidationError

from hanzo_recall.atomic import replacing
from hanzo_recall.config import files, trust
from hanzo_recall.config.settings import MEANING, Origin, PluginConfig, promoted, trust_ledger
from hanzo_recall.errors import ConfigError
from hanzo_recall.model.fields import describe
from hanzo_recall.model.paths import data_folder


class Edit(NamedTuple):
    """A change to one backend. It is applied to whatever the file holds at the time of saving."""

    name: str
    enabled: bool | None = None
    first: bool = False
    """Make it the primary."""
    settings: Mapping[str, Any] = {}
    """None as a value removes the setting. Those of `memory` are the section `embedding`."""

    def order(self, names: list[str]) -> list[str]:
        if self.first:
            return promoted(names, self.name)
        if self.enabled is False:
            return [each for each in names if each != self.name]
        return list(dict.fromkeys([*names, self.name])) if self.enabled else names

    def apply(self, layer: dict[str, Any], config: PluginConfig) -> dict[str, Any]:
        layer = deepcopy(layer)
        if (names := self.order(config.enabled_backends)) != config.enabled_backends:
            layer["enabled_backends"] = names
            # A disabled backend keeps an entry, even an empty one: a model may enable only backends that have one.
            for name in set(config.enabled_backends) - {*names, "sqlite"}:
                if f"backend_configs.{name}" not in config.origin.fields:
                    layer.setdefault("backend_configs", {}).setdefault(name, {})
        if self.name == MEANING:
            _update(layer.setdefault("embedding", {}), self.settings)
        elif self.settings:
            _update(layer.setdefault("backend_configs", {}).setdefault(self.name, {}), self.settings)
        return layer


def preview(config: PluginConfig, edit: Edit) -> PluginConfig:
    """The config that `save` would give. Nothing is written."""
    if config.origin.folder:
        return _edited(config.origin, edit)[2]
    try:
        return PluginConfig.model_validate(edit.apply(config.model_dump(), config))
    except ValidationError as error:
        raise ConfigError(describe(error, list(PluginConfig.model_fields))) from error


def save(config: PluginConfig, edit: Edit) -> PluginConfig:
    origin = config.origin
    if not origin.folder:
        return preview(config, edit)
    with _locked():
        file, found, edited = _edited(origin, edit)
        # The user's own change to a file that is in effect keeps it in effect.
        if (working := files.working_file(origin)) in found:
            asked = trust.requests(edited, files.combine(found, origin, without=working))
            kept = trust.approvals().get(trust.key_of(working), [])
            _approve(working, [*kept, *(each.digest for each in asked)])
        if not file.exists() or found[file] != files.read_layer(file):
            _write(file, found[file])
    return files.load_config(origin.explicit, origin.folder)


def save_sync(config: PluginConfig, folder: Path, settings: Mapping[str, Any] | None) -> Path:
    """Add a sync folder to the user's own config, or with no `settings` take it out. Returns the file."""
    named = [name for name in config.sync if config.sync_path(name) == folder]
    name = named[0] if named else str(folder)
    file = config.origin.fields.get(f"sync.{name}", _own_file(config.origin))
    if file == files.working_file(config.origin):
        raise ConfigError(f"{file} turns on this sync. Edit that file, or run `hanzo-recall trust --revoke` beside it.")
    with _editing(file) as layer:
        others = {each: value for each, value in layer.pop("sync", {}).items() if each != name}
        if folders := others | ({} if settings is None else {name: settings}):
            layer["sync"] = folders
    return file


def save_no_capture(config: PluginConfig, *, add: list[str], remove: list[str]) -> None:
    """Change the list in the user's own config, which holds in every clone and subfolder of a project."""
    with _editing(_own_file(config.origin)) as layer:
        if scopes := [*(each for each in layer.pop("no_capture", ()) if each not in remove), *add]:
            layer["no_capture"] = scopes


def set_trust(explicit: str | None, folder: Path, *, trusted: bool) -> tuple[Path, list[str]]:
    """Approve all that the folder's file asks for now, or nothing. Returns the file, and what it may do."""
    origin = files.origin_of(explicit, folder)
    if not (folder / files.FILE_NAME).exists():
        raise ConfigError(f"There is no {files.FILE_NAME} in {folder}. Run this in the folder that has the file.")
    file, asked = folder / files.FILE_NAME, []
    with _locked():
        if trusted:
            found = files.read_layers(origin)
            asked = list(trust.requests(files.combine(found, origin), files.combine(found, origin, without=file)))
        _approve(file, [each.digest for each in asked])
    return file, [each.what for each in asked]


def _edited(origin: Origin, edit: Edit) -> tuple[Path, files.Layers, PluginConfig]:
    config = files.load_config(origin.explicit, origin.folder)
    if config.origin.ignored:
        raise ConfigError(f"Nothing was changed. {config.origin.notices[0]}")
    found = files.read_layers(origin)
    # Edit the last file that has these settings, since it would override an edit in any other.
    fields = ("embedding",) if edit.name == MEANING else ("enabled_backends", "backend_configs")
    deciding = [file for file, layer in found.items() if any(field in layer for field in fields)]
    file = origin.explicit or (deciding[-1] if deciding else data_folder() / files.FILE_NAME)
    settings = dict(edit.settings)
    if isinstance(path := settings.get("path"), str) and origin.folder and origin.folder != file.parent:
        settings["path"] = path if "://" in path or path[:1] in "~$" else str(origin.folder / path)
    layer = edit._replace(settings=settings).apply(found.get(file, {}), config)
    files.check_layer(layer, file)
    found = found | {file: layer} if file in found else {file: layer} | found
    return file, found, files.combine(found, origin)


def _update(section: dict[str, Any], settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        if value is None:
            section.pop(key, None)
        elif isinstance(value, dict) and isinstance(section.get(key), dict):
            _update(section[key], value)
        else:
            section[key] = value


def _approve(file: Path, digests: list[str]) -> None:
    approvals = trust.approvals()
    if set(digests) != set(approvals.get(trust.key_of(file), ())):
        _write(trust_ledger(), {"format": 1, "files": approvals | {trust.key_of(file): sorted(set(digests))}})


def _write(file: Path, data: dict[str, Any]) -> None:
    with replacing(file) as new:
        new.write(json.dumps(data, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")


def _own_file(origin: Origin) -> Path:
    return origin.explicit or data_folder() / files.FILE_NAME


@contextmanager
def _editing(file: Path) -> Iterator[dict[str, Any]]:
    """The file's settings, which are written back after the block."""
    with _locked():
        layer = files.read_layer(file) if file.exists() else {}
        yield layer
        _write(file, layer)


@contextmanager
def _locked() -> Iterator[None]:
    try:
        data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(data_folder() / ".config.lock", timeout=10):
            yield
    except OSError as error:
        raise ConfigError(
            f"The config cannot be written ({error}). Make its folder writable, and try again."
        ) from error
