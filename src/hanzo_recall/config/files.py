"""Reading the layers of config files."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hanzo_recall.config.embedding import EmbeddingConfig
from hanzo_recall.config.settings import Origin, PluginConfig
from hanzo_recall.errors import ConfigError, UnknownBackend
from hanzo_recall.model.fields import describe
from hanzo_recall.plugins import catalog

FILE_NAME = "hanzo_config.json"
_LARGEST = 1_000_000


def home() -> Path:
    return Path.home() / ".hanzo"


def layers(explicit: Path | None, folder: Path) -> list[Path]:
    """Where config files may be, weakest first."""
    places = [home() / FILE_NAME, folder / FILE_NAME, *([folder / explicit] if explicit else [])]
    return list(dict.fromkeys(reversed(places)))[::-1]


def load_config(explicit: Path | str | None = None, folder: Path | None = None) -> PluginConfig:
    """Merge the user's file, the one in `folder` (the working directory), and `explicit`; the last wins."""
    folder = folder or Path.cwd()
    origin = Origin(explicit=folder / Path(explicit).expanduser() if explicit else None, folder=folder)
    merged: dict[str, Any] = {}
    for file in layers(origin.explicit, folder):
        if file == origin.explicit or file.exists():
            origin.files.append(file)
            _merge(merged, read_layer(file), "", file, origin)
    config = PluginConfig.model_validate(merged)
    config._origin = origin
    return config


def read_layer(file: Path) -> dict[str, Any]:
    """One file's settings, checked but without defaults."""
    try:
        if file.stat().st_size > _LARGEST:
            raise ConfigError(f"{file} is over {_LARGEST:,} bytes, which is too large for a config.")
        # Given bytes, `json` reads UTF-8 and UTF-16, with or without a byte order mark.
        layer = json.loads(file.read_bytes())
    except OSError as error:
        raise ConfigError(f"{file} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{file} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f'{file} is not valid JSON: {error}. A whole config is {{"enabled_backends": ["sqlite"]}}.'
        ) from error
    check_layer(layer, file)
    return dict(layer)


def check_layer(layer: Any, file: Path) -> None:
    if not isinstance(layer, dict):
        raise ConfigError(f'{file} must hold a JSON object, such as {{"enabled_backends": ["sqlite"]}}.')
    try:
        PluginConfig.model_validate(layer)
    except ValidationError as error:
        section = EmbeddingConfig if error.errors()[0]["loc"][0] == "embedding" else PluginConfig
        raise ConfigError(f"{file}: {describe(error, list(section.model_fields))}") from error
    valid = sorted(catalog.offered())
    for field in "enabled_backends", "backend_configs":
        for name in set(layer.get(field, ())).difference(valid):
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
