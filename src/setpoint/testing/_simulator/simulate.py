"""simulate: tries seed after seed, and reports the first that fails."""

import asyncio
import gc
import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, TypeVar

from setpoint._client.bodies import require_object
from setpoint._client.endpoint import checked_key
from setpoint._manager.lifespans import Overrides
from setpoint._model.errors import UsageError
from setpoint._model.names import DNS_SUBDOMAIN
from setpoint._model.resource import Resource, group_of, require_kind
from setpoint._model.wire import to_json
from setpoint._spec.options import Options
from setpoint.testing._crds import definitions_of
from setpoint.testing._simulator.process import Source
from setpoint.testing._simulator.run import Invariant, Run, Scenario, Script
from setpoint.testing._simulator.server.kinds import Kinds
from setpoint.testing._simulator.server.shapes import builtin_table
from setpoint.testing._simulator.shrinking import needed_faults

T = TypeVar("T")


class SimulationFailure(AssertionError):
    """A run failed a check. `simulate(..., seeds=[failure.seed])` replays it."""

    def __init__(self, seed: int, problem: str, timeline: str) -> None:
        super().__init__(seed, problem, timeline)
        self.seed, self.problem, self.timeline = seed, problem, timeline

    def __str__(self) -> str:
        return f"seed {self.seed}: {self.problem}\n\n{self.timeline}\n\nReplay it with seeds=[{self.seed}]."


def simulate(
    *operators: Source,
    objects: Iterable[Resource] = (),
    script: Script | None = None,
    always: Iterable[Invariant] = (),
    at_rest: Iterable[Invariant] = (),
    seeds: int | Iterable[int] = 100,
    faults: bool = True,
    crds: Iterable[type[Resource] | str | os.PathLike[str]] = (),
    without_crds: Iterable[type[Resource]] = (),
    periodic: Iterable[str] = (),
    overrides: Overrides | None = None,
    clusters: Iterable[str] = (),
    replicas: int = 1,
    shards: int | None = None,
) -> None:
    """Runs the operators once for each seed, against an in-memory API server and in virtual time.

    Each operator is a process with its own cache. Pass a function that returns one, and what it keeps in
    memory is lost in a crash. `objects` are stored first, with their status. `async def script(world)`
    then acts from outside. The invariants take the `World` and assert, or return a truth value: those in
    `always` after every write, those in `at_rest` at the end.

    Raises `SimulationFailure` if one does not hold, if the system does not come to rest, or if one more
    pass of every key then writes something. `seeds` is a count or the seeds themselves. With
    `faults=False` they vary only the timing. Objects of the kinds in `crds` (models, files or folders) are
    pruned, defaulted and checked. `periodic` names controllers that are meant to write on a timer for ever.
    `overrides` maps a lifespan, or its name, to what `ctx.use` gives in its place. The kinds in
    `without_crds` are not served until `install_crds(world.client, ...)`.

    `clusters` names further servers, which `world.cluster(name)` gives. With `replicas` or `shards`, each
    operator runs that many times under leader election, and no two passes of one key may overlap.
    """
    __tracebackhide__ = True
    if not operators:
        raise UsageError("simulate needs an operator, as in simulate(operator, objects=[...])")
    if script is not None and not callable(script):
        raise UsageError("script= takes an `async def script(world)`; pass the function without calling it")
    chosen = list(range(seeds)) if isinstance(seeds, int) else _listed(seeds, "seeds", int.__instancecheck__)
    if not chosen:
        raise UsageError("seeds= takes a count above 0, or a list such as [17]")
    if not (isinstance(replicas, int) and replicas >= 1):
        raise UsageError(f"replicas is {replicas!r}; give a whole number from 1")
    kinds = Kinds(definitions_of(_listed(crds, "crds")))
    kinds.absent.update(map(_custom, _listed(without_crds, "without_crds")))
    for obj in (objects := _listed(objects, "objects")):
        if isinstance(obj, Resource) and (group_of(obj.api_version), obj.kind) in kinds.absent:
            raise UsageError(f"objects= has a {obj.kind}, which is in without_crds=; create it in the script")
    scenario = Scenario(
        operators,
        [_starting(obj) for obj in objects],
        script,
        _listed(always, "always", callable),
        _listed(at_rest, "at_rest", callable),
        _listed(periodic, "periodic"),
        kinds,
        overrides or {},
        _listed(
            clusters,
            "clusters",
            lambda name: isinstance(name, str) and bool(re.fullmatch(DNS_SUBDOMAIN, name)),
        ),
        replicas,
        Options(shards=shards).shards,
    )
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        in_async_test = False
    else:
        in_async_test = True
    if failure := (_search_in_thread if in_async_test else _search)(scenario, chosen, faults):
        raise failure


def _listed(given: Iterable[T], option: str, fits: Callable[[Any], bool] = lambda item: True) -> list[T]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
    if items is None or not all(map(fits, items)):
        example = {"seeds": "17", "always": "function", "at_rest": "function", "clusters": '"edge"'}.get(
            option, "..."
        )
        raise UsageError(f"{option}= takes a list, as in {option}=[{example}]")
    return items


def _custom(kind: type[Resource]) -> tuple[str, str]:
    require_kind(kind, "without_crds=")
    if f"{kind.api_version} {kind.kind}" in builtin_table()["kinds"]:
        raise UsageError(f"{kind.kind} is built in, and is always served; take it out of without_crds=")
    return group_of(kind.api_version), kind.kind


def _starting(obj: Resource) -> tuple[type[Resource], dict[str, Any]]:
    require_object(obj, "objects=")
    checked_key(type(obj), obj.metadata.name, obj.metadata.namespace)
    return type(obj), to_json(obj)


def _search_in_thread(scenario: Scenario, seeds: Iterable[int], faults: bool) -> SimulationFailure | None:
    """A thread can run only one loop at a time."""
    interrupted = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(
                _search, scenario, takewhile(lambda _: not interrupted.is_set(), seeds), faults
            ).result()
        finally:
            interrupted.set()


def _search(scenario: Scenario, seeds: Iterable[int], faults: bool) -> SimulationFailure | None:
    for seed in seeds:
        with _no_logs(), _rare_collections():
            run = Run(scenario, seed, None if faults else {}).play()
            if run.finding is None:
                continue
            needed = needed_faults(scenario, seed, run)
        replay = Run(scenario, seed, needed).play()  # with logs, for pytest to show
        if replay.finding is not None and replay.finding.check == run.finding.check:
            finding, timeline, doubt = replay.finding, replay.network.timeline, ""
        else:
            finding, timeline, doubt = run.finding, run.network.timeline, _NOT_REPEATABLE
        failure = SimulationFailure(seed, f"{finding}{doubt}", timeline.text())
        failure.__cause__ = finding.__cause__
        return failure
    return None


_NOT_REPEATABLE = (
    "\nThe same seed did not fail again, so something outlives a run or reads the real clock. Pass a "
    "function that makes the operator and its state, and use ctx.now()."
)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A run is all garbage once it ends. Collections during it would only move it to an older generation."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _no_logs() -> Iterator[None]:
    """Each fault would log an error, and bury the lines of the run that matters."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(level)
