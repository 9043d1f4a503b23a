"""What a server of release 0.1.0 says once this release has been installed over it. Nothing here imports this file.

That server imports it by name when it finds its store migrated. Without it, each call would end in an unexplained
`ModuleNotFoundError`.
"""

from typing import NoReturn

from hanzo_recall.errors import BackendError


async def resolve(*_: object, **__: object) -> NoReturn:
    raise BackendError("hanzo-recall was upgraded while this server was running. Restart the client, and try again.")
