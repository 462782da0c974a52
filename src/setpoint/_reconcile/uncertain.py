"""Reads and writes of kinds that the start does not wait for: optional, remote and unlisted ones.

Each state of such a kind's informer has one meaning for a reader, so "not known" is never "absent" (G2).
"""

import copy
from collections.abc import Sequence

from setpoint._cache.availability import State
from setpoint._cache.informer import Informer
from setpoint._cluster.access import Access, Grant
from setpoint._model.resource import Resource
from setpoint._reconcile.readers import Reader
from setpoint._spec.outcomes import CacheSyncing, Pending


def require_readable(reader: Reader, grant: Grant) -> None:
    for informer in grant.informers:
        state = informer.availability.state
        is_readable = state is State.SYNCED or (state is State.ABSENT and grant.is_optional)
        # The subscription keeps an unlisted kind's informer running, and tells when a cluster is cut off.
        if grant.is_unlisted or grant.is_remote or not is_readable:
            reader.subscribe(informer.availability)
        if not is_readable:
            raise _obstacle(informer, grant)


async def wait_for_answers(reader: Reader, grant: Grant) -> None:
    """Until each informer is synced, or knows why it cannot be."""
    for informer in grant.informers:
        if grant.is_unlisted or grant.is_remote or informer.availability.state is not State.SYNCED:
            reader.subscribe(informer.availability)
    for informer in grant.informers:
        if not (informer.availability.answered.is_set() or grant.is_remote):  # which may be dead
            await reader.wait_for(informer.availability, informer.availability.answered)


async def wait_until_writable(reader: Reader, grant: Grant) -> None:
    await wait_for_answers(reader, grant)
    for informer in grant.informers:
        if informer.availability.state is State.ABSENT and grant.is_optional:
            raise Pending(f"the server has no kind {informer.store.kind.kind} yet", reason="KindNotServed")
        if informer.availability.state is not State.SYNCED:
            raise _obstacle(informer, grant)


def is_served(reader: Reader, access: Access, kind: type[Resource]) -> bool:
    reader.check_open()
    informers: Sequence[Informer] = access.discoverers(kind)
    for informer in informers:
        reader.subscribe(informer.availability)
    if any(informer.availability.state is State.ABSENT for informer in informers):
        return False
    for informer in informers:
        if informer.availability.state is not State.SYNCED:
            raise _obstacle(informer)
    return True


def _obstacle(informer: Informer, grant: Grant | None = None) -> BaseException:
    state, error = informer.availability.state, informer.availability.error
    if error is None:
        return CacheSyncing(f"{informer} {state.value}")
    if state is State.UNAVAILABLE:
        return Pending(f"{informer} {state.value}: {error}", reason="KindUnavailable")
    if state is State.ABSENT and grant is not None and not grant.is_unlisted:
        return Pending(f"{informer} {state.value}", reason="KindNotServed")
    return copy.copy(error)  # a shared exception would gather every reader's traceback
