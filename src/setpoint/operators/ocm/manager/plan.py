"""One step of an add-on's rollout: what to write to each cluster's add-on, and to the placements' entries."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import compress
from operator import is_not
from typing import NamedTuple

from setpoint import Condition, find_condition, replace, with_condition
from setpoint.operators.ocm.api import (
    HOSTING_PRE_DELETE,
    PRE_DELETE,
    AddOnReference,
    AddOnStatus,
    ClusterManagementAddOn,
    Config,
    InstallProgression,
    ManagedClusterAddOn,
    ManagementStatus,
    Reference,
)
from setpoint.operators.ocm.common import identity_of, with_hash
from setpoint.operators.ocm.manager.groups import Group, clusters_in
from setpoint.operators.ocm.manager.layers import by_placements, desired_references, handed_over, layer
from setpoint.operators.ocm.manager.rollout import Choice, Fleet, Standing, State
from setpoint.operators.ocm.manager.settings import Settings

CONFIGURED = {
    True: Condition(
        type="Configured",
        status="True",
        reason="ConfigurationsConfigured",
        message="Configurations configured",
    ),
    False: Condition(
        type="Configured",
        status="False",
        reason="ConfigurationsNotConfigured",
        message="Configurations updated and not configured yet",
    ),
}


class Member(NamedTuple):
    """All that a rollout needs of a ManagedClusterAddOn. No other change of one wakes it."""

    cluster: str
    own: tuple[Config, ...]
    references: tuple[AddOnReference, ...]
    reason: str | None  # of the Progressing condition
    since: float | None
    configured: bool | None  # None unless the condition is one of ours, word for word
    deleting: bool
    has_hooks: bool


class Selection(NamedTuple):
    """One listed placement."""

    settings: Settings
    groups: Sequence[Group]


class Step(NamedTuple):
    """A write to one add-on. With no `desired`, its references stay as they are."""

    member: Member
    configured: bool
    desired: tuple[Reference, ...] | None


class Plan(NamedTuple):
    steps: list[Step]
    status: ManagementStatus
    after: float | None
    """The seconds until time alone changes the plan."""


class _Need(NamedTuple):
    desired: tuple[Reference, ...]
    state: State  # PROGRESSING stands for FAILED too
    differs: bool


def member_of(addon: ManagedClusterAddOn) -> Member:
    meta, status = addon.metadata, addon.status
    progress, held = (
        find_condition(status.conditions, "Progressing"),
        find_condition(status.conditions, "Configured"),
    )
    words = held and replace(held, last_transition_time=None, observed_generation=None)
    since = progress.last_transition_time if progress else None
    return Member(
        meta.namespace or "",
        addon.spec.configs,
        tuple(replace(each, last_observed_generation=None) for each in status.config_references),
        progress.reason if progress else None,
        since.timestamp() if since else None,
        next((value for value, ours in CONFIGURED.items() if words == ours), None),
        meta.deletion_timestamp is not None,
        not {PRE_DELETE, HOSTING_PRE_DELETE}.isdisjoint(meta.finalizers),
    )


class Planner:
    """Plans one add-on's rollout, step after step.

    It keeps what it has worked out about each member, so that a step costs work for the members that have
    changed, not for the fleet. That is only a memo: a new Planner gives the same plan.
    """

    def __init__(self) -> None:
        self._basis: object = None
        self._clock = -math.inf
        self._members: Sequence[Member] = ()
        self._ledgers: list[_Ledger] = []
        self._ledger_of: dict[str, _Ledger] = {}
        self._unplaced: dict[str, Step] = {}

    def plan(
        self,
        cma: ClusterManagementAddOn,
        selections: Sequence[Selection],
        members: Sequence[Member],
        now: datetime,
    ) -> Plan:
        """`selections` go with the entries of `cma.status.install_progressions`, one for one."""
        status, clock = cma.status, now.timestamp()
        defaults, entries = status.default_config_references, status.install_progressions
        basis = (by_placements(cma), defaults, [each.config_references for each in entries], selections)
        if basis != self._basis or clock < self._clock:
            self._start_over(defaults, entries, selections)
        self._basis, self._clock = basis, clock
        self._take_in(cma, members)
        steps: list[Step] = []
        reported, until = [], math.inf
        for entry, ledger in zip(entries, self._ledgers, strict=True):
            choice = ledger.fleet.choose(clock)
            steps += ledger.steps(choice.chosen)
            reported.append(_reported(entry, ledger, choice, now))
            until = min(until, choice.until)
        steps += [self._unplaced[cluster] for cluster in sorted(self._unplaced)]
        after = until - clock if until < math.inf else None
        return Plan(steps, replace(status, install_progressions=reported), after)

    def _start_over(
        self,
        defaults: Sequence[Reference],
        entries: Sequence[InstallProgression],
        selections: Sequence[Selection],
    ) -> None:
        self._members, self._unplaced = (), {}
        self._ledgers = [
            _Ledger(layer(defaults, entry.config_references), selection)
            for entry, selection in zip(entries, selections, strict=True)
        ]
        # A cluster belongs to the last placement that selects it.
        self._ledger_of = {cluster: each for each in self._ledgers for cluster in each.selected}

    def _take_in(self, cma: ClusterManagementAddOn, members: Sequence[Member]) -> None:
        left, arrived = _differences(self._members, members)
        self._members = members
        for member in left:
            self._unplaced.pop(member.cluster, None)
            if ledger := self._ledger_of.get(member.cluster):
                ledger.remove(member.cluster)
                self._count_as_taken(member.cluster, ledger, -1)
        for member in arrived:
            if ledger := self._ledger_of.get(member.cluster):
                ledger.add(member)
                self._count_as_taken(member.cluster, ledger, 1)
            elif step := _unplaced_step(cma, member):
                self._unplaced[member.cluster] = step

    def _count_as_taken(self, cluster: str, taker: "_Ledger", change: int) -> None:
        for ledger in self._ledgers:
            if ledger is not taker and cluster in ledger.selected:
                ledger.total -= change


class _Ledger:
    """One placement's members, and the write that each needs if it is chosen, and if it is not."""

    def __init__(self, inherited: tuple[Reference, ...], selection: Selection) -> None:
        self._inherited = inherited
        self._steps: dict[bool, dict[str, Step]] = {True: {}, False: {}}
        self.fleet = Fleet(selection.settings, selection.groups)
        self.selected = clusters_in(selection.groups)
        self.total = len(self.selected)  # less those whose add-on belongs to a later placement

    def add(self, member: Member) -> None:
        need = _need(self._inherited, member.own, member.references)
        self.fleet.add(member.cluster, _standing(member, need))
        for chosen, steps in self._steps.items():
            if step := _step(member, need, chosen):
                steps[member.cluster] = step

    def remove(self, cluster: str) -> None:
        self.fleet.remove(cluster)
        for steps in self._steps.values():
            steps.pop(cluster, None)

    def steps(self, chosen: set[str]) -> list[Step]:
        due = (self._steps[True].keys() & chosen) | (self._steps[False].keys() - chosen)
        return [self._steps[cluster in chosen][cluster] for cluster in sorted(due)]


