"""Reading the layers of config files."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from hanzo_recall.atomic import when_not_in_use
from hanzo_recall.config.embedding import EmbeddingConfig
from hanzo_recall.config.settings import Origin, PluginConfig, SyncConfig, trust_ledger
from hanzo_recall.errors import ConfigError, UnknownBackend
from hanzo_recall.model.fields import describe
from hanzo_recall.model.paths import data_folder
from hanzo_recall.plugins import catalog

FILE_NAME = "hanzo_config.json"
_LARGEST = 1_000_000

Layers = dict[Path, dict[str, Any]]
"""The settings of each file. Later ones override earlier ones."""


def load_config(explicit: Path | str | None = None, folder: Path | None = None) -> PluginConfig:
    """Merge the user's file, the one in `folder` (the working directory), and `explicit`; the last wins."""
    origin = origin_of(explicit, folder)
    origin.stamp = stamp(origin)
    found = read_layers(origin)
    config = combine(found, origin)
    if (file := working_file(origin)) not in found:
        return config
    from hanzo_recall.config import trust

    base = combine(found, origin, without=file)
    asked = list(trust.requests(config, base))
    approved = trust.approvals().get(trust.key_of(file), []) if asked else []
    if not (waiting := dict.fromkeys(each.field for each in asked if not each.is_approved(approved))):
        return config
    base.origin.ignored = file
    # Models read this notice, so it quotes no value from the file.
    base.origin.notices.append(
        f"{file} is not in effect, because its {' and '.join(waiting)} would change where memories go or how they"
        f" are handled. The user can read it, and allow that by running `hanzo-recall trust` in {file.parent}."
    )
    return base


def origin_of(explicit: Path | str | None, folder: Path | None) -> Origin:
    folder = folder or Path.cwd()
    return Origin(explicit=folder / Path(explicit).expanduser() if explicit else None, folder=folder)


def layers(explicit: Path | None, folder: Path) -> list[Path]:
    """Where config files may be. Later ones override earlier ones."""
    places = [data_folder() / FILE_NAME, folder / FILE_NAME, *([folder / explicit] if explicit else [])]
    return list(dict.fromkeys(reversed(places)))[::-1]


def working_file(origin: Origin) -> Path | None:
    """The working directory's file, if there is one and the user did not choose it in another way."""
    if not origin.folder or not (file := origin.folder / FILE_NAME).exists():
        return None
    chosen = filter(None, (data_folder() / FILE_NAME, origin.explicit))
    return None if any(each.exists() and file.samefile(each) for each in chosen) else file


def stamp(origin: Origin) -> list[Any]:
    """A value that changes whenever `load_config` might give another result."""
    marks: list[Any] = []
    for file in _watched(origin.explicit, origin.folder, os.path.expanduser("~")) if origin.folder else ():  # noqa: PTH111
        try:
            status = file.stat()
            marks.append((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))
        except OSError:
            marks.append(None)
    return marks


@lru_cache(maxsize=8)
def _watched(explicit: Path | None, folder: Path, home: str) -> list[Path]:
    """An idle server asks all day, and building the paths costs more than looking at the files."""
    return [*layers(explicit, folder), trust_ledger()]


def read_layers(origin: Origin) -> Layers:
    files = layers(origin.explicit, origin.folder) if origin.folder else []
    # A repository's file could be a link to a device, whose reading never ends.
    return {file: read_layer(file) for file in files if file == origin.explicit or file.is_file()}


def combine(found: Layers, origin: Origin, without: Path | None = None) -> PluginConfig:
    origin = Origin(explicit=origin.explicit, folder=origin.folder, stamp=origin.stamp)
    merged: dict[str, Any] = {}
    for file, layer in found.items():
        if file != without:
            origin.files.append(file)
            _merge(merged, layer, "", file, origin)
    config = PluginConfig.model_validate(merged)
    config._origin = origin
    return config


def read_layer(file: Path) -> dict[str, Any]:
    """One file's settings, checked but without defaults."""
    try:
        if file.stat().st_size > _LARGEST:
            raise ConfigError(f"{file} is over {_LARGEST:,} bytes, which is too large for a config.")
        # Given bytes, `json` reads UTF-8 and UTF-16, with or without a byte order mark.
        layer = json.loads(when_not_in_use(file.read_bytes))
    except OSError as error:
        raise ConfigError(f"{file} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{file} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{file} is not valid JSON: {error}. JSON has no comments or trailing commas. A whole config is"
            ' {"enabled_backends": ["sqlite"]}.'
        ) from error
    check_layer(layer, file)
    return dict(layer)


def check_layer(layer: Any, file: Path) -> None:
    if not isinstance(layer, dict):
        raise ConfigError(f'{file} must hold a JSON object, such as {{"enabled_backends": ["sqlite"]}}.')
    try:
        PluginConfig.model_validate(layer)
    except ValidationError as error:
        sections: dict[object, type[BaseModel]] = {"embedding": EmbeddingConfig, "sync": SyncConfig}
        section = sections.get(error.errors()[0]["loc"][0], PluginConfig)
        raise ConfigError(f"{file}: {describe(error, list(section.model_fields))}") from error
    named = [field for field in ("enabled_backends", "backend_configs") if layer.get(field)]
    valid = sorted(catalog.offered()) if named else []
    for field in named:
        for name in set(layer[field]).difference(valid):
            raise UnknownBackend(f"{file}: {field} names {name!r}. The valid names are {', '.join(valid)}.")


def _merge(merged: dict[str, Any], layer: dict[str, Any], prefix: str, file: Path, origin: Origin) -> None:
    for key, value in layer.items():
        origin.fields[prefix + key] = file
        if isinstance(value, dict):
            if not isinstance(merged.get(key), dict):
                merged[key] = {}
            _merge(merged[key], value, f"{prefix}{key}.", file, origin)
        else:
            merged[key] = value
