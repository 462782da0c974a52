"""Calls the author's function for one pass, with the finalizer's steps around it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from setpoint._cache.topics import Cause
from setpoint._client.bodies import stale
from setpoint._client.entry import Entry
from setpoint._model.errors import UsageError
from setpoint._runtime import writes
from setpoint._runtime.context import Context
from setpoint._runtime.outcomes import Requeue
from setpoint._runtime.passes import Pass


async def reconcile(run: Pass, causes: Iterable[Cause | str]) -> Requeue | None:
    controller, state = run.controller, run.state
    declaration, store = controller.declaration, controller.store
    if store is not None and _lost_a_child(store.entries.get(state.key), causes):
        # The garbage collector may know more than our watch, and would delete all that we put back.
        run.doubt(store.kind, state.key)
    if state.doubts:
        for doubt in list(state.doubts):
            if await controller.runtime.cache.refresh(*doubt):
                del state.doubts[doubt]
            else:
                state.doubts[doubt] = True
        run.causes.clear()  # nothing has been read yet
    if store is None or declaration.own is None:
        return await _call(run, declaration.function)
    entry = store.entries.get(state.key)
    if entry is None:
        return None
    run.uid = entry.uid
    run.obj = obj = entry.model(declaration.own._selection.kind)
    if declaration.finalize is None:
        return await _call(run, declaration.function, obj)
    if not entry.deleting:
        run.obj = obj = await writes.set_finalizer(run, obj, declaration.finalizer, True, automatic=True)
        if obj.metadata.deletion_timestamp is not None:
            raise stale(obj)
        return await _call(run, declaration.function, obj)
    if declaration.finalizer not in obj.metadata.finalizers:
        return None
    result = await _call(run, declaration.finalize, obj)
    if result is None:
        await writes.set_finalizer(run, obj, declaration.finalizer, False)
    return result


def _lost_a_child(owner: Entry | None, causes: Iterable[Cause | str]) -> bool:
    for cause in causes:
        if owner and isinstance(cause, Cause) and cause.topic is not None:
            old, new = cause.change.old, cause.change.new
            if old is not None and new is None and f'"{owner.uid}"'.encode() in old.raw:
                return True
    return False


async def _call(run: Pass, function: Callable[..., Awaitable[Any]], *obj: object) -> Requeue | None:
    seconds = run.controller.declaration.timeout
    if seconds is None:
        result = await function(Context(run), *obj)
    else:
        try:
            async with asyncio.timeout(seconds) as limit:
                result = await function(Context(run), *obj)
        except TimeoutError as error:
            if not limit.expired():
                raise
            run.controller.stats.timeouts += 1
            raise TimeoutError(f"the pass took longer than its timeout of {seconds:g} s") from error.__cause__
    if result is None or isinstance(result, Requeue):
        return result
    raise UsageError(
        f"the function returned a {type(result).__name__}; return None or Requeue(after=seconds)"
    )
