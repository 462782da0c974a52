"""Two views of a Cluster. Each is worked out once per change of it, however many bindings read it."""

from collections.abc import Mapping

from setpoint import Model, Quantity
from setpoint.operators.karmada.api import Cluster, ResourceSummary, Taint

_PODS_PER_NODE = 110


class Profile(Model):
    """What the filter asks about a cluster. No heartbeat changes it."""

    name: str
    generation: int | None  # unused by the filter; it makes any change of the spec wake the bindings
    deleting: bool
    labels: Mapping[str, str]
    fields: Mapping[str, tuple[str, ...]]  # its providers, regions and zones; a key is absent if it has none
    taints: tuple[Taint, ...]  # only those that keep workloads out
    apis: frozenset[str]


class Nodes(Model):
    """Nodes of one grade, each taken to hold the least that the grade allows."""

    count: int
    amounts: Mapping[str, int]


class Member(Model):
    """A cluster with its capacity, in whole numbers."""

    profile: Profile
    left: Mapping[str, int]
    nodes: tuple[Nodes, ...]  # by ascending grade; empty unless it has resource models


def api_name(api_version: str, kind: str) -> str:
    return f"{api_version} {kind}"


def amount(resource: str, quantity: Quantity | None) -> int:
    """Thousandths of a CPU or units of anything else, rounded up."""
    numerator, denominator = (0, 1) if quantity is None else quantity.value.as_integer_ratio()
    return -(-numerator * (1000 if resource == "cpu" else 1) // denominator)


def profile_of(cluster: Cluster) -> Profile:
    meta, spec = cluster.metadata, cluster.spec
    fields = {"provider": (spec.provider,) if spec.provider else (), "zone": spec.zones}
    if spec.zone and not spec.zones:
        fields["zone"] = (spec.zone,)
    fields["region"] = (spec.region,) if spec.region else ()
    groups = cluster.status.api_enablements if cluster.status else ()
    return Profile(
        name=meta.name,
        generation=meta.generation,
        deleting=meta.deletion_timestamp is not None,
        labels=meta.labels,
        fields={key: values for key, values in fields.items() if values},
        taints=tuple(taint for taint in spec.taints if taint.effect in ("NoSchedule", "NoExecute")),
        apis=frozenset(
            [api_name(group.group_version, each.kind) for group in groups for each in group.resources]
        ),
    )


def member_of(cluster: Cluster) -> Member:
    summary = (cluster.status and cluster.status.resource_summary) or ResourceSummary()
    left = {name: amount(name, quantity) for name, quantity in summary.allocatable.items()}
    for name, quantity in (*summary.allocated.items(), *summary.allocating.items()):
        left[name] = left.get(name, 0) - amount(name, quantity)
    grades = {
        model.grade: {each.name: amount(each.name, each.min) for each in model.ranges}
        | {"pods": _PODS_PER_NODE}
        for model in cluster.spec.resource_models
    }
    nodes = tuple(
        Nodes(count=max(each.count, 0) if each.grade in grades else 0, amounts=grades.get(each.grade, {}))
        for each in sorted(summary.allocatable_modelings if grades else (), key=lambda each: each.grade)
    )
    return Member(profile=profile_of(cluster), left=left, nodes=nodes)
