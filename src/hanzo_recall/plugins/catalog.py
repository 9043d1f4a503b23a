"""The plugins that are installed: known by name, and imported only on demand."""

import inspect
import json
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any

from hanzo_recall.errors import BackendError, ConfigError, MissingDependency, UnknownBackend
from hanzo_recall.model.paths import DATA_FOLDER
from hanzo_recall.plugins import installing

BACKENDS = "hanzo_recall.backends"

DEFAULTS: dict[str, dict[str, Any]] = {
    "sqlite": {"path": f"{DATA_FOLDER}/memory.db"},
    "lancedb": {"path": f"{DATA_FOLDER}/lancedb"},
    "redis": {"url": "redis://localhost:6379"},
}


def offered(group: str = BACKENDS) -> dict[str, metadata.EntryPoint]:
    """The entry points of a group. It looks again each time, since packages can arrive while we run."""
    return {point.name: point for point in metadata.entry_points(group=group)}


def load(name: str, group: str = BACKENDS, extra: str | None = None) -> Callable[..., Any]:
    """Import a plugin's class. `extra` names the extra that it needs, if that is not its own name."""
    installing.refresh()
    points = offered(group)
    if name not in points:
        raise UnknownBackend(f"{name!r} is not installed. The valid names are {', '.join(sorted(points))}.")
    return load_point(points[name], extra)


def load_point(point: metadata.EntryPoint, extra: str | None = None) -> Callable[..., Any]:
    name = point.name
    try:
        factory: Callable[..., Any] = point.load()
    except ImportError as error:
        raise MissingDependency(f"{name} cannot be loaded ({error}). {installing.hint(extra or name)}") from error
    except Exception as error:  # The module is anyone's code.
        raise BackendError(f"{name} failed to load: {error!r}. Upgrade or remove its package.") from error
    return factory


def build(factory: Callable[..., Any], settings: Mapping[str, Any], place: str) -> Any:
    """Construct a plugin from its settings. `place` says where in the config those stand."""
    parameters = inspect.signature(factory).parameters.values()
    valid = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        for key in settings.keys() - valid:
            raise ConfigError(f"{place}.{key} is not a setting. The valid ones are: {', '.join(valid) or 'none'}.")
    for each in parameters:
        if each.name in valid and each.name not in settings and each.default is each.empty:
            raise ConfigError(
                f"{place}.{each.name} is required. Add it to the config, or give `enable` --set {each.name}=VALUE."
            )
        if type(each.default) in (str, bool) and type(settings.get(each.name, each.default)) is not type(each.default):
            raise ConfigError(f"{place}.{each.name} has the wrong type. Write it like {json.dumps(each.default)}.")
    return factory(**settings)
