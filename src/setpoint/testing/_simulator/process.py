"""One operator as a process: the real runtime with a cache of its own, which can be killed and restarted."""

import asyncio
import contextvars
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from random import Random
from typing import Any

from setpoint._cache.topics import Cause
from setpoint._client.api import Api
from setpoint._client.environment import Environment
from setpoint._model.errors import UsageError
from setpoint._runtime.explain import cause_text
from setpoint._runtime.keys import KeyState
from setpoint._runtime.operator import Operator
from setpoint._runtime.runtime import Runtime
from setpoint.testing._simulator.loop import tasks_here
from setpoint.testing._simulator.network import Network
from setpoint.testing._simulator.transports import OperatorLink, this_pass

Source = Operator | Callable[[], Operator]

HASTY = 0.1  # seconds; a key with a shorter timer is still at work


def operator_from(source: Source) -> Operator:
    made = source() if callable(source) else source
    if not isinstance(made, Operator):
        raise UsageError(
            f"simulate takes Operators, or functions that return one, not a {type(made).__name__}; "
            "pass the starting objects as objects=[...]"
        )
    return made


class Process:
    def __init__(self, network: Network, source: Source, on_pass: Callable[[KeyState], None]) -> None:
        self.runtime: Runtime | None = None  # None while it is down
        self.hasty: dict[KeyState, None] = {}
        self.restarting: asyncio.TimerHandle | None = None
        self._network, self._source, self._on_pass = network, source, on_pass
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._link: OperatorLink | None = None
        self._past: Counter[tuple[str, str]] = Counter()
        self._build()
        self.name = self.operator.name

    def start(self) -> None:
        network = self._network
        if self._link is not None:
            network.timeline.add(self.name, "starts again")
            self._build()
        self._link, self._tasks, self.restarting = OperatorLink(network, self.name, self._crash), {}, None
        random = Random(network.chance.draw(f"{self.name} random"))
        api = Api(self._link, Environment(network.wall, network.loop.time, random))
        self.runtime = Runtime(self.operator.name, self.operator._declarations, api)
        for controller in self.runtime.controllers:
            controller._pass = partial(self._pass, controller._pass)  # type: ignore[method-assign]
        context = contextvars.copy_context()
        context.run(tasks_here.set, self._tasks)
        context.run(this_pass.set, None)
        network.loop.create_task(self.runtime.run(), context=context).add_done_callback(self._ended)

    def kill(self) -> None:
        if self.restarting is not None:
            self.restarting.cancel()
            self.restarting = None
        if self.runtime is not None and self._link is not None:
            self._past = self.counts()
            self._link.dead, self.runtime, self.hasty = True, None, {}
            for task in list(self._tasks):
                task.cancel()

    def counts(self) -> Counter[tuple[str, str]]:
        """Passes, writes and errors by controller, over all its lives."""
        counts = self._past.copy()
        for each in self.runtime.controllers if self.runtime else ():
            counts[each.name, "passes"] += each.stats.outcomes.total()
            counts[each.name, "errors"] += each.stats.outcomes["error"]
            counts[each.name, "writes"] += each.stats.writes["sent"]
        return counts

    def states(self) -> Iterator[KeyState]:
        for controller in self.runtime.controllers if self.runtime else ():
            yield from controller.keys.values()

    def is_busy(self) -> bool:
        runtime = self.runtime
        if runtime is None:
            return self.restarting is not None
        if not (runtime.idle and runtime.events.idle.is_set()) or any(state.timer for state in self.hasty):
            return True
        return sum(watch.who == self.name for watch in self._network.watches) < len(runtime.cache.feeds)

    def _build(self) -> None:
        """A function gives a new operator for each life, so that what it holds in memory is lost too."""
        self.operator = operator_from(self._source)
        for each in self.operator._declarations:
            for scope in (*filter(None, [each.own]), *each.reads, *each.writes):
                self._network.server.kinds.learn(scope._selection.kind)

    def _crash(self, seconds: float) -> None:
        self.kill()
        self.restarting = self._network.loop.call_later(seconds, self.start)

    def _ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self._network.abort(error)

    async def _pass(self, run_pass: Callable[[KeyState], Awaitable[bool]], state: KeyState) -> bool:
        if state.controller.runtime is not self.runtime:
            raise asyncio.CancelledError
        timeline, loop = self._network.timeline, self._network.loop
        line = timeline.add(self.name, partial(_pass_text, state, tuple(state.causes or ())), shown=False)
        line.controller = state.controller.name
        this_pass.set(line)
        self._on_pass(state)
        self.hasty.pop(state, None)
        sent = await run_pass(state)
        if state.trouble and state.controller.runtime is self.runtime:
            line.shown |= state.trouble[0] != "pending"
            timeline.add(self.name, f"{state} ends in {': '.join(state.trouble)}", shown=line.shown)
        if state.timer is not None and state.timer.when() - loop.time() < HASTY:
            self.hasty[state] = None
        return sent


def _pass_text(state: KeyState, causes: tuple[Cause | str, ...]) -> str:
    return f"{state} runs because {', and '.join(map(cause_text, causes[:3]))}"
