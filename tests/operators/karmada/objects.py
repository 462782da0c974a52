"""Short ways to write bindings and Clusters, by hand or at random."""

from datetime import UTC, datetime

from setpoint import from_dict
from setpoint.operators.karmada.api import Cluster, ResourceBinding
from setpoint.operators.karmada.claims import Claims
from setpoint.operators.karmada.decide import Fleet, decide
from setpoint.operators.karmada.features import features_of
from setpoint.operators.karmada.members import member_of
from setpoint.operators.karmada.peers import Peers
from setpoint.operators.karmada.request import request_of

OURS = {"propagationpolicy.karmada.io/permanent-id": "p"}
APIS = [{"groupVersion": "apps/v1", "resources": [{"kind": "Deployment"}]}]
LONG_AGO, LATER = "2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
EVEN = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
DYNAMIC = {**EVEN, "weightPreference": {"dynamicWeight": "AvailableReplicas"}}
AGGREGATED = {**EVEN, "replicaDivisionPreference": "Aggregated"}


def static(**weights):
    listed = [{"targetCluster": {"clusterNames": [name]}, "weight": each} for name, each in weights.items()]
    return {**EVEN, "weightPreference": {"staticWeightList": listed}}


def spread(**limits):
    return [{"spreadByField": by, "minGroups": low, "maxGroups": high} for by, (low, high) in limits.items()]


def term(name, *clusters, **more):
    return {"affinityName": name, "clusterNames": list(clusters), **more}


def cluster(name, pods=100, *, labels=None, deleting=False, apis=APIS, summary=None, **spec):
    metadata = {"name": name, "labels": labels, "deletionTimestamp": LONG_AGO if deleting else None}
    status = {
        "apiEnablements": apis,
        "resourceSummary": {"allocatable": {"pods": pods}} if summary is None else summary,
    }
    return from_dict(Cluster, {"metadata": metadata, "spec": spec, "status": status})


def binding(
    replicas=1,
    scheduling=None,
    *,
    previous=None,
    fresh=False,
    observed=None,
    spec=None,
    meta=None,
    kind=ResourceBinding,
    **placement,
):
    metadata = {
        "name": "web",
        "namespace": "default" if kind.namespaced else None,
        "labels": OURS,
        **(meta or {}),
    }
    whole = {
        "resource": {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "name": "web",
            "namespace": metadata["namespace"],
        },
        "replicas": replicas,
        "placement": {**placement, **({"replicaScheduling": scheduling} if scheduling else {})},
        "clusters": [{"name": name, "replicas": count} for name, count in (previous or {}).items()],
        "rescheduleTriggeredAt": LATER if fresh else None,
        **(spec or {}),
    }
    status = {"lastScheduledTime": LONG_AGO, "schedulerObservingAffinityName": observed}
    return from_dict(kind, {"metadata": metadata, "spec": whole, "status": status})


def features(plugins=None, empty=False, **gates):
    return features_of(gates, plugins and [plugins], empty_workloads=empty)


def outcome(wanted, *clusters, peers=None, claims=None, estimates=None, **switches):
    fleet = Fleet([member_of(each) for each in clusters], peers or Peers(), claims or Claims())
    return decide(request_of(wanted, features(**switches)), fleet, estimates or {}).outcome


def answer(wanted, *clusters, **more):
    """The result, or the reason that there is none."""
    found = outcome(wanted, *clusters, **more)
    return dict(found.clusters) if found.succeeded else found.reason


NAMES = tuple("abcdef")


def random_cluster(rng, name):
    return cluster(
        name,
        rng.choice([0, 2, 5, 5, 20, 100]),
        labels={"env": rng.choice(["prod", "prod", "dev"])},
        region=rng.choice(["east", "west", "north", None]),
        taints=[{"key": "busy", "effect": "NoSchedule"}] if rng.random() < 0.15 else [],
    )


def random_binding(rng, **more):
    def some():
        return rng.sample(NAMES, rng.randint(1, 4))

    scheduling = rng.choice(
        [None, EVEN, DYNAMIC, AGGREGATED, static(**{name: rng.randint(1, 4) for name in some()})]
    )
    overflow = {"overflowAffinities": [term("spill", *some())]} if scheduling in (DYNAMIC, AGGREGATED) else {}
    placement = rng.choice(
        [
            {},
            {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}},
            {"clusterAffinities": [term("first", *some()), term("second", *some())]},
            {"clusterAffinities": [term("first", *some(), **overflow)]},
            {"spreadConstraints": spread(cluster=(rng.randint(1, 2), rng.randint(2, 3)))},
            {"spreadConstraints": spread(region=(rng.randint(1, 2), 2), cluster=(2, 3))},
        ]
    )
    previous = {name: rng.randint(1, 6) for name in some()} if rng.random() < 0.5 else None
    return binding(rng.randint(0, 20), scheduling, previous=previous, **placement, **more)
