"""One step of an add-on's rollout: what to write to each cluster's add-on, and to the placements' entries."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from setpoint import Condition, replace, with_condition
from setpoint.operators.ocm.api import (
    AddOnReference,
    AddOnStatus,
    ClusterManagementAddOn,
    Config,
    InstallProgression,
    ManagedClusterAddOn,
    ManagementStatus,
    Reference,
)
from setpoint.operators.ocm.common import find, identity_of
from setpoint.operators.ocm.manager.groups import Group, clusters_in
from setpoint.operators.ocm.manager.layers import by_placements, desired_references, handed_over, layer
from setpoint.operators.ocm.manager.rollout import Choice, Standing, State, choose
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
    status = addon.status
    progress, held = find(status.conditions, "Progressing"), find(status.conditions, "Configured")
    words = held and replace(held, last_transition_time=None, observed_generation=None)
    since = progress.last_transition_time if progress else None
    return Member(
        addon.metadata.namespace or "",
        addon.spec.configs,
        tuple(replace(each, last_observed_generation=None) for each in status.config_references),
        progress.reason if progress else None,
        since.timestamp() if since else None,
        next((value for value, ours in CONFIGURED.items() if words == ours), None),
        addon.metadata.deletion_timestamp is not None,
    )


def plan(
    cma: ClusterManagementAddOn, selections: Sequence[Selection], members: Sequence[Member], now: datetime
) -> Plan:
    """`selections` go with the entries of `cma.status.install_progressions`, one for one."""
    status, clock = cma.status, now.timestamp()
    defaults = status.default_config_references
    unplaced = {member.cluster: member for member in members}
    later: set[str] = set()
    steps: list[Step] = []
    entries: list[InstallProgression] = []
    until = math.inf
    # Backwards, since a cluster belongs to the last placement that selects it.
    for entry, (settings, groups) in reversed(
        list(zip(status.install_progressions, selections, strict=True))
    ):
        selected = clusters_in(groups)
        own = [unplaced.pop(name) for name in list(unplaced) if name in selected]
        inherited = layer(defaults, entry.config_references)
        needs = [_need(inherited, member.own, member.references) for member in own]
        standings = {m.cluster: _standing(m, need) for m, need in zip(own, needs, strict=True)}
        choice = choose(settings, groups, standings, clock)
        steps += filter(
            None, (_step(m, n, m.cluster in choice.chosen) for m, n in zip(own, needs, strict=True))
        )
        entries.insert(0, _reported(entry, len(selected), len(selected - later), standings, choice, now))
        later.update(standings)
        until = min(until, choice.until)
    # One that is about to be uninstalled must not be handed the defaults first: its agent would be moved.
    rest = [member for member in unplaced.values() if member.deleting or not by_placements(cma)]
    steps += filter(None, (_step(m, _need(defaults, m.own, m.references), True) for m in rest))
    after = until - clock if until < math.inf else None
    return Plan(steps, replace(status, install_progressions=entries), after)


def taken(step: Step, status: AddOnStatus, now: datetime) -> AddOnStatus:
    """An add-on's status after its step."""
    if step.desired is not None:
        status = replace(status, config_references=handed_over(status.config_references, step.desired))
    return replace(status, conditions=with_condition(status.conditions, CONFIGURED[step.configured], now))


@lru_cache(maxsize=8192)  # every pass asks about every add-on, and most are alike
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


def _reported(
    entry: InstallProgression,
    selected: int,
    total: int,
    standings: Mapping[str, Standing],
    choice: Choice,
    now: datetime,
) -> InstallProgression:
    outside = [each.state for name, each in standings.items() if name not in choice.chosen]
    done, under_way = outside.count(State.SUCCEEDED), len(standings) - len(outside)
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
        f"{outside.count(State.FAILED)} failed {len(choice.timed_out)} timeout."
    )
    condition = Condition(type="Progressing", status=status, reason=reason, message=message)
    conditions = with_condition(entry.conditions, condition, now)
    return replace(entry, config_references=references, conditions=conditions)
