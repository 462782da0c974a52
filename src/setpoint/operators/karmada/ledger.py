"""What a running scheduler remembers between passes, kept current by each change of a binding or Cluster."""

from collections import Counter
from typing import NamedTuple

from setpoint.operators.karmada.affinity import matches
from setpoint.operators.karmada.api import Affinity, Binding, Cluster
from setpoint.operators.karmada.claims import Claims, claims_of, healthy_on
from setpoint.operators.karmada.examine import why_not_ours
from setpoint.operators.karmada.members import profile_of
from setpoint.operators.karmada.results import LAST_RESULT, stored_report

_NO_CLUSTER = Affinity(cluster_names=("",))


class Name(NamedTuple):
    namespace: str | None
    name: str


def name_of(binding: Binding) -> Name:
    return Name(binding.metadata.namespace, binding.metadata.name)


class Ledger:
    def __init__(self, scheduler_name: str, *, overcommit_protection: bool) -> None:
        self._scheduler_name, self._keeps_claims = scheduler_name, overcommit_protection
        self.claims = Claims()
        # For each binding of ours, the clusters whose change has it examined; at first, none.
        self._watching: dict[Name, Affinity | None] = {}
        self.unanswered: set[Name] = set()  # ResourceBindings whose last write failed, yet may be stored

    def binding_changed(self, old: Binding | None, new: Binding | None) -> str | None:
        """Returns the reason to examine it, if this is one, as Karmada's metrics call it."""
        old, new = (
            None if each and why_not_ours(each, self._scheduler_name) else each for each in (old, new)
        )
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            self.claims.drop(name_of(old))
            self._watching.pop(name_of(old), None)
            old = None
        if new is None:
            return None
        if old is None:
            self._watching[name_of(new)] = _NO_CLUSTER
            return "BindingAdd"
        if self._keeps_claims:
            self._update_claims(old, new)
        return "BindingUpdate" if new.metadata.generation != old.metadata.generation else None

    def _update_claims(self, old: Binding, new: Binding) -> None:
        # Claims follow what is stored, so a write whose answer was lost makes them too.
        if new.metadata.annotations.get(LAST_RESULT) != old.metadata.annotations.get(LAST_RESULT):
            report, claims = stored_report(new), claims_of(new)
            if report is not None and claims is not None:
                self.claims.replace(name_of(new), claims, report.time)
        self.claims.end(name_of(new), healthy_on(new) - healthy_on(old))

    def watch(self, binding: Binding, affinity: Affinity | None) -> None:
        if name_of(binding) in self._watching:  # it may have gone during its pass
            self._watching[name_of(binding)] = affinity

    def woken_by(self, old: Cluster | None, new: Cluster | None) -> int:
        """How many bindings this change of a Cluster is a reason to examine."""
        if not self._watching or (old and new and _outline(old) == _outline(new)):
            return 0
        profiles = [profile_of(each) for each in (old, new) if each]
        return sum(
            count
            for affinity, count in Counter(self._watching.values()).items()
            if any(matches(affinity, each) for each in profiles)
        )


def _outline(cluster: Cluster) -> object:
    """What its profile is made of; to compare that costs a heartbeat less than to make the profile."""
    meta, apis = cluster.metadata, cluster.status.api_enablements if cluster.status else ()
    return meta.generation, meta.labels, meta.deletion_timestamp, apis
