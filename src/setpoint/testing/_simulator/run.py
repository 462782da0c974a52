"""One run: one seed, from the starting objects to the last check."""

import random
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from setpoint._manager.lifespans import Overrides, check_overrides
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, untyped
from setpoint.testing._simulator.chance import Chance, Plan
from setpoint.testing._simulator.checks import Finding, breach_of, finding_from
from setpoint.testing._simulator.handovers import Handovers
from setpoint.testing._simulator.loop import VirtualLoop
from setpoint.testing._simulator.network import Network
from setpoint.testing._simulator.process import Process, Source, operator_from
from setpoint.testing._simulator.rest import Rest
from setpoint.testing._simulator.server.errors import Refusal, Unsupported
from setpoint.testing._simulator.server.kinds import Kinds
from setpoint.testing._simulator.server.storage import Change
from setpoint.testing._simulator.webhooks import WebhookReplica
from setpoint.testing._simulator.world import World

Script = Callable[[World], Awaitable[object]]
Invariant = Callable[[World], object]

_LAST_TURNS = 1000


@dataclass(frozen=True)
class Scenario:
    operators: Sequence[Source]
    objects: Sequence[tuple[type[Resource], dict[str, Any]]]
    script: Script | None
    always: Sequence[Invariant]
    at_rest: Sequence[Invariant]
    periodic: Collection[str]
    kinds: Kinds
    overrides: Overrides = field(default_factory=dict)
    clusters: Sequence[str] = ()
    replicas: int = 1
    shards: int | None = None


class Run:
    def __init__(self, scenario: Scenario, seed: int, plan: Plan | None) -> None:
        self.finding: Finding | None = None
        self.chance = Chance(seed, plan)
        self.loop = VirtualLoop(self._turning, self._abort)
        self.network = Network(self.loop, scenario.kinds.fresh(), self.chance, self._abort)
        for name in scenario.clusters:
            member = Network(self.loop, scenario.kinds.fresh(), self.chance, self._abort, name, self.network)
            self.network.members[name] = member
        self._scenario, self._rest = scenario, Rest(self.network, scenario.periodic)
        self._error: BaseException | None = None
        self._lines = self._last_turn = 0

    def play(self) -> "Run":
        """Sets `finding` if the operators fail a check. Raises if the run itself cannot be made."""
        outside = random.getstate()
        random.seed(self.chance.draw("random"))
        try:
            self.loop.create_task(self._main())
            self.loop.run_forever()
        finally:
            self._wind_up()
            random.setstate(outside)
        if isinstance(self._error, Finding):
            self.finding = self._error
        elif self._error is not None:
            raise self._error
        return self

    async def _main(self) -> None:
        try:
            await self._steps()
        except BaseException as error:
            self._abort(error)
        self._abort(None)

    async def _steps(self) -> None:
        scenario, rest = self._scenario, self._rest
        self._world = World(self.network, rest)
        self._set_up()
        if scenario.script is not None:
            # Or the operators' first lists would always hold the script's first writes.
            await self.chance.pause(0.005, 0.2)
            try:
                if not isinstance(playing := scenario.script(self._world), Awaitable):
                    self._abort(UsageError("script= takes an `async def script(world)`"))
                await playing
            except (KeyboardInterrupt, Unsupported):
                raise
            except BaseException as error:  # `pytest.fail` raises no Exception
                raise finding_from(error, "the script") from error
        await rest.run_timers_down()
        if unheard := self.loop.unheard_error():
            raise finding_from(unheard, "a task of the script")
        self.chance.end_faults()
        self._check(scenario.at_rest, "at rest")
        await rest.pass_once_more()

    def _set_up(self) -> None:
        network, rest, server = self.network, self._rest, self.network.server
        scenario, handovers = self._scenario, None
        if scenario.replicas > 1 or scenario.shards:
            network.has_replicas, handovers = True, Handovers(network)
            server.kinds.learn(untyped("coordination.k8s.io/v1", "Lease"))
        serving = []
        for source in scenario.operators:
            replicas = [
                Process(network, source, rest.on_pass, scenario.overrides) for _ in range(scenario.replicas)
            ]
            for process in replicas:
                if namesakes := sum(each.operator.name == process.name for each in rest.processes):
                    process.name += f"#{namesakes + 1}"
                process.replica = (scenario.shards, handovers) if handovers else None
                rest.processes.append(process)
            rest.replica_sets += [replicas] if handovers else []
            if replicas[0].operator._spec.webhooks:
                serving.append(WebhookReplica(network, operator_from(source)._spec, scenario.overrides))
        lifespans = [each for process in rest.processes for each in process.operator._spec.lifespans]
        check_overrides(self._scenario.overrides, lifespans)
        for name in self._scenario.periodic:
            rest.check_controller(name)
        try:
            server.load([(server.kinds.learn(model), data) for model, data in self._scenario.objects])
        except Refusal as refusal:
            raise UsageError(f"the server would refuse a starting object; mend it: {refusal}") from None
        for each in network.all:
            if each is not network:
                each.server.load([])
            each.open()
            each.server.storage.listeners.append(self._changed)
        rest.acted()
        self._check(self._scenario.always, "at the start")
        for replica in serving:
            replica.start()
        for process in rest.processes:
            process.start()

    def _changed(self, change: Change) -> None:
        if not (self._rest.is_over or self.network.is_election(change.subject.kind)):
            self._check(self._scenario.always, f"after a write of {change.subject}")

    def _check(self, invariants: Sequence[Invariant], when: str) -> None:
        for invariant in invariants:
            if breach := breach_of(invariant, self._world, when):
                self._abort(breach)

    def _turning(self, seconds: float | None) -> bool:
        if not self._rest.is_over:
            return self._rest.turning(seconds)
        if not self.loop.tasks or seconds is None or self.loop.turns > self._last_turn:
            self.loop.stop()
        return False

    def _abort(self, error: BaseException | None) -> None:
        """The first reason to end the run is the one that counts."""
        if not self._rest.is_over:
            self._rest.is_over, self._error = True, error
            self._lines = len(self.network.timeline.lines)
            self._last_turn = self.loop.turns + _LAST_TURNS + 10 * len(self.loop.tasks)
            self.chance.end_faults()
            self.loop.call_soon(self._cancel_all)

    def _cancel_all(self) -> None:
        for process in self._rest.processes:
            process.kill()
        self.loop.is_unwinding = True
        for task in list(self.loop.tasks):
            task.cancel()

    def _wind_up(self) -> None:
        if not self._rest.is_over:  # interrupted
            self._abort(None)
            self.loop.run_forever()
        del self.network.timeline.lines[self._lines :]
        self.loop.close()
