"""Two controllers. Each cluster has a key of its own, so one that is down or slow holds up no other.

setpoint run examples.fleet.controller:operator
"""

from hashlib import sha256

from examples.fleet.api import ClusterStatus, Delivery, DeliverySpec, DeliveryStatus, FleetApp, FleetAppStatus
from setpoint import Context, LabelSelector, ObjectMeta, Operator, Pending, Scope, find_condition
from setpoint.kinds.apps_v1 import Deployment, DeploymentSpec
from setpoint.kinds.core_v1 import (
    ConfigMap,
    ConfigMapEnvSource,
    Container,
    EnvFromSource,
    PodSpec,
    PodTemplateSpec,
    Secret,
)

# Cluster API keeps each cluster's kubeconfig in the Secret CLUSTER-kubeconfig, under the key `value`.
CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
KUBECONFIGS = Scope(Secret, labels=CLUSTER_NAME)
APP = "fleet.example.test/app"

operator = Operator("fleet")


def cluster_of(secret: Secret) -> str | None:
    name = secret.metadata.labels[CLUSTER_NAME]
    return name if secret.metadata.name == f"{name}-kubeconfig" else None


def status_of(delivery: Delivery) -> ClusterStatus:
    ready = find_condition(delivery.status.conditions, "Ready")
    is_current = delivery.status.observed_generation == delivery.metadata.generation
    return ClusterStatus(
        name=delivery.spec.cluster,
        ready=is_current and ready is not None and ready.status == "True",
        available_replicas=delivery.status.available_replicas,
        message=(ready.message or None) if ready else None,
    )


@operator.controller(FleetApp, reads=[KUBECONFIGS], writes=[Delivery], condition="Ready")
async def spread(ctx: Context, app: FleetApp) -> None:
    name, namespace, statuses = app.metadata.name, app.metadata.namespace, []
    for cluster in filter(
        None, ctx.list(Secret, namespace=namespace, labels=app.spec.clusters, view=cluster_of)
    ):
        unique = sha256(f"{name}/{cluster}".encode()).hexdigest()[:6]
        meta = ObjectMeta(name=f"{name}-{cluster}-{unique}", namespace=namespace)
        spec = DeliverySpec(app=name, cluster=cluster, workload=app.spec.workload)
        statuses.append(status_of(await ctx.apply(Delivery(metadata=meta, spec=spec))))
    await ctx.prune()
    await ctx.set_status(app, FleetAppStatus(clusters=tuple(statuses)))
    if waiting := [each.name for each in statuses if not each.ready]:
        raise Pending(f"not ready in {', '.join(waiting)}", reason="ClustersNotReady")


def member_of(ctx: Context, delivery: Delivery) -> Context | None:
    """The kubeconfig is read like anything else, so a rotated one needs no code."""
    cluster, namespace = delivery.spec.cluster, delivery.metadata.namespace
    kubeconfig = ctx.get(
        Secret, f"{cluster}-kubeconfig", namespace=namespace, view=lambda s: s.data.get("value")
    )
    return ctx.cluster(kubeconfig, name=f"{namespace}/{cluster}") if kubeconfig else None


async def withdraw(ctx: Context, delivery: Delivery) -> None:
    """A cluster whose kubeconfig has been deleted is gone, or out of our hands."""
    if member := member_of(ctx, delivery):
        await member.prune()


@operator.controller(
    Delivery,
    reads=[KUBECONFIGS],
    writes=[Scope(ConfigMap, labels=APP, remote=True), Scope(Deployment, labels=APP, remote=True)],
    finalize=withdraw,
    condition="Ready",
)
async def deliver(ctx: Context, delivery: Delivery) -> None:
    if (member := member_of(ctx, delivery)) is None:
        raise Pending("the cluster has no kubeconfig", reason="NoKubeconfig")
    name, workload, labels = delivery.spec.app, delivery.spec.workload, {APP: delivery.spec.app}
    meta = ObjectMeta(name=name, namespace=workload.namespace, labels=labels)
    await member.apply(ConfigMap(metadata=meta, data=workload.config))
    settings = EnvFromSource(config_map_ref=ConfigMapEnvSource(name=name))
    pod = PodSpec(containers=(Container(name="app", image=workload.image, env_from=(settings,)),))
    spec = DeploymentSpec(
        replicas=workload.replicas,
        selector=LabelSelector(match_labels=labels),
        template=PodTemplateSpec(metadata=ObjectMeta(labels=labels), spec=pod),
    )
    deployment = await member.apply(Deployment(metadata=meta, spec=spec))
    await member.prune()
    available = (deployment.status and deployment.status.available_replicas) or 0
    await ctx.set_status(delivery, DeliveryStatus(available_replicas=available))
    if available < workload.replicas:
        raise Pending(f"{available} of {workload.replicas} replicas are available", reason="RollingOut")
