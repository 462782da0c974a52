"""Feeds a store from a watcher, and tracks whether it is synced and how its watch is doing."""

import asyncio
import logging
from contextlib import aclosing

from setpoint._cache.availability import Availability, State
from setpoint._cache.store import Store
from setpoint._client.api import Api, NotKubernetes
from setpoint._client.errors import ApiError, NoSuchKind, Unreachable
from setpoint._client.polling import poll
from setpoint._client.watcher import Connected, Failed, Listed, Received, list_and_watch
from setpoint._model.errors import DefinitionError, UsageError
from setpoint._model.field_selectors import selector_text
from setpoint._model.printable import logger_named

log = logger_named("setpoint")

REFUSAL_SECONDS = 5.0  # rights that were granted along with the Deployment may take a moment to hold


def _is_routine(error: Exception) -> bool:
    """410: the server's history is short. 429: its cache is warming up, or it is busy."""
    return isinstance(error, ApiError) and error.code in (410, 429)


class Informer:
    """Keeps one store current.

    `synced` is set once the store holds a complete list, and never before (G2). `error` is the latest
    failure of the list or watch, until one works again.
    """

    def __init__(self, api: Api, store: Store) -> None:
        self.store = store
        self.synced = asyncio.Event()
        self.availability = Availability(store.group_kind)
        self.required = False  # the start and the probes wait for it
        self.verbs: set[str] = set()  # the reads that its Scopes allow; without watch, it polls
        self.error: Exception | None = None
        self.broken_since: float | None = None
        self._api = api
        self._refused_since: float | None = None
        self._failed_at: float | None = None  # the first failure since a watch last did its job
        self._is_open = self._fails_after_opening = False

    @property
    def scope(self) -> str:
        _, namespace, name, labels, fields = self.store.selection
        limits = {"namespace": namespace, "name": name, "labels": labels, "fields": selector_text(fields)}
        return " ".join(f"{limit}={value}" for limit, value in limits.items() if value)

    @property
    def is_broken(self) -> bool:
        """It is failing, and not only because a kind that may be absent is."""
        return self.error is not None and (self.required or self.availability.state is not State.ABSENT)

    def __str__(self) -> str:
        return self.store.kind.kind + (f" ({self.scope})" if self.scope else "")

    async def run(self) -> None:
        """Runs for ever, unless the first list fails in a way that waiting will not mend."""
        try:
            await self._follow()
        except (DefinitionError, UsageError) as error:  # the wrong scope, or a kind that is not stored
            if self.required:
                raise
            self.availability.failed(error)

    async def _follow(self) -> None:
        api, selection = self._api, self.store.selection
        watched = "watch" in self.verbs
        async with aclosing(
            list_and_watch(api, selection) if watched else poll(api, selection, self.verbs)
        ) as steps:
            async for step in steps:
                if isinstance(step, Received):
                    self.store.observe(step.events)
                    self._watch_is_open(proven=True)
                elif isinstance(step, Connected):
                    self._watch_is_open(proven=self._is_open)
                elif isinstance(step, Listed):
                    self.store.replace(step.snapshot)
                    self.synced.set()
                    self.availability.enter(State.SYNCED)
                elif isinstance(step, Failed):
                    self._failed(step.error)
                del step  # a list would otherwise stay in memory until the next event

    def _watch_is_open(self, proven: bool) -> None:
        """A watch is `proven` to work by an event or a clean end.

        One that merely opens counts as recovered too, unless the one before it opened and then failed.
        """
        self._is_open = True
        if self._failed_at is None:
            return
        if self.error is not None and (proven or not self._fails_after_opening):
            log.log(logging.DEBUG if _is_routine(self.error) else logging.INFO, "watching %s", self)
            self.error = self.broken_since = None
        if proven:
            self._failed_at, self._fails_after_opening = None, False

    def _failed(self, error: Exception) -> None:
        now = self._api.environment.monotonic()
        if self.required and not self.synced.is_set() and self._is_fatal(error, now):
            raise error
        if isinstance(error, NoSuchKind) and not self.required:
            self.store.clear()
        self.availability.failed(error)
        self._fails_after_opening, self._is_open = self._is_open and self._failed_at is not None, False
        self.broken_since = self._failed_at = now if self._failed_at is None else self._failed_at
        if str(error) != str(self.error):
            if isinstance(error, NoSuchKind):
                log.log(logging.WARNING if self.required else logging.INFO, "waiting for %s: %s", self, error)
            elif _is_routine(error):
                log.debug("the watch of %s starts again: %s", self, error)
            elif self.synced.is_set() or self._refused_since is None:
                log.warning("cannot watch %s, and will try again: %s", self, error)
        self.error = error

    def _is_fatal(self, error: Exception, now: float) -> bool:
        if isinstance(error, NotKubernetes):
            return True
        if isinstance(error, Unreachable):
            return not error.sent and not any(status for _, status in self._api.requests)
        if not isinstance(error, ApiError) or error.code not in (400, 401, 403, 405):
            self._refused_since = None
            return False
        if self._refused_since is None:
            self._refused_since = now
        return error.code != 403 or now - self._refused_since >= REFUSAL_SECONDS
