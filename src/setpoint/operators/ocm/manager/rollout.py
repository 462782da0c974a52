"""The three rollout strategies: which of a placement's clusters have their turn now."""

import math
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from setpoint.operators.ocm.manager.groups import Group, clusters_in
from setpoint.operators.ocm.manager.settings import Settings, Size


class State(Enum):
    """Each value is the reason that the add-on's Progressing condition has in that state."""

    TO_APPLY = "ToApply"
    PROGRESSING = "Progressing"
    FAILED = "Failed"
    SUCCEEDED = "Completed"


class Standing(NamedTuple):
    """Where a member is, and since when (in seconds, like all times here)."""

    state: State
    start: float | None  # None is always "now"


class Choice(NamedTuple):
    chosen: set[str]
    timed_out: set[str]
    until: float
    """When the first of the chosen stops being active; infinite if none will."""


class _Members(NamedTuple):
    names: list[str]
    to_apply: set[str]
    active: dict[str, float]  # until when
    timed_out: set[str]
    failures: set[str]

    def choice(self, chosen: set[str], timed_out: set[str]) -> Choice:
        ends = (end for name, end in self.active.items() if name in chosen)
        return Choice(chosen, timed_out, min(ends, default=math.inf))


def choose(
    settings: Settings, groups: Sequence[Group], standings: Mapping[str, Standing], now: float
) -> Choice:
    """`standings` has the placement's members, by cluster."""
    members = _sort_out(settings, standings, now)
    if settings.type == "All":
        return _walk_window(members, window=math.inf, limit=math.inf)
    mandatory = [group for group in groups if group.is_among(settings.mandatory)]
    others = [group for group in groups if not group.is_among(settings.mandatory)]
    if mandatory:
        choice = _walk_groups(members, mandatory, limit=Size())
        if choice.chosen or choice.timed_out:
            return choice
    if settings.type == "ProgressivePerGroup":
        return _walk_groups(members, others, limit=settings.max_failures)
    rest = len(clusters_in(others))
    return _walk_window(
        members,
        window=settings.window.of(rest, default=rest),
        limit=settings.max_failures.of(len(clusters_in(groups)), default=0),
    )


def _sort_out(settings: Settings, standings: Mapping[str, Standing], now: float) -> _Members:
    members = _Members(sorted(standings), set(), {}, set(), set())
    for name, (state, start) in standings.items():
        lasts = settings.min_success if state is State.SUCCEEDED else settings.deadline
        if state is State.TO_APPLY:
            members.to_apply.add(name)
        elif now < (now if start is None else start) + lasts:
            members.active[name] = math.inf if start is None else start + lasts
        elif state is not State.SUCCEEDED:
            members.timed_out.add(name)
        if state is State.FAILED:
            members.failures.add(name)
    members.failures.update(members.timed_out)
    return members


def _walk_window(members: _Members, *, window: float, limit: float) -> Choice:
    chosen: set[str] = set()
    timed_out: set[str] = set()
    failures = 0
    for name in members.names:
        if name in members.active or (name in members.to_apply and failures <= limit):
            chosen.add(name)
        elif name in members.timed_out:
            timed_out.add(name)
        failures += name in members.failures
        if len(chosen) >= window:
            break
    return members.choice(chosen, timed_out)


def _walk_groups(members: _Members, groups: Sequence[Group], *, limit: Size) -> Choice:
    chosen = set(members.active)
    # A selected cluster that is no member has yet to start too, and so holds its group open.
    started = set(members.names) - members.to_apply
    failures = 0
    for group in groups:
        chosen |= group.clusters - started
        own = len(group.clusters & members.failures)
        failures += own
        if own > limit.of(len(group.clusters), default=0) or len(chosen) > failures:
            break
    return members.choice(chosen, members.timed_out)
