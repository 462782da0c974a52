"""Small objects for the tests, in wire form, and ways to look at the results."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime, timedelta

from setpoint import ObjectMeta, find_condition, from_dict
from setpoint._demo.ocm_hub import DEPLOYMENT_CONFIG
from setpoint.operators.ocm.api import (
    ADDON_GROUP,
    AddOnSpec,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
)
from setpoint.operators.ocm.common import controller_reference
from setpoint.operators.ocm.keeping import RBAC_GROUP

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


def manifest(kind="ConfigMap", name="a", *, namespace="ns", marks=None, labels=None, **fields):
    """`marks` and `labels` are keyed without the prefix of OCM's add-on keys."""
    version = {"Deployment": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1"}.get(kind, "v1")
    meta = {"name": name, **({"namespace": namespace} if namespace else {})}
    for field, given in (("annotations", marks), ("labels", labels)):
        if given:
            meta[field] = {f"{ADDON_GROUP}/{key}": value for key, value in given.items()}
    return {"apiVersion": version, "kind": kind, "metadata": meta, **fields}


def hook(name="clean", **marks):
    return manifest("Job", name, marks={"addon-pre-delete": "", **marks})


SHARED = {
    "type": "SingleNamespace",
    "singleNamespace": {
        "namespace": "hub",
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": "Role", "name": "reader"},
    },
}
OWN = {"type": "CurrentCluster", "currentCluster": {"clusterRoleName": "view"}}


def kube_client(*permissions):
    return {"type": "KubeClient", "kubeClient": {"hubPermissions": permissions}}


def custom_signer(name):
    return {"type": "CustomSigner", "customSigner": {"signerName": name, "signingCA": {"name": "authority"}}}


def named(references):
    return [(each.desired_config.name, each.desired_config.spec_hash) for each in references]


def words(status, type_):
    found = find_condition(status.conditions, type_)
    return found and (found.status, found.reason, found.message)


CONFIGURED = [condition("Configured")]


async def enable(hub, cluster="c1", *, own=(), annotations=None, **status):
    await hub.join([cluster])
    owners = (controller_reference(await hub.define()),)
    meta = ObjectMeta(
        name=hub.name, namespace=cluster, owner_references=owners, annotations=annotations or {}
    )
    made = await hub.client.create(
        ManagedClusterAddOn(metadata=meta, spec=from_dict(AddOnSpec, {"configs": own}))
    )
    await hub.client.set_status(made, addon(**status).status)


async def failure(hub, cluster="c1"):
    status, reason, message = words((await hub.addon(cluster)).status, "ManifestApplied")
    assert (status, reason) == ("False", "ManifestWorkApplyFailed")
    return message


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
