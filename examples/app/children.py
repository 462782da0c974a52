"""The objects that an App stands for. Nothing here reads or writes."""

from collections.abc import Mapping

from setpoint import (
    AnyKind,
    DecodeError,
    Json,
    LabelSelector,
    ObjectMeta,
    Pending,
    Quantity,
    Resource,
    from_dict,
    untyped,
)
from setpoint.kinds import apps_v1, autoscaling_v2, batch_v1, core_v1, networking_v1

from .api import App, Autoscaling, Exposure, Monitoring, Release

ServiceMonitor = untyped("monitoring.coreos.com/v1", "ServiceMonitor")

OURS = {"app.kubernetes.io/managed-by": "app-operator"}
MIGRATING = {**OURS, "app.kubernetes.io/component": "migration"}
# Whoever may write an App gains the operator's rights on these, so none of them can run code or grant rights.
EXTRAS = {
    ("v1", "ConfigMap"): "configmaps",
    ("policy/v1", "PodDisruptionBudget"): "poddisruptionbudgets",
    ("monitoring.coreos.com/v1", "PrometheusRule"): "prometheusrules",
}


def server_labels(app: App) -> dict[str, str]:
    return {**OURS, "app.kubernetes.io/instance": app.metadata.name, "app.kubernetes.io/component": "server"}


def _meta(app: App) -> ObjectMeta:
    return ObjectMeta(name=app.metadata.name, namespace=app.metadata.namespace, labels=server_labels(app))


def _container(release: Release, command: tuple[str, ...] = ()) -> core_v1.Container:
    return core_v1.Container(
        name="main",
        image=release.image,
        command=command,
        env=tuple(core_v1.EnvVar(name=name, value=value) for name, value in sorted(release.env.items())),
        ports=(core_v1.ContainerPort(name="http", container_port=release.port),),
        resources=core_v1.ResourceRequirements(requests={"cpu": Quantity("100m")}),
    )


def migration(app: App, release: Release) -> batch_v1.Job:
    pod = core_v1.PodSpec(restart_policy="Never", containers=(_container(release, app.spec.migrate),))
    template = core_v1.PodTemplateSpec(metadata=ObjectMeta(labels=MIGRATING), spec=pod)
    return batch_v1.Job(
        metadata=ObjectMeta(
            name=f"{app.metadata.name}-migrate", namespace=app.metadata.namespace, labels=MIGRATING
        ),
        spec=batch_v1.JobSpec(backoff_limit=0, active_deadline_seconds=3600, template=template),
    )


def deployment(app: App, release: Release) -> apps_v1.Deployment:
    labels, pod = server_labels(app), core_v1.PodSpec(containers=(_container(release),))
    spec = apps_v1.DeploymentSpec(
        replicas=app.spec.autoscale.min_replicas if app.spec.autoscale else app.spec.replicas,
        selector=LabelSelector(match_labels=labels),
        template=core_v1.PodTemplateSpec(metadata=ObjectMeta(labels=labels), spec=pod),
    )
    return apps_v1.Deployment(metadata=_meta(app), spec=spec)


def service(app: App) -> core_v1.Service:
    port = core_v1.ServicePort(name="http", port=80, target_port="http")
    return core_v1.Service(
        metadata=_meta(app), spec=core_v1.ServiceSpec(selector=server_labels(app), ports=(port,))
    )


def ingress(app: App, wanted: Exposure) -> networking_v1.Ingress:
    port = networking_v1.ServiceBackendPort(name="http")
    backend = networking_v1.IngressBackend(
        service=networking_v1.IngressServiceBackend(name=app.metadata.name, port=port)
    )
    path = networking_v1.HTTPIngressPath(path="/", path_type="Prefix", backend=backend)
    rule = networking_v1.IngressRule(host=wanted.host, http=networking_v1.HTTPIngressRuleValue(paths=(path,)))
    spec = networking_v1.IngressSpec(ingress_class_name=wanted.class_name, rules=(rule,))
    return networking_v1.Ingress(metadata=_meta(app), spec=spec)


def autoscaler(app: App, wanted: Autoscaling) -> autoscaling_v2.HorizontalPodAutoscaler:
    target = autoscaling_v2.MetricTarget(type="Utilization", average_utilization=wanted.cpu_percent)
    cpu = autoscaling_v2.ResourceMetricSource(name="cpu", target=target)
    spec = autoscaling_v2.HorizontalPodAutoscalerSpec(
        scale_target_ref=autoscaling_v2.CrossVersionObjectReference(
            api_version="apps/v1", kind="Deployment", name=app.metadata.name
        ),
        min_replicas=wanted.min_replicas,
        max_replicas=wanted.max_replicas,
        metrics=(autoscaling_v2.MetricSpec(type="Resource", resource=cpu),),
    )
    return autoscaling_v2.HorizontalPodAutoscaler(metadata=_meta(app), spec=spec)


def monitor(app: App, wanted: Monitoring) -> Resource:
    spec = {
        "selector": {"matchLabels": server_labels(app)},
        "endpoints": [{"port": "http", "path": wanted.path}],
    }
    return ServiceMonitor(metadata=_meta(app), body={"spec": spec})


def extra(app: App, manifest: Mapping[str, Json]) -> Resource:
    """It lies in the App's namespace, and keeps no metadata but its name, labels and annotations."""
    try:
        given = from_dict(AnyKind, manifest)
    except DecodeError as error:
        raise Pending(f"one of spec.extras: {error}", reason="BadExtra") from None
    if (given.api_version, given.kind) not in EXTRAS:
        allowed = ", ".join(f"{kind} of {version}" for version, kind in EXTRAS)
        raise Pending(
            f"spec.extras has a {given.kind} of {given.api_version}; allowed are {allowed}", reason="BadExtra"
        )
    meta = given.metadata
    if not meta.name or meta.namespace not in (None, app.metadata.namespace):
        raise Pending(
            f"a {given.kind} in spec.extras needs a name, and no other namespace", reason="BadExtra"
        )
    kept = {"name": meta.name, "labels": {**meta.labels, **OURS}, "annotations": meta.annotations}
    return from_dict(AnyKind, {**manifest, "metadata": {**kept, "namespace": app.metadata.namespace}})
