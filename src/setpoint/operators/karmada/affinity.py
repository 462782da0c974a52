"""Whether a cluster matches an affinity."""

from setpoint.operators.karmada.api import Affinity
from setpoint.operators.karmada.members import Profile


def matches(affinity: Affinity | None, cluster: Profile) -> bool:
    return affinity is None or mismatch(affinity, cluster) is None


def mismatch(affinity: Affinity, cluster: Profile) -> str | None:
    """Why the cluster does not match, or None if it does."""
    if cluster.name in affinity.exclude:
        return "listed in exclude"
    if affinity.cluster_names and cluster.name not in affinity.cluster_names:
        return "not listed in clusterNames"
    try:
        if affinity.label_selector is not None and not affinity.label_selector.matches(cluster.labels):
            return "labels do not satisfy labelSelector"
    except ValueError as error:  # the CRD lets it through; as in Karmada, it selects nothing
        return f"labelSelector is invalid: {error}"
    for wanted in affinity.field_selector.match_expressions if affinity.field_selector else ():
        found = any(value in wanted.values for value in cluster.fields.get(wanted.key, ()))
        if wanted.operator != ("In" if found else "NotIn"):
            return f"fieldSelector wants {wanted.key} {wanted.operator} ({', '.join(wanted.values)})"
    return None
