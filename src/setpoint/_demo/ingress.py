"""OpenShift's ingress operator undoes an edit of its ClusterOperator at once, with no resync timer."""

from setpoint import Client, Condition, ObjectMeta, Resource, replace
from setpoint._demo.stage import Stage
from setpoint.kinds.apps_v1 import Deployment, DeploymentCondition, DeploymentStatus
from setpoint.kinds.core_v1 import Namespace
from setpoint.operators.ingress import api
from setpoint.operators.ingress.api import (
    ClusterOperator,
    ClusterOperatorStatus,
    Infrastructure,
    IngressConfig,
    IngressConfigSpec,
    IngressController,
)
from setpoint.operators.ingress.controller import operator
from setpoint.testing import Running, install_crds, running

KINDS = (IngressController, IngressConfig, Infrastructure, ClusterOperator)
_NAMESPACE = "openshift-ingress-operator"
_OTHERS = ("dns", "network", "storage")


def cluster_config(domain: str) -> list[Resource]:
    """The two objects that OpenShift's installer makes."""
    meta = ObjectMeta(name=api.CONFIG)
    return [
        Infrastructure(metadata=meta),
        IngressConfig(metadata=meta, spec=IngressConfigSpec(domain=domain)),
    ]


def rolled_out(deployment: Deployment) -> DeploymentStatus:
    """What Kubernetes' own Deployment controller would report in the end."""
    count = deployment.spec.replicas if deployment.spec else None
    return DeploymentStatus(
        observed_generation=deployment.metadata.generation,
        replicas=count,
        updated_replicas=count,
        ready_replicas=count,
        available_replicas=count,
        conditions=(
            DeploymentCondition(type="Available", status="True"),
            DeploymentCondition(type="Progressing", status="True", reason="NewReplicaSetAvailable"),
        ),
    )


async def play(stage: Stage) -> None:
    client = stage.client
    await install_crds(client, *KINDS)
    await client.apply(Namespace(metadata=ObjectMeta(name=_NAMESPACE)))
    for obj in cluster_config("apps.example.test"):
        await client.create(obj)
    stage.say("The operator starts on a cluster that has no IngressController.")
    async with running(operator(image="example.test/router:1", release_version="4.20.0"), client) as run:
        await _bring_up(stage)
        await _meddle(stage, run)
        await _ignore_others(stage, run)


async def _is_available(client: Client) -> bool:
    status = (await client.get(ClusterOperator, api.CLUSTER_OPERATOR)).status
    return status is not None and api.is_true(status.conditions, "Available") and bool(status.versions)


async def _bring_up(stage: Stage) -> None:
    client = stage.client

    async def router() -> Deployment:
        return await client.get(Deployment, "router-default", namespace=api.ROUTER_NAMESPACE)

    await stage.check("it makes the default one, admits it, and gives it a Deployment", router)
    stage.say("No Pods run here, so this story reports the Deployment as rolled out.")
    deployment = await router()
    await client.set_status(deployment, rolled_out(deployment))
    await stage.check(
        "clusteroperators/ingress is Available, with its versions", lambda: _is_available(client)
    )


async def _meddle(stage: Stage, run: Running) -> None:
    client = stage.client
    await run.settled()
    passes = run.passes()
    stage.say("Someone sets it to Available=False. Upstream once took up to ten hours to notice.")
    ours = await client.get(ClusterOperator, api.CLUSTER_OPERATOR)
    lie = Condition(type="Available", status="False", last_transition_time=ours.metadata.creation_timestamp)
    await client.set_status(ours, replace(ours.status or ClusterOperatorStatus(), conditions=(lie,)))
    await run.settled()  # which does not wait for timers
    await stage.check("it is Available again", lambda: _is_available(client), timeout=0)
    await stage.check("that took one pass", lambda: run.passes() == passes + 1)
    stage.say("Someone deletes it.")
    await client.delete(ours)
    await run.settled()
    await stage.check("it is back", lambda: _is_available(client), timeout=0)
    await stage.check("that took one pass", lambda: run.passes() == passes + 2)


async def _ignore_others(stage: Stage, run: Running) -> None:
    client = stage.client
    passes = run.passes()
    stage.say(f"The ClusterOperators {', '.join(_OTHERS)} come, change and go.")
    for name in _OTHERS:
        other = await client.create(ClusterOperator(metadata=ObjectMeta(name=name)))
        await client.delete(await client.patch(other, {"metadata": {"labels": {"changed": "yes"}}}))
    await run.settled()
    await stage.check("no pass ran", lambda: run.passes() == passes)
