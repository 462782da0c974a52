"""Small objects for the tests, in wire form, and ways to look at the results."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime, timedelta

from setpoint import from_dict
from setpoint._demo.ocm_hub import DEPLOYMENT_CONFIG
from setpoint.operators.ocm.api import (
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
)
from setpoint.operators.ocm.common import find

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ADC = DEPLOYMENT_CONFIG
MAPS = {"resource": "configmaps"}
ADC_KEY = "addondeploymentconfigs.addon.open-cluster-management.io"


def config(name, kind=ADC):
    return {**kind, "namespace": "hub", "name": name}


def reference(name, spec_hash="", kind=ADC, *, applied=None, **more):
    """`applied` is the hash that was last applied."""
    named = {"namespace": "hub", "name": name}
    last = {} if applied is None else {"lastAppliedConfig": {**named, "specHash": applied}}
    return {**kind, "desiredConfig": {**named, "specHash": spec_hash}, **last, **more}


def condition(type_, status="True", reason="Reported", *, ago=0, **more):
    since = (NOW - timedelta(seconds=ago)).isoformat()
    return {
        "type": type_,
        "status": status,
        "reason": reason,
        "message": "",
        "lastTransitionTime": since,
        **more,
    }


def management(defaults=(), placements=None, *, status=None, annotations=None):
    strategy = {"type": "Manual"} if placements is None else {"type": "Placements", "placements": placements}
    spec = {"defaultConfigs": defaults, "installStrategy": strategy}
    meta = {"name": "demo", "annotations": annotations}
    return from_dict(ClusterManagementAddOn, {"metadata": meta, "spec": spec, "status": status})


def addon(cluster="c1", *, own=(), references=(), conditions=(), annotations=None, **status):
    meta = {"name": "demo", "namespace": cluster, "uid": "u1", "annotations": annotations}
    status = {"configReferences": references, "conditions": conditions, **status}
    return from_dict(ManagedClusterAddOn, {"metadata": meta, "spec": {"configs": own}, "status": status})


def managed_cluster(*, annotations=None, conditions=()):
    meta = {"name": "c1", "annotations": annotations}
    return from_dict(ManagedCluster, {"metadata": meta, "status": {"conditions": conditions}})


def work(name="addon-demo-deploy-0", *, annotations=None, **status):
    meta = {"name": name, "namespace": "c1", "generation": 2, "annotations": annotations}
    return from_dict(ManifestWork, {"metadata": meta, "status": status})


def named(references):
    return [(each.desired_config.name, each.desired_config.spec_hash) for each in references]


def words(status, type_):
    found = find(status.conditions, type_)
    return found and (found.status, found.reason, found.message)


@asynccontextmanager
async def history(client, kind):
    """Every version that is stored from now on."""
    versions = []

    async def follow():
        async with aclosing(client.watch(kind)) as events:
            async for _, each in events:
                versions.append(each)

    task = asyncio.create_task(follow())
    try:
        yield versions
    finally:
        task.cancel()
        await asyncio.wait([task])
