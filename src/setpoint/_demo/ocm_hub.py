"""An Open Cluster Management hub with no clusters behind it, for stories, benchmarks and tests."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from setpoint import Client, Context, Json, ObjectMeta, Operator, find_condition, from_dict, untyped
from setpoint.kinds.core_v1 import Namespace
from setpoint.operators.ocm import api
from setpoint.operators.ocm.api import (
    AddOnDeploymentConfig,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
    Placement,
    PlacementDecision,
)
from setpoint.operators.ocm.templates.api import AddOnTemplate

KINDS = (
    ClusterManagementAddOn,
    ManagedClusterAddOn,
    ManifestWork,
    AddOnDeploymentConfig,
    AddOnTemplate,
    PlacementDecision,
    Placement,
    ManagedCluster,
)
DEPLOYMENT_CONFIG = {"group": "addon.open-cluster-management.io", "resource": "addondeploymentconfigs"}
TEMPLATE = {"group": "addon.open-cluster-management.io", "resource": "addontemplates"}
NAMESPACE = "hub"

_WholeWork = untyped(ManifestWork.api_version, ManifestWork.kind)
_PER_DECISION = 100  # as the placement controller splits them


class Hub:
    """Does what an administrator and the placement controller would, for one add-on."""

    def __init__(self, client: Client, addon: str = "helloworld") -> None:
        self.client, self.name = client, addon

    async def join(self, clusters: Sequence[str]) -> None:
        async def join(name: str) -> None:
            await self.client.apply(Namespace(metadata=ObjectMeta(name=name)))
            await self.client.apply(ManagedCluster(metadata=ObjectMeta(name=name)))

        await self.client.apply(Namespace(metadata=ObjectMeta(name=NAMESPACE)))
        for start in range(0, len(clusters), 20):
            await asyncio.gather(*map(join, clusters[start : start + 20]))

    async def place(self, *groups: Sequence[str], placement: str = "fleet") -> None:
        """Has the placement select these decision groups, which are named group-0 and so on."""
        for index, group in enumerate(groups):
            labels = {api.PLACEMENT: placement, api.GROUP_INDEX: str(index), api.GROUP_NAME: f"group-{index}"}
            for start in range(0, len(group) or 1, _PER_DECISION):
                meta = ObjectMeta(name=f"{placement}-{index}-{start}", namespace=NAMESPACE, labels=labels)
                decision = await self.client.apply(PlacementDecision(metadata=meta))
                chosen = (
                    api.ClusterDecision(cluster_name=each) for each in group[start : start + _PER_DECISION]
                )
                await self.client.set_status(decision, api.DecisionStatus(decisions=tuple(chosen)))
        await self.client.apply(Placement(metadata=ObjectMeta(name=placement, namespace=NAMESPACE)))

    async def write_config(self, name: str, **spec: Json) -> None:
        meta = {"name": name, "namespace": NAMESPACE}
        await self.client.apply(from_dict(AddOnDeploymentConfig, {"metadata": meta, "spec": spec}))

    async def write_template(self, name: str, *manifests: Json, **spec: Json) -> None:
        spec = {"addonName": self.name, "agentSpec": {"workload": {"manifests": manifests}}, **spec}
        await self.client.apply(from_dict(AddOnTemplate, {"metadata": {"name": name}, "spec": spec}))

    async def roll_out(self, config: str | None, strategy: Mapping[str, Json] | None = None) -> None:
        """Installs the add-on on the placement `fleet`, with that deployment config."""
        configs = [{**DEPLOYMENT_CONFIG, "namespace": NAMESPACE, "name": config}] if config else []
        entry = {"namespace": NAMESPACE, "name": "fleet", "configs": configs, "rolloutStrategy": strategy}
        await self.define(installStrategy={"type": "Placements", "placements": [entry]})

    async def define(self, **spec: Json) -> ClusterManagementAddOn:
        body = {"metadata": {"name": self.name}, "spec": spec}
        return await self.client.apply(from_dict(ClusterManagementAddOn, body))

    async def management(self) -> ClusterManagementAddOn:
        return await self.client.get(ClusterManagementAddOn, self.name)

    async def progress(self) -> str:
        """The message of the first placement's condition."""
        return (await self.management()).status.install_progressions[0].conditions[0].message or ""

    async def has_rolled_out(self, config: str) -> bool:
        references = (await self.management()).status.install_progressions[0].config_references
        good = references[0].last_known_good_config
        return good is not None and good.name == config and good == references[0].desired_config

    async def addon(self, cluster: str) -> ManagedClusterAddOn:
        return await self.client.get(ManagedClusterAddOn, self.name, namespace=cluster)

    async def addons(self) -> dict[str, ManagedClusterAddOn]:
        everything = await self.client.list(ManagedClusterAddOn)
        return {each.metadata.namespace or "": each for each in everything if each.metadata.name == self.name}

    async def condition(self, cluster: str, type_: str) -> tuple[str, str | None] | None:
        """Its status and reason."""
        found = find_condition((await self.addon(cluster)).status.conditions, type_)
        return (found.status, found.reason) if found else None

    async def work(self, cluster: str) -> ManifestWork:
        return await self.client.get(ManifestWork, f"addon-{self.name}-deploy-0", namespace=cluster)

    async def deployed(self) -> dict[str, str]:
        """For each cluster with a work, the namespace that the agent goes to."""
        works = await self.client.list(ManifestWork, labels={api.ADDON_NAME: self.name})
        return {each.metadata.namespace or "": agent_namespace(each) for each in works}

    async def works(self, cluster: str) -> dict[str, ManifestWork]:
        """By the end of their names, such as `deploy-0`."""
        works = await self.client.list(ManifestWork, namespace=cluster, labels={api.ADDON_NAME: self.name})
        return {each.metadata.name.removeprefix(f"addon-{self.name}-"): each for each in works}

    async def report(self, cluster: str, *, ready: int = 1, work: str = "deploy-0") -> None:
        """Reports on one of the cluster's works, as its work agent would. A hook that is ready has ended."""
        whole = await self.client.get(_WholeWork, f"addon-{self.name}-{work}", namespace=cluster)
        await self.client.set_status(whole, _report(whole.body, ready, datetime.now(UTC)))


