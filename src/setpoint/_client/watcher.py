"""List, then watch, for ever: client-go's reflector, as a stream of named steps.

It resumes a watch that ends, and lists again when it cannot. It keeps no objects; an informer does that.
"""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

import msgspec

from setpoint._client.api import Api
from setpoint._client.entry import Entry, entry_from
from setpoint._client.errors import ApiError, LineTooLong, NoSuchKind, Unreachable, error_from
from setpoint._client.listing import Prepare, Selection, Snapshot, current_version, take_snapshot
from setpoint._model.printable import logger_named
from setpoint._model.rough_json import Unmasker

# HTTP/1.1 has no ping. So the server is asked to end each watch soon, and one that outlasts that is dead.
WATCH_SECONDS = (25, 35)
GRACE_SECONDS = 5.0
_FIRST_DELAY, _LONGEST_DELAY, _CRD_POLL = 0.2, 10.0, 1.0
_SHORT_WATCH_SECONDS = 5
_MOST_FAILURES, _FAILING_SECONDS = 3, 5.0  # of watches from one version; past both, it lists again

log = logger_named("setpoint")


WatchEvent = tuple[str, Entry]
"""ADDED, MODIFIED, DELETED or BOOKMARK, and the object."""


class Listed(NamedTuple):
    """A complete list. It replaces all that was known, and says nothing of what was deleted meanwhile."""

    snapshot: Snapshot


class Connected(NamedTuple):
    """The server has accepted a watch. Two in a row mean that the first one ended cleanly.

    For a kind that has no watch, two follow each list: the lists then do the watch's job.
    """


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
_start_in_go = re.compile(rb'{"type":"(ADDED|MODIFIED)","object":').match


def _event_in(line: bytes) -> tuple[str, bytes]:
    """An event as Go writes it is cut, since scanning a large object is much of what an event costs."""
    if (start := _start_in_go(line)) and line.endswith(b"}}"):
        return start[1].decode(), line[start.end() : -1]
    try:
        event = _decode_event(line)
        return event.type, bytes(event.object)
    except (ValueError, RecursionError):
        unmasker = Unmasker(line)
        event = _decode_event(unmasker.text)
        return event.type, unmasker.original(bytes(event.object))


def _must_list_again(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.code in (404, 405, 410) or "ResourceVersionTooLarge" in error._causes
    return not isinstance(error, Unreachable)  # resuming would meet the same bad line


def _would_refuse_a_list(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.code in (401, 429)
    return isinstance(error, Unreachable) and not error.sent


async def list_and_watch(
    api: Api, selection: Selection, prepare: Prepare | None = None
) -> AsyncGenerator[Step, None]:
    """Yields what happens, failures included. After a failure it waits and carries on.

    A server restored from a backup is behind us, yet accepts a watch from our version, and says nothing. So
    after a watch with no event or bookmark the server is asked for its version. A watch that follows a break
    is short, so that this happens soon.
    """
    random, clock = api.environment.random, api.environment.monotonic
    version: int | None = None  # None: must list. Otherwise: may watch from here.
    delay, failures, failing_since = 0.0, 0, 0.0
    was_silent = was_broken = is_polling = False
    while True:
        began, progressed, watching = clock(), False, False
        try:
            if was_silent and type(version) is int and await current_version(api, selection) < version:
                log.warning("the API server has gone back in time; listing %s again", selection.kind.kind)
                version = None
            if version is None:
                snapshot = await take_snapshot(api, selection, prepare)
                version, failures, was_broken = snapshot.version, 0, False
                yield Listed(snapshot)
                del snapshot  # or every first version would stay in memory
            began, watching, heard, was_silent = clock(), True, False, False
            seconds = random.randint(*WATCH_SECONDS)
            seconds = min(seconds, _SHORT_WATCH_SECONDS) if was_broken else seconds
            async with aclosing(_watch(api, selection, version, seconds)) as batches:
                async for events in batches:
                    heard |= bool(events)
                    if events and events[-1][1].version != version:
                        version, progressed, failures = events[-1][1].version, True, 0
                    yield Received(events) if events else Connected()
            if not progressed and clock() - began < 1:
                raise Unreachable("the watch ended as soon as it began", sent=True)
            # A server that shuts down ends its watches cleanly, but early.
            failures, was_silent, was_broken = 0, not heard, clock() - began < seconds - GRACE_SECONDS
        except (ApiError, Unreachable, LineTooLong, msgspec.DecodeError, UnicodeDecodeError) as error:
            code, was_broken = error.code if isinstance(error, ApiError) else 0, True
            if code == 405 or not (
                progressed or _must_list_again(error) or clock() - began >= WATCH_SECONDS[0]
            ):
                began = clock()  # a watch that was slow to fail must not reset the back-off
            if not (progressed or _would_refuse_a_list(error)):
                failures, failing_since = failures + 1, failing_since if failures else clock()
            keeps_failing = failures >= _MOST_FAILURES and clock() - failing_since >= _FAILING_SECONDS
            if keeps_failing or _must_list_again(error):
                version = None
            if code == 404 or (code == 410 and "." in selection.kind.api_version):
                api.forget(selection.kind)  # its CRD may have changed, which expires every watch
            if watching and code == 405:
                if not is_polling:
                    log.info("%s has no watch, so it is listed every few seconds", selection.kind.kind)
                is_polling = True
                yield Connected()
                yield Connected()
            elif isinstance(error, ValueError):
                why = f"{api.transport.where} sent something unreadable: {error}"
                yield Failed(Unreachable(why, sent=True))
            else:
                yield Failed(error)
            if isinstance(error, NoSuchKind):
                await asyncio.sleep(_CRD_POLL)
                continue
        if progressed or clock() - began >= 1:
            delay = 0.0
        if not progressed:
            await asyncio.sleep(delay * (1 + random.random() / 2))
            delay = min(max(delay * 2, _FIRST_DELAY), _LONGEST_DELAY)


async def _watch(
    api: Api, selection: Selection, version: int, seconds: int
) -> AsyncGenerator[list[WatchEvent], None]:
    """The events of one watch in batches. The first batch is empty, and says that it is open."""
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
                    what, raw = _event_in(line)
                    if what == "ERROR":
                        if events:
                            yield events
                        raise error_from(500, raw)
                    events.append((what, entry_from(raw)))
                yield events
    except (ApiError, Unreachable) as error:
        api.requests["GET", error.code if isinstance(error, ApiError) else 0] += 1
        raise