def _differences(old: Sequence[Member], new: Sequence[Member]) -> tuple[Iterable[Member], Iterable[Member]]:
    """Those that left, and those that arrived. For one that is unchanged, the cache gives the same object."""
    if len(old) == len(new):
        places = list(compress(range(len(new)), map(is_not, old, new)))
        return [old[place] for place in places], [new[place] for place in places]
    before, after = set(map(id, old)), set(map(id, new))
    return [each for each in old if id(each) not in after], [each for each in new if id(each) not in before]


def taken(step: Step, status: AddOnStatus, now: datetime) -> AddOnStatus:
    """An add-on's status after its step."""
    if step.desired is not None:
        status = replace(status, config_references=handed_over(status.config_references, step.desired))
    return replace(status, conditions=with_condition(status.conditions, CONFIGURED[step.configured], now))


@lru_cache(maxsize=8192)  # most of an add-on's members are alike
def _need(
    inherited: tuple[Reference, ...], own: tuple[Config, ...], present: tuple[AddOnReference, ...]
) -> _Need:
    desired = desired_references(inherited, own, present)
    return _Need(desired, _state(present, desired), handed_over(present, desired) != present)


def _state(present: Sequence[AddOnReference], desired: Sequence[Reference]) -> State:
    if len(present) != len(desired):
        return State.TO_APPLY
    wanted = {identity_of(each): each.desired_config for each in desired}
    for reference in present:
        if wanted.get(identity_of(reference)) != reference.desired_config:
            return State.TO_APPLY
        if reference.last_applied_config != reference.desired_config:
            return State.PROGRESSING
    return State.SUCCEEDED


def _standing(member: Member, need: _Need) -> Standing:
    state = State.FAILED if need.state is State.PROGRESSING and member.reason == "Failed" else need.state
    return Standing(state, member.since if member.reason == state.value else None)


def _step(member: Member, need: _Need, chosen: bool) -> Step | None:
    if chosen and need.differs:
        return Step(member, True, need.desired)
    if not chosen and need.state is State.PROGRESSING:
        return None
    configured = chosen or need.state is State.SUCCEEDED
    return None if member.configured is configured else Step(member, configured, None)


def _unplaced_step(cma: ClusterManagementAddOn, member: Member) -> Step | None:
    defaults = cma.status.default_config_references
    if not by_placements(cma) or (member.deleting and not member.has_hooks):
        return _step(member, _need(defaults, member.own, member.references), True)
    if not member.deleting:
        return None  # it is about to be uninstalled, and the defaults would move its agent first
    # Its hooks are rendered from the configs that it has, which may have been handed over with no hash yet.
    listed = [
        *defaults,
        *(each for entry in cma.status.install_progressions for each in entry.config_references),
    ]
    hashes = {identity_of(each): each.desired_config.spec_hash for each in listed}
    hashed = tuple(
        with_hash(each, each.desired_config.spec_hash or hashes.get(identity_of(each), ""))
        for each in member.references
    )
    return None if hashed == member.references else Step(member, True, hashed)


def _reported(
    entry: InstallProgression, ledger: _Ledger, choice: Choice, now: datetime
) -> InstallProgression:
    selected, total = len(ledger.selected), ledger.total
    done, failed, under_way = ledger.fleet.counts(choice.chosen)
    references = entry.config_references
    if done == total > 0:
        status, reason, words = "False", "Completed", "completed with no errors"
        references = tuple(
            replace(each, last_applied_config=each.desired_config, last_known_good_config=each.desired_config)
            for each in references
        )
    else:
        status, reason, words = "True", "Progressing", "progressing..."
    message = (
        f"selected clusters {selected}. configured addons {done + under_way}/{total} {words}, "
        f"{failed} failed {len(choice.timed_out)} timeout."
    )
    condition = Condition(type="Progressing", status=status, reason=reason, message=message)
    conditions = with_condition(entry.conditions, condition, now)
    return replace(entry, config_references=references, conditions=conditions)