def progressive(window: int | str, **settings: Json) -> dict[str, Json]:
    return {"type": "Progressive", "progressive": {"maxConcurrency": window, **settings}}


def agent_namespace(work: ManifestWork) -> str:
    return str(work.spec.workload.manifests[0]["metadata"]["namespace"])


def work_agents(answers: Callable[[str], bool] = lambda cluster: True) -> Operator:
    """Stands in for the managed clusters: each that `answers` runs its works at once."""
    operator = Operator("work-agents")

    @operator.controller(_WholeWork, wake_on=lambda work: work.metadata.generation)
    async def report(ctx: Context, work: Json) -> None:
        seen = [each.get("observedGeneration") for each in work.body.get("status", {}).get("conditions", ())]
        if work.metadata.generation not in seen and answers(work.metadata.namespace):
            await ctx.set_status(work, _report(work.body, 1, ctx.now()))

    return operator


def _report(work: Json, ready: int, now: datetime) -> Json:
    condition = {
        "status": "True",
        "reason": "Reported",
        "message": "",
        "observedGeneration": work["metadata"]["generation"],
        "lastTransitionTime": now.strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    manifests = [
        {
            "resourceMeta": {"ordinal": ordinal, **each["resourceIdentifier"]},
            "conditions": [],
            "statusFeedback": {"values": _feedback(each["resourceIdentifier"]["resource"], ready)},
        }
        for ordinal, each in enumerate(work["spec"].get("manifestConfigs", ()))
    ]
    conditions = [{"type": type_, **condition} for type_ in ("Applied", "Available")]
    return {"conditions": conditions, "resourceStatus": {"manifests": manifests}}


def _feedback(resource: str, ready: int) -> list[Json]:
    reported: dict[str, dict[str, int | str]] = {
        "deployments": {"Replicas": 1, "ReadyReplicas": ready},
        "daemonsets": {"DesiredNumberScheduled": 1, "NumberReady": ready},
        "jobs": {"JobComplete": str(bool(ready))},
        "pods": {"PodPhase": "Succeeded" if ready else "Running"},
    }
    typed = {int: "Integer", str: "String"}
    return [
        {"name": name, "fieldValue": {"type": typed[type(value)], typed[type(value)].lower(): value}}
        for name, value in reported.get(resource, {}).items()
    ]
