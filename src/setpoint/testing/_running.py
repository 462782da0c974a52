"""An operator that runs for the length of a block."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from setpoint._cache.availability import State
from setpoint._client.client import Client
from setpoint._client.errors import ApiError, NoSuchKind, Unreachable
from setpoint._client.polling import look
from setpoint._controller.controller import Controller
from setpoint._manager.lifespans import Overrides, check_overrides
from setpoint._manager.manager import Hooks, Manager
from setpoint._manager.operator import Operator
from setpoint._model.errors import UsageError
from setpoint._spec.options import Options

_current: list["Running"] = []


class Running:
    """What `running` gives: a way to wait for the operator, and to count its work."""

    def __init__(self, operator: Operator, client: Client, overrides: Overrides, options: Options) -> None:
        check_overrides(overrides, list(operator._spec.lifespans))
        hooks = Hooks(
            watchdog=False, overrides=overrides, webhooks="on a port" if options.webhooks else "elsewhere"
        )
        self._manager = Manager(operator._spec, client, options, hooks)
        self._task = asyncio.create_task(self._manager.run())

    def passes(self, *, controller: str | None = None) -> int:
        """How many passes have ended so far, in all or of one controller."""
        return sum(sum(each.stats.outcomes.values()) for each in self._controllers(controller))

    def writes(self, *, controller: str | None = None) -> int:
        """How many writes the server has taken so far. Events and `ctx.client` are left out."""
        return sum(each.stats.writes["sent"] for each in self._controllers(controller))

    def errors(self, *, controller: str | None = None) -> int:
        """How many passes have failed so far. Conflicts are not failures."""
        return sum(each.stats.outcomes["error"] for each in self._controllers(controller))

    async def settled(self, *, timeout: float = 30.0) -> None:
        """Waits until the operator has seen all that is stored, and nothing is running, queued or failing.

        It does not wait for the timers of `Requeue` and `Pending`.
        """
        __tracebackhide__ = True
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while True:
            if self._task.done():
                self._task.result()
            passes = self.passes()
            if self._is_quiet() and await self._is_current() and self._is_quiet() and passes == self.passes():
                return
            if loop.time() >= deadline:
                heading = f"{self._manager.name} did not settle within {timeout:g} s, after {passes} passes"
                raise AssertionError("\n  ".join([heading, *self._troubles()]))
            await asyncio.sleep(0.01)

    async def _webhooks_served(self) -> None:
        if self._manager.webhooks is not None:
            started = asyncio.create_task(self._manager.webhooks.started.wait())
            try:
                await asyncio.wait([started, self._task], return_when=asyncio.FIRST_COMPLETED)
            finally:
                started.cancel()
            if self._task.done():
                self._task.result()

    def _controllers(self, name: str | None) -> list[Controller]:
        found = [each for each in self._manager.controllers if name in (None, each.name)]
        if not found:
            names = ", ".join(each.name for each in self._manager.controllers)
            raise UsageError(f"{self._manager.name} has no controller {name}; it has {names}")
        return found

    def _is_quiet(self) -> bool:
        manager = self._manager
        keys = (state for each in manager.controllers for state in each.keys.values())
        return (
            manager.idle
            and all(each.events.idle.is_set() for each in (manager.cluster, *manager.fleet.clusters))
            and not any(state.failures or 0 < state.rechecks < 8 for state in keys)
        )

    async def _is_current(self) -> bool:
        clusters = (self._manager.cluster, *self._manager.fleet.clusters)
        for api, informer in [(c.api, each) for c in clusters for each in c.cache.informers.values()]:
            selection, state = informer.store.selection, informer.availability.state
            if (state is State.REFUSED and not informer.required) or (
                informer.is_remote and informer.is_broken
            ):
                continue
            try:
                if not informer.required:
                    api.forget(selection.kind)
                stored = await look(api, selection, informer.verbs)
            except (ApiError, Unreachable) as error:
                expected = State.ABSENT if isinstance(error, NoSuchKind) else State.UNAVAILABLE
                if informer.required or state is not expected:
                    return False
                continue
            held = {key: entry.version for key, entry in informer.store.entries.items()}
            if state is not State.SYNCED or held != {entry.key: entry.version for entry in stored.entries}:
                return False
        return True

    def _troubles(self) -> list[str]:
        manager = self._manager
        if self._task.done() and not self._task.cancelled():
            return [f"{manager.name} has stopped: {self._task.exception()}"]
        lines = [
            f"{f} is not being watched: {f.error}"
            for cluster in (manager.cluster, *manager.fleet.clusters)
            for f in cluster.cache.informers.values()
            if f.is_broken
        ]
        for each in manager.controllers:
            lines += [f"{state}: {': '.join(state.problem)}" for state in each.keys.values() if state.problem]
            lines += [f"{state}: in a pass" for state in each.active]
        return lines[:20]


def troubles_now() -> list[str]:
    return [line for run in _current for line in run._troubles()]


@asynccontextmanager
async def running(
    operator: Operator,
    client: Client,
    *,
    overrides: Overrides | None = None,
    watch_namespaces: Sequence[str] = (),
    webhooks: bool = True,
) -> AsyncIterator[Running]:
    """Runs the operator in this process until the block ends. Entering again is a restart.

    `overrides` maps a lifespan, or its name, to what `ctx.use` gives in its place. The webhooks are in the
    path of every write from the block's first line to its last, unless `webhooks=False`.
    """
    watched = watch_namespaces or operator._spec.defaults.get("watch_namespaces") or ()
    address = "127.0.0.1:0" if webhooks and operator._spec.webhook_titles else None
    run = Running(operator, client, overrides or {}, Options(watch_namespaces=watched, webhooks=address))
    _current.append(run)
    try:
        await run._webhooks_served()
        yield run
    finally:
        _current.remove(run)
        run._task.cancel()
        await asyncio.wait([run._task])
        with suppress(asyncio.CancelledError):
            run._task.result()
