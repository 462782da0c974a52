"""What replicas take of a cluster, in whole numbers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from setpoint.operators.karmada.api import Component, ReplicaRequirements
from setpoint.operators.karmada.members import amount

Needs = Mapping[str, int]
"""What one replica takes of each resource. Every amount is above 0, and one pod is among them."""


class Demand(NamedTuple):
    replicas: int
    needs: Needs


def needs_of(requirements: ReplicaRequirements | None) -> Needs:
    requests = requirements.resource_request if requirements else {}
    needs = {name: need for name, quantity in requests.items() if (need := amount(name, quantity)) > 0}
    return {"pods": 1, **needs}


def demands_of(components: Iterable[Component]) -> tuple[Demand, ...]:
    return tuple(
        Demand(each.replicas, needs_of(each.replica_requirements)) for each in components if each.replicas > 0
    )


def total(demands: Iterable[Demand]) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for replicas, needs in demands:
        for name, need in needs.items():
            amounts[name] += replicas * need
    return amounts


def fitting(left: Mapping[str, int], needs: Needs) -> int:
    """How many times `needs` fit into `left`."""
    least = None
    for name, need in needs.items():  # a plain loop, since every pass runs this for every cluster
        times = left.get(name, 0) // need
        if least is None or times < least:
            least = times
    return least if least and least > 0 else 0
