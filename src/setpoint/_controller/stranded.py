"""Finds the objects that left a controller's Scope, with its finalizer, while no replica was watching."""

import asyncio

from setpoint._cache.store import Store
from setpoint._client.api import Api
from setpoint._client.entry import Key
from setpoint._client.errors import ApiError, NoSuchKind, Unreachable
from setpoint._client.listing import take_snapshot
from setpoint._reconcile.writes.finalizers import is_stranded
from setpoint._spec.controller import ControllerSpec

_LONGEST_DELAY = 60.0


async def find_stranded(api: Api, spec: ControllerSpec, store: Store) -> list[Key]:
    """Lists the store's kind once without its selectors, and tries until the server answers."""
    delay = 0.1
    while True:
        try:
            snapshot = await take_snapshot(api, store.selection._replace(labels=None, fields=()))
            return [entry.key for entry in snapshot.entries if is_stranded(spec, entry)]
        except (ApiError, Unreachable) as error:
            if isinstance(error, NoSuchKind) or getattr(error, "code", 0) == 403:
                return []
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LONGEST_DELAY)
