"""List, then watch, for ever: client-go's reflector, as a stream of named steps.

It resumes a watch that ends, and lists again when it cannot. It keeps no objects; an informer does that.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

import msgspec

from setpoint._client.api import Api
from setpoint._client.entry import Entry, entry_from
from setpoint._client.errors import ApiError, LineTooLong, NoSuchKind, Unreachable, error_from
from setpoint._client.listing import Selection, Snapshot, take_snapshot

# HTTP/1.1 has no ping. So the server is asked to end each watch soon, and one that outlasts that is dead.
WATCH_SECONDS = (25, 35)
GRACE_SECONDS = 5.0
_FIRST_DELAY, _LONGEST_DELAY, _CRD_POLL = 0.2, 10.0, 1.0


class WatchEvent(NamedTuple):
    type: str  # ADDED, MODIFIED, DELETED or BOOKMARK
    entry: Entry


class Listed(NamedTuple):
    """A complete list. It replaces all that was known, and says nothing of what was deleted meanwhile."""

    snapshot: Snapshot


class Connected(NamedTuple):
    """The server has accepted a watch. Two in a row mean that the first one ended cleanly."""


class Received(NamedTuple):
    """One or more events, in the server's order."""

    events: list[WatchEvent]


class Failed(NamedTuple):
    """A list or watch failed. The watcher tries again after a back-off."""

    error: Exception


Step = Listed | Connected | Received | Failed


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_event = msgspec.json.Decoder(_Event).decode


def _must_list_again(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.code in (404, 410) or "ResourceVersionTooLarge" in error._causes
    return not isinstance(error, Unreachable)  # resuming would meet the same bad line


async def list_and_watch(api: Api, selection: Selection) -> AsyncGenerator[Step, None]:
    """Yields what happens, failures included. After a failure it waits and carries on."""
    random, clock = api.environment.random, api.environment.monotonic
    version: int | None = None  # None: must list. Otherwise: may watch from here.
    delay = 0.0
    while True:
        began, progressed = clock(), False
        try:
            if version is None:
                snapshot = await take_snapshot(api, selection)
                version = snapshot.version
                yield Listed(snapshot)
                del snapshot  # or every first version would stay in memory
                began = clock()
            async with aclosing(_watch(api, selection, version)) as batches:
                async for events in batches:
                    if events and events[-1].entry.version != version:
                        version, progressed = events[-1].entry.version, True
                    yield Received(events) if events else Connected()
            if not progressed and clock() - began < 1:
                raise Unreachable("the watch ended as soon as it began", sent=True)
        except (ApiError, Unreachable, LineTooLong, msgspec.DecodeError, UnicodeDecodeError) as error:
            code = error.code if isinstance(error, ApiError) else 0
            if _must_list_again(error):
                version = None
            if code == 404:
                api.forget(selection.kind)
            if isinstance(error, ValueError):
                why = f"{api.transport.where} sent something unreadable: {error}"
                yield Failed(Unreachable(why, sent=True))
            else:
                yield Failed(error)
            if isinstance(error, NoSuchKind):
                await asyncio.sleep(_CRD_POLL)
                continue
            if version is not None and not progressed and clock() - began < WATCH_SECONDS[0]:
                began = clock()  # a watch that was slow to fail must not reset the back-off
        if progressed or clock() - began >= 1:
            delay = 0.0
        if not progressed:
            await asyncio.sleep(delay * (1 + random.random() / 2))
            delay = min(max(delay * 2, _FIRST_DELAY), _LONGEST_DELAY)


async def _watch(api: Api, selection: Selection, version: int) -> AsyncGenerator[list[WatchEvent], None]:
    """The events of one watch in batches. The first batch is empty, and says that it is open."""
    seconds = api.environment.random.randint(*WATCH_SECONDS)
    path = await selection.path(
        api, watch="true", resourceVersion=version, allowWatchBookmarks="true", timeoutSeconds=seconds
    )
    try:
        async with aclosing(api.transport.stream(path, seconds + GRACE_SECONDS)) as batches:
            async for lines in batches:
                if not lines:
                    api.requests["GET", 200] += 1
                events: list[WatchEvent] = []
                for line in filter(None, lines):
                    event = _decode_event(line)
                    if event.type == "ERROR":
                        if events:
                            yield events
                        raise error_from(500, bytes(event.object))
                    events.append(WatchEvent(event.type, entry_from(bytes(event.object))))
                yield events
    except (ApiError, Unreachable) as error:
        api.requests["GET", error.code if isinstance(error, ApiError) else 0] += 1
        raise
