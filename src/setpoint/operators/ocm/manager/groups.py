"""The clusters that a Placement selects, and their decision groups."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from setpoint.operators.ocm.api import GROUP_INDEX, GROUP_NAME, MandatoryGroup, PlacementDecision
from setpoint.operators.ocm.common import Malformed


class Decision(NamedTuple):
    """All that matters of a PlacementDecision. Scores change often, and are left out."""

    name: str
    group_index: str | None
    group_name: str
    clusters: frozenset[str]


class Group(NamedTuple):
    number: int
    names: frozenset[str]
    clusters: frozenset[str]

    def is_among(self, mandatory: Iterable[MandatoryGroup]) -> bool:
        return any(
            each.group_name in self.names if each.group_name else each.group_index == self.number
            for each in mandatory
        )


def decision_of(decision: PlacementDecision) -> Decision:
    labels = decision.metadata.labels
    clusters = frozenset(each.cluster_name for each in decision.status.decisions if each.cluster_name)
    return Decision(decision.metadata.name, labels.get(GROUP_INDEX), labels.get(GROUP_NAME, ""), clusters)


def clusters_in(parts: Iterable[Decision | Group]) -> frozenset[str]:
    return frozenset[str]().union(*(each.clusters for each in parts))


@lru_cache(maxsize=256)  # each step of a rollout asks again
def groups_of(decisions: tuple[Decision, ...]) -> tuple[Group, ...]:
    """In index order. A large group is spread over several decisions."""
    by_index: dict[int, list[Decision]] = {}
    for decision in decisions:
        index = decision.group_index
        if index is None or not index.isdecimal():
            raise Malformed(
                f"the label {GROUP_INDEX} of PlacementDecision {decision.name} is "
                f"{'missing' if index is None else repr(index)}; set it to a number, from 0"
            )
        by_index.setdefault(int(index), []).append(decision)
    return tuple(
        Group(number, frozenset(each.group_name for each in parts), clusters_in(parts))
        for number, parts in sorted(by_index.items())
    )
