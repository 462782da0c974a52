"""The three rollout strategies: which of a placement's clusters have their turn now."""

import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from enum import Enum
from heapq import merge
from itertools import takewhile
from typing import NamedTuple

from setpoint.operators.ocm.manager.groups import Group, clusters_in
from setpoint.operators.ocm.manager.settings import Settings, Size

_CUT_OFF = 1.0
"""A condition's time is stored without its fraction, so the state began up to this many seconds later."""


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


class Fleet:
    """A placement's members, kept sorted out as they change, so that no choice has to go through them all."""

    def __init__(self, settings: Settings, groups: Sequence[Group]) -> None:
        self._settings = settings
        self._mandatory = [group for group in groups if group.is_among(settings.mandatory)]
        self._others = [group for group in groups if not group.is_among(settings.mandatory)]
        rest = len(clusters_in(self._others))
        self._window = settings.window.of(rest, default=rest)
        self._max_failures = settings.max_failures.of(len(clusters_in(groups)), default=0)
        self._to_apply: list[str] = []  # in name order
        self._started: set[str] = set()
        self._succeeded: set[str] = set()
        self._failed: set[str] = set()
        self._active: dict[str, float] = {}  # until when
        self._timed_out: set[str] = set()

    def add(self, name: str, standing: Standing) -> None:
        state, start = standing
        if state is State.TO_APPLY:
            insort(self._to_apply, name)
            return
        self._started.add(name)
        if state is not State.PROGRESSING:
            (self._succeeded if state is State.SUCCEEDED else self._failed).add(name)
        lasts = self._settings.min_success if state is State.SUCCEEDED else self._settings.deadline
        if lasts <= 0:
            self._active[name] = -math.inf
        else:
            self._active[name] = math.inf if start is None else start + _CUT_OFF + lasts

    def remove(self, name: str) -> None:
        if name not in self._started:
            del self._to_apply[bisect_left(self._to_apply, name)]
        self._active.pop(name, None)
        for names in (self._started, self._succeeded, self._failed, self._timed_out):
            names.discard(name)

    def choose(self, now: float) -> Choice:
        """`now` never goes back from one call to the next."""
        if min(self._active.values(), default=math.inf) <= now:
            ended = {name for name, end in self._active.items() if end <= now}
            self._active = {name: end for name, end in self._active.items() if end > now}
            self._timed_out |= ended - self._succeeded
        if self._settings.type == "All":
            return self._choice({*self._active, *self._to_apply}, self._timed_out)
        if self._mandatory:
            choice = self._walk_groups(self._mandatory, limit=Size())
            if choice.chosen or choice.timed_out:
                return choice
        if self._settings.type == "ProgressivePerGroup":
            return self._walk_groups(self._others, limit=self._settings.max_failures)
        return self._walk_window()

    def counts(self, chosen: set[str]) -> tuple[int, int, int]:
        """How many members have succeeded and are not chosen, have failed and are not, and are chosen."""
        done, failed = (len(names) - len(names & chosen) for names in (self._succeeded, self._failed))
        return done, failed, len(chosen & self._started) + sum(map(self._is_to_apply, chosen - self._started))

    def _is_to_apply(self, name: str) -> bool:
        place = bisect_left(self._to_apply, name)
        return self._to_apply[place : place + 1] == [name]

    def _walk_window(self) -> Choice:
        chosen: set[str] = set()
        timed_out: set[str] = set()
        failures = 0
        # Those that have succeeded and are active no longer would change nothing, and are passed over.
        waiting = takewhile(lambda _: failures <= self._max_failures, self._to_apply)
        for name in merge(sorted([*self._active, *self._timed_out]), waiting):
            if name in self._timed_out:
                timed_out.add(name)
            elif name in self._active or failures <= self._max_failures:
                chosen.add(name)
            failures += name in self._timed_out or name in self._failed
            if len(chosen) >= self._window:
                break
        return self._choice(chosen, timed_out)

    def _walk_groups(self, groups: Sequence[Group], *, limit: Size) -> Choice:
        chosen, failing, failures = set(self._active), self._failed | self._timed_out, 0
        for group in groups:
            # A selected cluster that is no member has yet to start too, and so holds its group open.
            chosen |= group.clusters - self._started
            own = len(group.clusters & failing)
            failures += own
            if own > limit.of(len(group.clusters), default=0) or len(chosen) > failures:
                break
        return self._choice(chosen, self._timed_out)

    def _choice(self, chosen: set[str], timed_out: set[str]) -> Choice:
        ends = map(self._active.__getitem__, self._active.keys() & chosen)
        return Choice(chosen, set(timed_out), min(ends, default=math.inf))
