"""Enabling, disabling and promoting backends. Each returns a line that says what happened."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from hanzo_recall.config import PluginConfig
from hanzo_recall.config.writing import Edit, preview, save
from hanzo_recall.errors import (
    BackendError,
    ConfigError,
    Forbidden,
    InvalidInput,
    NeedsMigration,
    RecallError,
    UnknownBackend,
)
from hanzo_recall.model import labels
from hanzo_recall.model.record import Filter
from hanzo_recall.notices import notice
from hanzo_recall.plugins import installing
from hanzo_recall.plugins.catalog import DEFAULTS
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.plugins.state import set_entry
from hanzo_recall.routing import stranded
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.failover import promote
from hanzo_recall.routing.fence import RECORDED, config_identity, fence_of
from hanzo_recall.routing.owners import ScopedStore
from hanzo_recall.routing.reconcile import merge_store
from hanzo_recall.routing.replication import COPIER_WAIT_SECONDS, Occupied, copier
from hanzo_recall.routing.router import Router
from hanzo_recall.routing.switch import switch

_CONVERSATIONS = Filter().having(labels.CAPTURED)


async def enable(
    router: Router, name: str, settings: Mapping[str, Any], progress: Progress | None, *, wait: bool = True
) -> str:
    """The config changes only once the backend has proved fit. Without `wait`, a mirror fills in the background."""
    edit = Edit(name, enabled=True, settings=settings)
    wanted = router.handles.roles(_preview(router, edit))
    async with _opened(router, wanted.config, name) as backend:
        if backend is wanted.primary:
            await _check_same_primary(router, backend)
        elif backend in wanted.owners:
            await _check_owner(backend)
        else:
            await router.connect(writing=True)
            async with copier(router.roles.primary, backend, wait=COPIER_WAIT_SECONDS):
                pass
        await router.adopt(save(router.config, edit))
    if backend is wanted.primary:
        return f"{name} is the primary."
    if (scopes := wanted.config.scopes_of(name)) and isinstance(store := router.store, ScopedStore):
        moved = await store.move_to_owner(name)
        return f"{name} now holds {', '.join(scopes)}." + (f" Memories moved there: {moved:,}." if moved else "")
    if wanted.config.may_expose_conversations(name) and (count := await router.roles.primary.size(_CONVERSATIONS)):
        notice(f"A mirror gets everything, your conversations included ({count:,}). Let no one else read {name}.")
    if wait:
        await router.primary.mirror(backend).fill(progress, wait=COPIER_WAIT_SECONDS)
    router.primary.feed_mirrors()
    return f"{name} is a mirror of {router.roles.primary.name}."


async def disable(router: Router, name: str) -> str:
    wanted, enabled = _preview(router, edit := Edit(name, enabled=False)), router.registry.enabled
    if [name] == enabled[:1]:
        raise InvalidInput(
            f"{name} is the primary, which holds the memories. First move them with `hanzo-recall use NAME`."
        )
    if wanted.origin.folder and enabled:
        stranded.dismiss(name, router.handles.get(wanted, enabled[0]))
    await router.adopt(save(router.config, edit))
    return f"{name} is off. Its data stays where it is."


async def toggle(router: Router, name: str, *, on: bool) -> str:
    """`enable` or `disable` for a model, which may pick only among the backends that the user has configured."""
    config = _preview(router, Edit(name))
    if not on:
        return await disable(router, name)
    if config.origin.folder:
        configured = f"backend_configs.{name}" in config.origin.fields
    else:
        configured = name in router.ever_enabled or config.backend_configs.get(name) != DEFAULTS.get(name)
    if not (configured or name in (*config.enabled_backends, "sqlite") or router.registry.is_registered(name)):
        raise Forbidden(f"The user has not configured {name}. Ask them to run `hanzo-recall enable {name}`.")
    return await enable(router, name, {}, None, wait=False)


async def use(router: Router, name: str, progress: Progress | None, *, force: bool) -> str:
    if (wanted := _preview(router, edit := Edit(name, first=True))).scopes_of(name):
        raise InvalidInput(
            f"{name} owns only some scopes. Remove backend_configs.{name}.scopes to make it the primary."
        )
    async with _opened(router, wanted, name) as new:
        await new.open_durable()
        if force:
            if not new.basic:
                await promote(new)
            await router.adopt(save(router.config, edit))
            return f"{name} is the primary, as it was. Nothing was copied."
        try:
            await router.connect(writing=True)
        except BackendError as error:
            advice = f"If the primary is gone for good, `hanzo-recall use {name} --force` goes on without it."
            raise type(error)(f"{error} {advice}") from error
        old = router.roles.primary
        left_behind = stranded.stores(router.handles, router.roles)
        await _check_conversations(wanted, name, left_behind if old is new else [old])
        others = left_behind if old is new else await _switch_or_join(old, new, progress)
        config = save(router.config, edit)
        if old is not new and not others:
            with suppress(BackendError):
                await _record_retired(old, config)
        await router.adopt(config)
    brought = sum([await _merge_into_primary(router, other, progress) for other in others])
    for backend in router.roles.mirrors:
        try:
            try:
                await router.primary.mirror(backend).fill(progress, wait=5)
            except Occupied as error:
                if not (error.ahead_by and old is new):
                    raise
                brought += await _merge_into_primary(router, backend, progress)
                await router.primary.mirror(backend).fill(progress, wait=5)
        except RecallError as error:
            notice(f"The mirror {backend.name} has not caught up yet. {error}")
    stays = f" The data in {old.name} stays where it is." if old not in router.roles.backends else ""
    return f"{name} is the primary." + (f" Memories brought over: {brought:,}." if brought else stays)


async def _check_conversations(wanted: PluginConfig, name: str, sources: list[Backend]) -> None:
    """The user captured and imported conversations into their own store, which says nothing of a shared one."""
    for source in sources if wanted.may_expose_conversations(name) else ():
        if not source.basic and (count := await source.size(_CONVERSATIONS)):
            raise InvalidInput(
                f"Nothing was moved, since {source.name} holds {count:,} of your captured turns and imported messages,"
                f" and other people may share {name}. To move those too, first run `hanzo-recall enable {name} --set"
                " conversations=true`. To share only notes, make it a scope owner with `--set 'scopes=project/*'`."
            )


async def _switch_or_join(old: Backend, new: Backend, progress: Progress | None) -> list[Backend]:
    """Switch, and return the stores that are still to be merged into the new primary."""
    try:
        await switch(old, new, progress)
    except Occupied:
        # With nothing to lose, this is someone joining a store that already exists.
        if await old.size():
            raise
        await promote(new)
        return [old]
    return []


async def _merge_into_primary(router: Router, other: Backend, progress: Progress | None) -> int:
    count = await merge_store(other, router.roles.primary, router.store, progress)
    await _record_retired(other, router.config)
    return count


async def _record_retired(backend: Backend, config: PluginConfig) -> None:
    stranded.unlist(backend)
    await set_entry(backend, RECORDED, config_identity(config))


def _preview(router: Router, edit: Edit) -> PluginConfig:
    if edit.name not in (names := router.registry.names()) and edit.name not in router.registry.enabled:
        if installing.requirements(edit.name):
            raise UnknownBackend(f"{edit.name} is an extra, not a backend. It runs only when it is used.")
        raise UnknownBackend(f"{edit.name[:60]!r} is not a backend. The valid names are {', '.join(names)}.")
    return preview(router.config, edit)


@asynccontextmanager
async def _opened(router: Router, config: PluginConfig, name: str) -> AsyncIterator[Backend]:
    """A backend that may not be enabled yet. If the change fails, it is closed again."""
    backend = router.handles.get(config, name)
    try:
        if backend.failure:
            await backend.close()
        await backend.open()
        yield backend
    except BaseException as error:
        if backend not in [router.handles.get(router.config, each) for each in router.registry.enabled]:
            await backend.close()
            if isinstance(error, NeedsMigration) and error is backend.failure:
                raise NeedsMigration(f"{error} Since it is off, name it: `hanzo-recall migrate {name}`.") from error
        raise


async def _check_same_primary(router: Router, backend: Backend) -> None:
    await backend.open_durable()
    old = router.handles.get(router.config, backend.name)
    # A primary that cannot start may be given a new address.
    with suppress(RecallError):
        await old.create()
        if old.location == backend.location or not await old.size():
            return
    if old.up:
        notice(f"The memories at {old.location} stay there. `hanzo-recall export` and `import` bring them here.")


async def _check_owner(backend: Backend) -> None:
    await backend.open_durable()
    if fence := await fence_of(backend):
        raise ConfigError(
            f"{backend.name} at {backend.location} is a copy of all the memories in {fence.name}, so it cannot be"
            " shared as the owner of some scopes. Set another place for it."
        )
