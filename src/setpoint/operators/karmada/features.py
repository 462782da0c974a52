"""The switches that change a decision: feature gates, plug-ins and empty workloads."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from setpoint import Model

# Karmada's programs share one list of gates, so those that mean nothing to a scheduler are accepted too.
_BETA = {
    "PriorityBasedScheduling": True,
    "CustomizedClusterResourceModeling": True,
    "GracefulEviction": True,
    "PropagateDeps": True,
    "ControllerPriorityQueue": True,
    "LoggingBetaOptions": True,
    "ContextualLogging": True,
    "Failover": False,
}
_ALPHA = (
    "MultiplePodTemplatesScheduling",
    "WorkloadAffinity",
    "SchedulingOvercommitProtection",
    "FederatedQuotaEnforcement",
    "ResourceQuotaEstimate",
    "PropagationPolicyPreemption",
    "MultiClusterService",
    "StatefulFailoverInjection",
    "LoggingAlphaOptions",
)
_GATED_PLUGINS = frozenset({"WorkloadAffinity", "WorkloadAntiAffinity"})
_PLAIN_PLUGINS = frozenset(
    {
        "APIEnablement",
        "ClusterAffinity",
        "ClusterEviction",
        "ClusterLocality",
        "SpreadConstraint",
        "TaintToleration",
    }
)


class Features(Model):
    """The defaults are those of a scheduler with no flags."""

    plugins: frozenset[str] = _PLAIN_PLUGINS
    priority_queue: bool = True
    resource_models: bool = True
    components: bool = False
    overcommit_protection: bool = False
    empty_workloads: bool = False

    @property
    def has_peers(self) -> bool:
        return not self.plugins.isdisjoint(_GATED_PLUGINS)

    @property
    def passes_interact(self) -> bool:
        """Whether a decision depends on the results of other bindings."""
        return self.has_peers or self.overcommit_protection


DEFAULT_FEATURES = Features()


def features_of(
    gates: Mapping[str, bool], plugins: Iterable[str] | None, *, empty_workloads: bool
) -> Features:
    """`plugins` holds the value of each `--plugins`. Raises `ValueError` for an unknown gate."""
    known = [*_BETA, *_ALPHA, "AllAlpha", "AllBeta"]
    for name in gates:
        if name not in known:
            close = get_close_matches(name[:100], known, 1)
            cure = f"did you mean {close[0]}?" if close else f"give one of {', '.join(sorted(known))}"
            raise ValueError(f"--feature-gates: there is no gate {name[:100]!r}; {cure}")
    on = {
        **{name: gates.get("AllBeta", default) for name, default in _BETA.items()},
        **dict.fromkeys(_ALPHA, gates.get("AllAlpha", False)),
        **gates,
    }
    available = _PLAIN_PLUGINS | _GATED_PLUGINS if on["WorkloadAffinity"] else _PLAIN_PLUGINS
    names = [name for listed in (["*"] if plugins is None else plugins) for name in listed.split(",")]
    enabled = set(available if "*" in names else ())
    for name in names:
        if name in available:
            enabled.add(name)
        elif name.startswith("-"):
            enabled.discard(name.lstrip("-"))
    return Features(
        plugins=frozenset(enabled),
        priority_queue=on["PriorityBasedScheduling"],
        resource_models=on["CustomizedClusterResourceModeling"],
        components=on["MultiplePodTemplatesScheduling"],
        overcommit_protection=on["SchedulingOvercommitProtection"],
        empty_workloads=empty_workloads,
    )
