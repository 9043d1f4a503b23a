"""Enabling, disabling and promoting backends. Each returns a line that says what happened."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from hanzo_recall.config import PluginConfig
from hanzo_recall.config.settings import MEANING
from hanzo_recall.config.writing import Edit, preview, save
from hanzo_recall.errors import (
    BackendError,
    ConfigError,
    Forbidden,
    InvalidInput,
    MissingDependency,
    RecallError,
    UnknownBackend,
)
from hanzo_recall.model import labels
from hanzo_recall.model.record import Filter
from hanzo_recall.notices import notice
from hanzo_recall.plugins import installing
from hanzo_recall.plugins.catalog import DEFAULTS
from hanzo_recall.routing import leftovers
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.comparing import BULK
from hanzo_recall.routing.copying import Occupied, copier
from hanzo_recall.routing.fence import RECORDED, decider, fence_of, put_note
from hanzo_recall.routing.handover import PATIENCE, hand_over
from hanzo_recall.routing.merging import absorb
from hanzo_recall.routing.mirror import Mirror
from hanzo_recall.routing.moving import MOVED
from hanzo_recall.routing.router import Progress, Router
from hanzo_recall.routing.succession import take_over


async def enable(
    router: Router, name: str, settings: Mapping[str, Any], progress: Progress | None, *, wait: bool = True
) -> str:
    """The config changes only once the backend has proved fit. Without `wait`, a mirror fills in the background."""
    edit = Edit(name, enabled=True, settings=settings)
    wanted = router.pool.lineup(_preview(router, edit))
    async with _borrowed(router, wanted.config, name) as backend:
        if backend is wanted.primary:
            await _check_same_primary(router, backend)
        elif backend in wanted.owners:
            await _check_owner(backend)
        else:
            await router.settle(writing=True)
            async with copier(router.lineup.primary, backend, patience=PATIENCE):
                pass
        await router.adopt(save(router.config, edit))
    if backend is wanted.primary:
        return f"{name} is the primary."
    if scopes := wanted.config.scopes_of(name):
        moved = await _send_to_owner(router, scopes)
        return f"{name} now holds {', '.join(scopes)}." + (f" Memories moved there: {moved:,}." if moved else "")
    if wait:
        await Mirror(router.lineup.primary, backend).fill(progress, patience=PATIENCE)
    router.feeding.nudge()
    return f"{name} is a mirror of {router.lineup.primary.name}."


async def disable(router: Router, name: str) -> str:
    edit = Edit(name, enabled=False)
    wanted = _preview(router, edit)
    if [name] == router.config.enabled_backends[:1]:
        raise InvalidInput(
            f"{name} is the primary, which holds the memories. First move them with `hanzo-recall use NAME`."
        )
    if wanted.origin.folder and router.config.enabled_backends:
        leftovers.dismiss(name, router.pool.backend(wanted, router.config.enabled_backends[0]))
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
        configured = name in router.pool.ever_enabled or config.backend_configs.get(name) != DEFAULTS.get(name)
    if not (configured or name in (*config.enabled_backends, "sqlite") or router.pool.registry.is_registered(name)):
        raise Forbidden(f"The user has not configured {name}. Ask them to run `hanzo-recall enable {name}`.")
    return await enable(router, name, {}, None, wait=False)


async def set_meaning(router: Router, settings: Mapping[str, Any], *, on: bool) -> str:
    edit = Edit(MEANING, settings={**settings, "enabled": on})
    embedding = preview(router.config, edit).embedding
    installing.refresh()
    if on and embedding.plugin == "onnx" and not installing.present(MEANING):
        raise MissingDependency(f"Search by meaning needs the `{MEANING}` extra. {installing.hint(MEANING)}")
    if embedding != preview(router.config, Edit(MEANING)).embedding:
        await router.adopt(save(router.config, edit))
    return f"Search by meaning is {'on' if on else 'off'}."


async def use(router: Router, name: str, progress: Progress | None, *, force: bool) -> str:
    edit = Edit(name, first=True)
    wanted = _preview(router, edit)
    if wanted.scopes_of(name):
        raise InvalidInput(
            f"{name} owns only some scopes. Remove backend_configs.{name}.scopes to make it the primary."
        )
    async with _borrowed(router, wanted, name) as heir:
        await heir.open_for_keeps()
        if force:
            if not heir.basic:
                await take_over(heir)
            await router.adopt(save(router.config, edit))
            return f"{name} is the primary, as it was. Nothing was copied."
        old = await _primary_to_leave(router, name)
        formers = leftovers.former_primaries(router.pool, router.lineup) if old is heir else []
        if old is not heir:
            try:
                await hand_over(old, heir, progress)
            except Occupied:
                # With nothing to lose, this is someone joining a store that already exists.
                if await old.size():
                    raise
                await take_over(heir)
                formers = [old]
        await _record(router, edit, None if formers or old is heir else old)
    brought = await _bring(router, formers, progress)
    for mirror in router.lineup.mirrors:
        try:
            await Mirror(heir, mirror).fill(progress, patience=5)
        except RecallError as error:
            notice(f"The mirror {mirror.name} has not caught up yet. {error}")
    stays = f" The data in {old.name} stays where it is." if old not in router.lineup.backends else ""
    return f"{name} is the primary." + (f" Memories brought over: {brought:,}." if brought else stays)


def _preview(router: Router, edit: Edit) -> PluginConfig:
    if edit.name not in (names := router.pool.registry.names()) and edit.name not in router.config.enabled_backends:
        raise UnknownBackend(f"{edit.name[:60]!r} is not a backend. The valid names are {', '.join(names)}.")
    return preview(router.config, edit)


@asynccontextmanager
async def _borrowed(router: Router, config: PluginConfig, name: str) -> AsyncIterator[Backend]:
    backend = router.pool.backend(config, name)
    try:
        if backend.failure:
            await backend.close()
        await backend.open()
        yield backend
    except BaseException:
        if backend not in [router.pool.backend(router.config, each) for each in router.config.enabled_backends]:
            await backend.close()
        raise


async def _primary_to_leave(router: Router, name: str) -> Backend:
    try:
        await router.settle(writing=True)
    except BackendError as error:
        force = f"If the primary is gone for good, `hanzo-recall use {name} --force` goes on without it."
        raise type(error)(f"{error} {force}") from error
    return router.lineup.primary


async def _record(router: Router, edit: Edit, retired: Backend | None) -> None:
    if retired and router.config.origin.folder:
        leftovers.strike(retired)
    config = save(router.config, edit)
    if retired and config.origin.folder:
        with suppress(BackendError):
            await put_note(retired, RECORDED, decider(config))
    await router.adopt(config)


async def _bring(router: Router, formers: list[Backend], progress: Progress | None) -> int:
    primary, count = router.lineup.primary, 0
    for former in formers:
        count += await absorb(former, primary, router.store, progress)
        await put_note(former, RECORDED, decider(router.config))
        leftovers.strike(former)
    return count


async def _check_same_primary(router: Router, backend: Backend) -> None:
    await backend.open_for_keeps()
    old = router.pool.backend(router.config, backend.name)
    # A primary that cannot start may be given a new address.
    with suppress(RecallError):
        await old.create()
        if old.location == backend.location or not await old.size():
            return
    if old.up:
        notice(f"The memories at {old.location} stay there. `hanzo-recall export` and `import` bring them here.")


async def _check_owner(backend: Backend) -> None:
    await backend.open_for_keeps()
    if fence := await fence_of(backend):
        raise ConfigError(
            f"{backend.name} at {backend.location} is a copy of all the memories in {fence.name}, so it cannot be"
            " shared as the owner of some scopes. Set another place for it."
        )


async def _send_to_owner(router: Router, scopes: list[str]) -> int:
    """Writing a record again takes it to where its scope belongs."""
    where, moved = Filter(without=(MOVED,)).having(*map(labels.scope, scopes)), 0
    while records := await router.writers[0].scan(where, BULK):
        refused = await router.store.write([record._replace(revision=record.revision + 1) for record in records])
        moved += len(records) - len(refused)
    return moved
