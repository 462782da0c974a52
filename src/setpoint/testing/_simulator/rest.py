"""Knows when the system has come to rest, and when it never will."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator

from setpoint._cache.causes import Reason, Signal
from setpoint._model.errors import UsageError
from setpoint._reconcile.keys import KeyState
from setpoint.testing._simulator.checks import Finding
from setpoint.testing._simulator.network import Network
from setpoint.testing._simulator.process import Process, is_unserved

HORIZON = 3600.0  # seconds; a timer further off is not waited for at the end
LULL = 600.0  # timers that have fired for this long without a write are only polling
MOST_TURNS = 1_000_000  # of the loop, between two actions of the script
_MOST_FAILURES = 20
_MOST_POLLS = 20  # a source such as a clock changes at every poll
_DAY = 86_400.0


class Rest:
    def __init__(self, network: Network, periodic: Collection[str]) -> None:
        self.processes: list[Process] = []
        self.replica_sets: list[list[Process]] = []
        self.is_over = False
        self._network, self._periodic = network, periodic
        self._waiters: dict[asyncio.Future[None], float] = {}  # since when
        self._passes: Counter[KeyState] = Counter()  # since the last quiet moment or outside action
        self._total = self._size = self._turns = self._all_passes = 0

    def check_controller(self, name: str) -> None:
        names = [each.name for process in self.processes for each in process.operator._spec.controllers]
        if name not in names:
            raise UsageError(f"no controller is named {name}; there are {', '.join(names)}")

    def acted(self) -> None:
        """The script has given the operators new work."""
        self._turns = 0
        self._reset()

    def on_pass(self, state: KeyState) -> None:
        self._passes[state] += 1
        self._total += 1
        self._all_passes += 1
        if self._passes[state] > 200 + 10 * self._size or self._total > 500 + 100 * self._size:
            busiest, count = self._passes.most_common(1)[0]
            who = f"{busiest} has run {count}" if count > 20 else f"its keys have run {self._total}"
            self._fail(
                "hot loop", f"the system does not come to rest: {who} times with no pause (a hot loop)"
            )

    def turning(self, seconds: float | None) -> bool:
        self._turns += 1
        if self._turns > MOST_TURNS:
            self._fail("endless", self._with_troubles("the script, or a task, goes on for ever"))
        if seconds == 0:
            return False
        if not any(each.in_flight for each in self._network.all) and not self._is_busy():
            self._reset()
            if self._waiters and not self._is_failing():
                for waiter in self._waiters:
                    if not waiter.done():
                        waiter.set_result(None)
                return True
        if seconds is None or any(
            self._network.loop.time() > since + _DAY for since in self._waiters.values()
        ):
            what = "the system does not come to rest" if self._waiters else "the script waits for ever"
            self._fail("stuck", self._with_troubles(what))
        return False

    def _is_busy(self) -> bool:
        return any(process.is_busy() for process in self.processes) or any(
            map(is_unserved, self.replica_sets)
        )

    async def settled(self) -> None:
        waiter = self._network.loop.create_future()
        self._waiters[waiter] = self._network.loop.time()
        try:
            await waiter
        finally:
            del self._waiters[waiter]

    async def run_timers_down(self) -> None:
        clock = self._network.loop.time
        await self._poll_sources()
        quiet_since, rounds, most = clock(), 0, 100 + self._size
        while clock() < quiet_since + LULL:
            timers = {state: state.timer.when() - clock() for state in self._keys() if state.timer}
            if not (near := {state: left for state, left in timers.items() if left <= HORIZON}):
                return
            writes = self._writes()
            await asyncio.sleep(max(near.values()) + 1e-4)
            await self._poll_sources()
            if self._writes() != writes:
                quiet_since, rounds = clock(), rounds + 1
            if rounds > most:
                state = max(near, key=near.__getitem__)
                raise Finding(
                    "timers",
                    f"the system does not come to rest: writes go on after {most} rounds of the timer of "
                    f"{state}. If that is meant, pass periodic=[{state.controller.spec.name!r}]",
                )

    async def _poll_sources(self) -> None:
        """Settles, and lets each source look at the outside again, until that wakes nobody."""
        clock, before = self._network.loop.time, None
        await self.settled()
        for _ in range(_MOST_POLLS):
            due = [
                when for process in self.processes for when in process.polls() if when <= clock() + HORIZON
            ]
            if not due or before == self._all_passes:
                return
            before = self._all_passes
            await asyncio.sleep(max(due) - clock() + 1e-4)
            await self.settled()

    async def pass_once_more(self) -> None:
        """If a key has work to do now, it should have been woken when that came about."""
        timeline, keys = self._network.timeline, list(self._keys())
        timeline.add("simulator", "all is at rest, so one more pass of every key should write nothing")
        writes, start = self._writes(), len(timeline.lines)
        for state in keys:
            state.wake(Signal(Reason.SIMULATOR))
        await self.settled()
        if self._writes() != writes:
            first = next((line.what for line in timeline.lines[start:] if line.changed), None)
            what = f": {first()}" if callable(first) else ", though the write changed nothing"
            raise Finding("lost wake-up", f"a lost wake-up: at rest, one more pass still wrote{what}")

    def _keys(self) -> Iterator[KeyState]:
        states = (state for process in self.processes for state in process.states())
        return (state for state in states if state.controller.spec.name not in self._periodic)

    def _writes(self) -> tuple[int, int]:
        """Those that changed something, through `ctx.client` too, and those that a Context sent."""
        counts = sum((process.counts() for process in self.processes), Counter[tuple[str, str]]())
        changes = self._network.changes
        return (
            sum(count for name, count in changes.items() if name not in self._periodic),
            sum(n for (name, what), n in counts.items() if what == "writes" and name not in self._periodic),
        )

    def _reset(self) -> None:
        self._passes.clear()
        self._total, self._size = 0, sum(len(each.server.storage.by_uid) for each in self._network.all)

    def _is_failing(self) -> bool:
        failing = [state for process in self.processes for state in process.states() if state.failures]
        for state in failing:
            if state.failures >= _MOST_FAILURES and state.problem:
                what = f"{state} has failed {state.failures} times in a row: {state.problem[1]}"
                self._fail("endless error", f"the system does not come to rest: {what}")
        return bool(failing)

    def _with_troubles(self, what: str) -> str:
        states = [state for process in self.processes for state in process.states()]
        troubles = [f"{state} is in a pass" for state in states if state.running]
        troubles += [f"{state}: {': '.join(state.problem)}" for state in states if state.problem]
        return "; ".join([what, *troubles[:5]])

    def _fail(self, check: str, message: str) -> None:
        self._network.abort(Finding(check, message))
