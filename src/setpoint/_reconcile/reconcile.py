"""One pass from end to end: the author's function, with the finalizer's steps and the condition around it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from setpoint._cache.causes import Changed
from setpoint._client.bodies import stale
from setpoint._client.entry import Entry
from setpoint._client.errors import NoSuchKind
from setpoint._model.resource import Resource
from setpoint._reconcile.context import Context
from setpoint._reconcile.failures import Ending, classify
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes.conditions import report, verdict_on
from setpoint._reconcile.writes.finalizers import has_finalizer, release_if_outside, set_finalizers
from setpoint._spec.controller import ControllerSpec


def reconcile(pass_: Pass) -> Awaitable[object]:
    """Comes to what the author's function returns. Where nothing else is due, it is that very call."""
    state, store = pass_.state, pass_.state.store
    for cause in pass_.woken_by:
        if type(cause) is Changed and store and _is_lost_child(cause, store.entries.get(state.key)):
            # The owner may be deleted already, and the garbage collector would delete what we put back.
            pass_.mark_unconfirmed(state.controller.access.cluster.cache, store.kind, state.key)
    return _after_asking_the_server(pass_) if state.unconfirmed or state.leaving else _begin(pass_)


async def _after_asking_the_server(pass_: Pass) -> object:
    state = pass_.state
    if state.unconfirmed:
        await _confirm(state.unconfirmed)
        pass_.causes.clear()  # nothing has been read yet
    if state.leaving and state.store is not None:
        if state.key not in state.store.entries:
            await release_if_outside(pass_)
        state.leaving = False
    return await _begin(pass_)


def _begin(pass_: Pass) -> Awaitable[object]:
    spec, store = pass_.spec, pass_.state.store
    if store is None or spec.own is None:
        return _call(pass_, spec.function, None)
    if (entry := store.entries.get(pass_.state.key)) is None:
        return _nothing()
    pass_.uid, pass_.entry = entry.uid, entry
    is_shared = store.is_read or entry.decoded is not None or spec.wake_on is not None
    pass_.obj = obj = entry.model(spec.own._kind) if is_shared else entry.decode(spec.own._kind)
    if obj.metadata.finalizers:
        _warn_of_unclaimed(pass_, obj)
    elif spec.finalize is None:
        return _call(pass_, spec.function, obj)
    return _with_finalizers(pass_, entry, obj)


async def _nothing() -> None:
    pass


async def _with_finalizers(pass_: Pass, entry: Entry, obj: Resource) -> object:
    spec, access = pass_.spec, pass_.state.controller.access
    if spec.finalize is None:
        if former := _former_finalizers(spec, obj):
            pass_.obj = obj = await set_finalizers(pass_, access, obj, None, former)
            if pass_.object_has_gone():
                return None
        return await _call(pass_, spec.function, obj)
    if not entry.deleting:
        pass_.obj = obj = await set_finalizers(
            pass_, access, obj, spec.finalizer, spec.finalizers[1:], automatic=True
        )
        if obj.metadata.deletion_timestamp is not None:
            raise stale(obj)
        return await _call(pass_, spec.function, obj)
    result = await _call(pass_, spec.finalize, obj) if has_finalizer(spec, entry) else None
    if result is None and has_finalizer(spec, entry):
        await set_finalizers(pass_, access, obj, None, spec.finalizers)
    if result is None:
        pass_.entry = None  # the controller is done with it, and has nothing more to report
    return result


async def with_condition_reported(pass_: Pass, ending: Ending) -> Ending:
    """Writes the controller's `condition=`. If that cannot be done now, the ending gets a timer."""
    if pass_.entry is None or pass_.object_has_gone() or (verdict := verdict_on(ending)) is None:
        return ending
    try:
        delay = await report(pass_, verdict)
    except Exception as error:
        if ending.delay is not None and ending.failed:
            pass_.log.debug("cannot write the condition: %s", error)
            return ending
        return classify(pass_, error)
    if delay is None or (ending.delay is not None and ending.delay < delay):
        return ending
    return replace(ending, delay=delay)


async def _confirm(unconfirmed: dict[Any, bool]) -> None:
    for written in list(unconfirmed):
        cache, kind, key = written
        try:
            if cache.is_remote:  # which has asked by itself
                is_settled = any(
                    key in store.entries for store in cache.stores_of(kind.api_version, kind.kind)
                )
            else:
                is_settled = await cache.refresh(kind, key) is not None
        except NoSuchKind:
            is_settled = True
        if is_settled:
            del unconfirmed[written]
        else:
            unconfirmed[written] = True


def _warn_of_unclaimed(pass_: Pass, obj: Resource) -> None:
    for name in pass_.services.operator.unclaimed(obj.metadata.finalizers):
        if name not in pass_.services.warned:
            pass_.services.warned.add(name)
            pass_.log.warning(
                "no controller will remove the finalizer %s, so objects that have it cannot be deleted; put "
                "the old controller's name in former_names=, or remove the finalizer by hand",
                name,
            )


def _former_finalizers(spec: ControllerSpec, obj: Resource) -> list[str]:
    return [each for each in spec.finalizers[1:] if each in obj.metadata.finalizers]


def _is_lost_child(cause: Changed, owner: Entry | None) -> bool:
    old, new = cause.change.old, cause.change.new
    if owner is None or cause.topic is None or old is None or new is not None:
        return False
    return f'"{owner.uid}"'.encode() in old.raw


def _call(pass_: Pass, function: Callable[..., Awaitable[Any]], obj: Resource | None) -> Awaitable[object]:
    ctx = Context(pass_, pass_.state.controller.access)
    called = function(ctx) if obj is None else function(ctx, obj)
    return called if pass_.spec.timeout is None else _within(pass_.spec.timeout, pass_, called)


async def _within(seconds: float, pass_: Pass, called: Awaitable[object]) -> object:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await called
    except TimeoutError as error:
        if not limit.expired():
            raise
        pass_.state.controller.stats.timeouts += 1
        raise TimeoutError(f"the pass took longer than its timeout of {seconds:g} s") from error.__cause__
