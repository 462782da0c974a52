"""Follows a kind without a watch, for a Scope whose `verbs` leave that out. It gives a watcher's steps."""

import asyncio
from collections.abc import AsyncGenerator, Container

from setpoint._client.api import Api
from setpoint._client.entry import version_of
from setpoint._client.errors import ApiError, NoSuchKind, Unreachable
from setpoint._client.listing import Prepare, Selection, Snapshot, take_snapshot
from setpoint._client.watcher import Connected, Failed, Listed, Step

POLL_SECONDS = 5.0


async def poll(
    api: Api, selection: Selection, verbs: Container[str], prepare: Prepare | None = None
) -> AsyncGenerator[Step, None]:
    while True:
        try:
            yield Listed(await look(api, selection, verbs, prepare))
            yield Connected()
        except (ApiError, Unreachable) as error:
            if isinstance(error, ApiError) and error.code == 404 and not isinstance(error, NoSuchKind):
                api.forget(selection.kind)
            yield Failed(error)
        await asyncio.sleep(POLL_SECONDS)


async def look(
    api: Api, selection: Selection, verbs: Container[str], prepare: Prepare | None = None
) -> Snapshot:
    """Lists; or, without that verb, gets the one named object; or, without either, only asks discovery."""
    if "list" in verbs:
        return await take_snapshot(api, selection, prepare)
    entry = None
    if "get" in verbs and selection.name:
        entry = await api.fetch(selection.kind, (selection.namespace or "", selection.name))
    else:
        api.forget(selection.kind)
        await api.endpoint(selection.kind)
    if entry is None or selection.hides(entry):
        return Snapshot([], version_of("none"))  # no number, so it replaces whatever is held
    return Snapshot(prepare([entry], 1) if prepare else [entry], entry.version)
