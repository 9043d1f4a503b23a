"""The one error family. Each message names the cause and the next step, and holds no secret."""

from typing import Any


class RecallError(Exception):
    """Base of every error that this package raises on purpose."""


class InvalidInput(RecallError, ValueError):
    """An argument or a file is malformed, or past a limit."""


class NotFound(RecallError, LookupError):
    """No such memory, as far as the caller may see."""


class Conflict(RecallError):
    """A memory has changed since the version that an edit was made from. `present` is the memory as it is now."""

    def __init__(self, message: str, present: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.present = present or {}


class Forbidden(RecallError):
    """The caller may not do this."""


class Unsupported(RecallError):
    """The backend lacks a capability that the operation needs."""


class ConfigError(RecallError):
    """A config file or value cannot be used."""


class UnknownBackend(ConfigError):
    """No installed package offers a plugin of this name."""


class MissingDependency(RecallError):
    """The plugin is known, but a package that it needs is not installed."""


class BackendError(RecallError):
    """A backend failed to start or to answer."""


class Unavailable(BackendError):
    """A backend is down, slow or busy. The same call may work later."""


class StoreReplaced(Unavailable):
    """The store was deleted or replaced while it was open. The call did nothing; open the store again and repeat it."""


class NeedsMigration(BackendError):
    """A store has an older format, and this process may not change that."""


class Fenced(BackendError):
    """The store refuses writes, because another backend has taken over as the primary."""
