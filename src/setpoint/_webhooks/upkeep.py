"""The loop that keeps a registration right: once at the start, and again when one of its objects changes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing, suppress

from setpoint._client.api import Api
from setpoint._client.errors import AlreadyExists, ApiError, Conflict, NotFound, Unreachable
from setpoint._client.listing import Selection
from setpoint._client.tasks import TaskSet
from setpoint._client.watcher import Listed, Received, list_and_watch
from setpoint._model.printable import logger_named

log = logger_named("setpoint")

LONGEST_SECONDS = 60.0  # between two rounds, so that a watch which does not work is only a delay
_RACES = (AlreadyExists, Conflict, NotFound)

Round = Callable[[], Awaitable[float]]
"""Puts things right, and gives the seconds until it must look again."""


async def settle(round_: Round) -> float:
    """One round, started again while it loses races with other replicas."""
    for _ in range(20):
        with suppress(*_RACES):
            return await round_()
    return await round_()


async def keep_up(api: Api, watched: Iterable[Selection], round_: Round) -> None:
    changed, watches, failures = asyncio.Event(), TaskSet(), 0

    async def watch(selection: Selection) -> None:
        async with aclosing(list_and_watch(api, selection)) as steps:
            async for step in steps:
                if isinstance(step, Listed) or (
                    isinstance(step, Received) and any(what != "BOOKMARK" for what, _ in step.events)
                ):
                    changed.set()

    for selection in watched:
        watches.start(watch(selection))
    try:
        while True:
            changed.clear()
            try:
                seconds, failures = await settle(round_), 0
            except (ApiError, Unreachable) as error:
                if not failures:
                    log.warning("cannot keep the webhooks registered, and will try again: %s", error)
                seconds, failures = 0.1 * 2 ** min(failures, 6), failures + 1
            with suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, LONGEST_SECONDS)):
                    await changed.wait()
            await asyncio.sleep(0.02)  # whoever else writes these objects is not fought at full speed
    finally:
        await watches.cancel()
