"""Feeds a store from a watcher, and tracks whether it is synced and how its watch is doing."""

import asyncio
import logging
from contextlib import aclosing
from functools import partial

from setpoint._cache.availability import Availability, State
from setpoint._cache.store import Store
from setpoint._client.api import Api, NotKubernetes
from setpoint._client.errors import ApiError, NoSuchKind, Unreachable
from setpoint._client.listing import Snapshot
from setpoint._client.polling import poll
from setpoint._client.watcher import Connected, Failed, Listed, Received, list_and_watch
from setpoint._model.field_selectors import selector_text
from setpoint._model.printable import logger_named

log = logger_named("setpoint")

REFUSAL_SECONDS = 5.0  # rights that were granted along with the Deployment may take a moment to hold
CUT_OFF_SECONDS = 60.0  # after which another cluster's cache no longer passes for that cluster
_RESTART_SECONDS = 30.0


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
        self.current = asyncio.Event()  # cleared only by `relist`
        self.current.set()
        self.is_remote = bool(store.group_kind.cluster)
        self.availability = Availability(store.group_kind)
        self.required = False  # the start and the probes wait for it
        self.verbs: set[str] = set()  # the reads that its Scopes allow; without watch, it polls
        self.error: Exception | None = None
        self.broken_since: float | None = None
        self.is_completing = False  # its store still has objects with nothing but metadata
        self._api = api
        self._has_begun = False
        self._restart: asyncio.Timeout | None = None
        self._must_relist = False
        self._cut_off: asyncio.TimerHandle | None = None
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
        where = f" in the cluster {self.store.group_kind.cluster}" if self.is_remote else ""
        return self.store.kind.kind + (f" ({self.scope})" if self.scope else "") + where

    async def run(self) -> None:
        """Runs for ever, unless it is required and waiting will not mend the failure of its first list."""
        try:
            while True:
                try:
                    async with asyncio.timeout(None) as self._restart:
                        self._must_relist = self._is_open = False
                        await self._follow()
                except TimeoutError:
                    if not self._must_relist:
                        raise
                except Exception as error:  # the wrong scope, a kind that is not stored, or a strange server
                    if self.required:
                        raise
                    self._restart = None
                    self._failed(error)
                    await asyncio.sleep(_RESTART_SECONDS)
        finally:
            self._restart = None
            if self._cut_off is not None:
                self._cut_off.cancel()

    def relist(self) -> None:
        """Starts again from a new list. `current` is set once the store holds all that is stored now."""
        if self.verbs and self._restart is not None and not self._must_relist:
            self._must_relist = True
            self.current.clear()
            self._restart.reschedule(0)
            if self.is_remote or self.availability.on_unused:  # no pass waits for these before it starts
                self.availability.suspend("relist", None)

    def need_whole_objects(self) -> None:
        """If it has kept only metadata so far, its kind cannot be read until it has listed again."""
        if self.store.is_metadata_only:
            self.store.is_metadata_only = False
            if self._has_begun:
                self.is_completing = True
                self.relist()
                self.availability.suspend("whole objects", None)

    async def _listed(self, snapshot: Snapshot) -> None:
        for _ in () if self.is_completing else self.store.approach(snapshot):
            await asyncio.sleep(0)
        if self.is_completing and not self._must_relist:
            self.store.complete(snapshot)
            self.is_completing = False
            self.availability.resume("whole objects")
        else:
            self.store.replace(snapshot)

    def _list_ended(self) -> None:
        if not self._must_relist:
            self.current.set()
            self.availability.resume("relist")

    async def _follow(self) -> None:
        self._has_begun = True
        api, selection, prepare = self._api, self.store.selection, self.store.prepare
        if "watch" not in self.verbs:
            source = poll(api, selection, self.verbs, prepare)
        else:
            source = list_and_watch(
                api.for_metadata() if self.store.is_metadata_only else api, selection, prepare
            )
        async with aclosing(source) as steps:
            async for step in steps:
                if isinstance(step, Received):
                    self.store.observe(step.events)
                    self._watch_is_open(proven=True)
                elif isinstance(step, Connected):
                    self._watch_is_open(proven=self._is_open)
                elif isinstance(step, Listed):
                    await self._listed(step.snapshot)
                    self.synced.set()
                    self.availability.enter(State.SYNCED)
                    self._list_ended()
                    self._heard()
                elif isinstance(step, Failed):
                    self._failed(step.error)
                del step  # a list would otherwise stay in memory until the next event

    def _watch_is_open(self, proven: bool) -> None:
        """A watch is `proven` to work by an event or a clean end.

        One that merely opens counts as recovered too, unless the one before it opened and then failed.
        """
        self._is_open = True
        self._heard()
        if self._failed_at is None:
            return
        if self.error is not None and (proven or not self._fails_after_opening):
            log.log(logging.DEBUG if _is_routine(self.error) else logging.INFO, "watching %s", self)
            self.error = self.broken_since = None
        if proven:
            self._failed_at, self._fails_after_opening = None, False

    def _heard(self) -> None:
        if self._cut_off is not None:
            self._cut_off.cancel()
            self._cut_off = None
            self.availability.resume("cut off")

    def _failed(self, error: Exception) -> None:
        now = self._api.environment.monotonic()
        if self.required and not self.synced.is_set() and self._is_fatal(error, now):
            raise error
        if isinstance(error, NoSuchKind) and not self.required:
            self.store.clear()
        self.availability.failed(error)
        if (
            self.is_remote
            and self._cut_off is None
            and not (_is_routine(error) or isinstance(error, NoSuchKind))
        ):
            suspend = partial(self.availability.suspend, "cut off", error)
            self._cut_off = asyncio.get_running_loop().call_later(CUT_OFF_SECONDS, suspend)
        if not (self.required or self.availability.state is State.SYNCED or _is_routine(error)):
            self.current.set()  # its readers are told that it cannot be read
        self._fails_after_opening, self._is_open = self._is_open and self._failed_at is not None, False
        self.broken_since = self._failed_at = now if self._failed_at is None else self._failed_at
        if str(error) != str(self.error):
            if isinstance(error, NoSuchKind) and self.required:
                log.warning("waiting for %s: %s", self, error)
            elif isinstance(error, NoSuchKind):
                log.info("%s is not served, and will be watched once it is", self)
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
