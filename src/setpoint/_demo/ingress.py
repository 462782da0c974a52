"""OpenShift's ingress operator undoes an edit of its ClusterOperator at once, with no resync timer."""

from setpoint import Client, Condition, ObjectMeta, Resource, replace
from setpoint._demo.stage import Stage
from setpoint.kinds.apps_v1 import Deployment, DeploymentCondition, DeploymentStatus
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret, ServiceAccount
from setpoint.operators.ingress import names
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.config_api import (
    ClusterOperator,
    ClusterOperatorStatus,
    Infrastructure,
    IngressConfig,
    IngressConfigSpec,
)
from setpoint.operators.ingress.controller import operator
from setpoint.operators.ingress.facts import is_true
from setpoint.testing import Running, install_crds, running

KINDS = (IngressController, IngressConfig, Infrastructure, ClusterOperator)
_OTHERS = ("dns", "network", "storage")


def cluster_config(domain: str) -> list[Resource]:
    """The two objects that OpenShift's installer makes."""
    meta = ObjectMeta(name=names.CONFIG)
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
    try:
        ingress = operator(image="example.test/router:1", release_version="4.20.0")
    except ValueError as error:  # the other stories need only the extra `cluster`
        stage.say(f"This story is skipped, because {error}")
        return
    await install_crds(client, *KINDS)
    for name in (names.OPERATOR_NAMESPACE, names.MANAGED_NAMESPACE):
        await client.apply(Namespace(metadata=ObjectMeta(name=name)))
    for obj in cluster_config("apps.example.test"):
        await client.create(obj)
    stage.say("The operator starts on a cluster that has no IngressController.")
    async with running(ingress, client) as run:
        await _bring_up(stage)
        await _meddle(stage, run)
        await _ignore_others(stage, run)


async def _is_available(client: Client) -> bool:
    status = (await client.get(ClusterOperator, names.CLUSTER_OPERATOR)).status
    return status is not None and is_true(status.conditions, "Available") and bool(status.versions)


async def _bring_up(stage: Stage) -> None:
    client = stage.client

    async def router() -> Deployment:
        return await client.get(Deployment, "router-default", namespace=names.ROUTER_NAMESPACE)

    await stage.check("it makes the default one, admits it, and gives it a Deployment", router)

    async def has_what_it_mounts() -> bool:
        needed: list[tuple[type[Resource], str]] = [
            (ServiceAccount, names.ROUTER_ACCOUNT),
            (ConfigMap, names.SERVICE_CA),
            (Secret, names.stats_secret(names.DEFAULT)),
            (Secret, names.generated_certificate(names.DEFAULT)),
        ]
        return all([await client.get(kind, name, namespace=names.ROUTER_NAMESPACE) for kind, name in needed])

    async def is_published() -> ConfigMap:
        return await client.get(ConfigMap, names.PUBLISHED_BUNDLE, namespace=names.MANAGED_NAMESPACE)

    await stage.check("the router has its account, its password and a certificate", has_what_it_mounts)
    await stage.check("that certificate is published for the console and the login", is_published)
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
    ours = await client.get(ClusterOperator, names.CLUSTER_OPERATOR)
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
