"""Overcommit protection: replicas that were just placed count against a cluster until they are healthy."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from setpoint.operators.karmada.api import Binding, Component
from setpoint.operators.karmada.demand import Demand, demands_of, total
from setpoint.operators.karmada.request import is_workload, result_in

LIFETIME = timedelta(minutes=5)


class Claim(NamedTuple):
    namespace: str
    components: tuple[Component, ...]
    demands: tuple[Demand, ...]


def claims_of(binding: Binding) -> dict[str, Claim] | None:
    """One for each cluster of its result; or None, if it is not the sort of binding that has any."""
    spec = binding.spec
    if not (binding.namespaced and is_workload(spec)):
        return None
    claims = {}
    for cluster, count in result_in(spec).items():
        components = spec.components or (
            Component(
                name=spec.resource.name, replicas=count, replica_requirements=spec.replica_requirements
            ),
        )
        claims[cluster] = Claim(spec.resource.namespace or "", components, demands_of(components))
    return claims


def healthy_on(binding: Binding) -> set[str]:
    reports = binding.status.aggregated_status if binding.status else ()
    return {each.cluster_name for each in reports if each.health == "Healthy"}


class Claims:
    """The claims that stand, by cluster, with their sums. A `holder` is whatever identifies a binding."""

    def __init__(self) -> None:
        self._on: dict[str, dict[Hashable, Claim]] = {}
        self._taken: dict[str, Counter[str]] = {}
        self._holders: dict[Hashable, tuple[datetime, tuple[str, ...]]] = {}  # the oldest first

    def on(self, cluster: str) -> Collection[Claim]:
        return self._on[cluster].values() if cluster in self._on else ()

    def taken(self, cluster: str) -> Mapping[str, int]:
        return self._taken.get(cluster, {})

    def replace(self, holder: Hashable, claims: Mapping[str, Claim], since: datetime) -> None:
        self.drop(holder)
        self._holders[holder] = since, tuple(claims)
        for cluster, claim in claims.items():
            self._on.setdefault(cluster, {})[holder] = claim
            self._taken.setdefault(cluster, Counter()).update(total(claim.demands))

    def end(self, holder: Hashable, clusters: Iterable[str]) -> None:
        for cluster in clusters:
            if claim := self._on.get(cluster, {}).pop(holder, None):
                self._taken[cluster].subtract(total(claim.demands))
                if not self._on[cluster]:
                    del self._on[cluster], self._taken[cluster]

    def drop(self, holder: Hashable) -> None:
        if holder in self._holders:
            self.end(holder, self._holders.pop(holder)[1])

    def expire(self, now: datetime) -> None:
        while self._holders:
            holder, (since, _) = next(iter(self._holders.items()))
            if now - since < LIFETIME:
                break
            self.drop(holder)
