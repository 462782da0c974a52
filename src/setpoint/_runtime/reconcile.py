"""Calls the author's function for one pass, with the finalizer's steps around it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from setpoint._client.bodies import stale
from setpoint._model.errors import UsageError
from setpoint._runtime import writes
from setpoint._runtime.context import Context
from setpoint._runtime.outcomes import Requeue
from setpoint._runtime.passes import Pass


async def reconcile(run: Pass) -> Requeue | None:
    controller, state = run.controller, run.state
    declaration, store = controller.declaration, controller.store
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
