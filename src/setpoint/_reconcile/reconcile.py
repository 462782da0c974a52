"""Calls the author's function for one pass, with the finalizer's steps around it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from setpoint._cache.causes import Cause, Changed
from setpoint._client.bodies import stale
from setpoint._client.entry import Entry
from setpoint._model.errors import UsageError
from setpoint._reconcile.context import Context
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes.verbs import set_finalizer
from setpoint._spec.outcomes import Requeue


async def reconcile(pass_: Pass, causes: Iterable[Cause]) -> Requeue | None:
    spec, state = pass_.spec, pass_.state
    access, store = state.controller.access, state.store
    if store is not None and _lost_a_child(store.entries.get(state.key), causes):
        # The owner may be deleted already, and the garbage collector would delete what we put back.
        pass_.mark_unconfirmed(store.kind, state.key)
    if state.unconfirmed:
        for written in list(state.unconfirmed):
            if await access.cluster.cache.refresh(*written):
                del state.unconfirmed[written]
            else:
                state.unconfirmed[written] = True
        pass_.causes.clear()  # nothing has been read yet
    if store is None or spec.own is None:
        return await _call(pass_, spec.function)
    entry = store.entries.get(state.key)
    if entry is None:
        return None
    pass_.uid = entry.uid
    pass_.obj = obj = entry.model(spec.own._selection.kind)
    if spec.finalize is None:
        return await _call(pass_, spec.function, obj)
    if not entry.deleting:
        pass_.obj = obj = await set_finalizer(pass_, access, obj, spec.finalizer, True, automatic=True)
        if obj.metadata.deletion_timestamp is not None:
            raise stale(obj)
        return await _call(pass_, spec.function, obj)
    if spec.finalizer not in obj.metadata.finalizers:
        return None
    result = await _call(pass_, spec.finalize, obj)
    if result is None:
        await set_finalizer(pass_, access, obj, spec.finalizer, False)
    return result


def _lost_a_child(owner: Entry | None, causes: Iterable[Cause]) -> bool:
    for cause in causes:
        if owner and isinstance(cause, Changed) and cause.topic is not None:
            old, new = cause.change.old, cause.change.new
            if old is not None and new is None and f'"{owner.uid}"'.encode() in old.raw:
                return True
    return False


async def _call(pass_: Pass, function: Callable[..., Awaitable[Any]], *obj: object) -> Requeue | None:
    controller, seconds = pass_.state.controller, pass_.spec.timeout
    if seconds is None:
        result = await function(Context(pass_, controller.access), *obj)
    else:
        try:
            async with asyncio.timeout(seconds) as limit:
                result = await function(Context(pass_, controller.access), *obj)
        except TimeoutError as error:
            if not limit.expired():
                raise
            controller.stats.timeouts += 1
            raise TimeoutError(f"the pass took longer than its timeout of {seconds:g} s") from error.__cause__
    if result is None or isinstance(result, Requeue):
        return result
    raise UsageError(
        f"the function returned a {type(result).__name__}; return None or Requeue(after=seconds)"
    )
