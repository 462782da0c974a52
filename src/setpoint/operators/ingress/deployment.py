"""A router's Deployment, laid over the stored one so that its Pods restart only for a real change."""

import json
from hashlib import sha256

from setpoint import LabelSelector, ObjectMeta, replace, to_dict
from setpoint.kinds.apps_v1 import Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment
from setpoint.kinds.core_v1 import Container, PodSpec, PodTemplateSpec, Service
from setpoint.operators.ingress import api, names
from setpoint.operators.ingress.overlay import metadata_over, template_over
from setpoint.operators.ingress.placement import placed
from setpoint.operators.ingress.pod import MANAGEMENT_ANNOTATION, router_pod
from setpoint.operators.ingress.router import Router

_OUR_POD_FIELDS = (
    *("service_account_name", "automount_service_account_token", "share_process_namespace"),
    *("priority_class_name", "termination_grace_period_seconds", "host_network", "dns_policy"),
    *("init_containers", "containers", "volumes"),
    *("node_selector", "tolerations", "topology_spread_constraints", "affinity"),
)


def router_deployment(stored: Deployment | None, router: Router, balancer: Service | None) -> Deployment:
    """`balancer` is the router's LoadBalancer Service, as it is stored. Raises `Misconfigured`."""
    pod_label = {names.POD_LABEL: router.name}
    meta = ObjectMeta(
        name=names.router(router.name),
        namespace=names.ROUTER_NAMESPACE,
        labels={names.OWNER_LABEL: router.name},
    )
    # A selector cannot be changed, so a Deployment that selects other Pods is replaced.
    if stored and stored.spec and stored.spec.selector.match_labels.get(names.POD_LABEL) == router.name:
        spec = stored.spec
    else:
        stored = Deployment(metadata=meta)
        spec = DeploymentSpec(selector=LabelSelector(match_labels=pod_label), template=PodTemplateSpec())
    replicas = router.platform.default_replicas if router.spec.replicas is None else router.spec.replicas
    return replace(
        stored,
        metadata=replace(metadata_over(stored.metadata, meta), owner_references=()),
        spec=replace(
            spec,
            replicas=replicas,
            min_ready_seconds=30,
            strategy=DeploymentStrategy(type="RollingUpdate", rolling_update=_pace(router, replicas)),
            template=_template(spec.template, router, router_pod(router, balancer)),
        ),
    )


def _pace(router: Router, replicas: int) -> RollingUpdateDeployment:
    if router.strategy.type == api.HOST_NETWORK:  # a second pod could not have the node's ports
        return RollingUpdateDeployment(max_unavailable="25%", max_surge=0)
    gentle = router.platform.single_replica or replicas >= 4
    return RollingUpdateDeployment(max_unavailable="25%" if gentle else "50%", max_surge="25%")


def _template(stored: PodTemplateSpec, router: Router, pod: PodSpec) -> PodTemplateSpec:
    """The stored hash stays while all else does: the Go operator's cannot be computed here."""
    pod = _with_probe_timeouts(pod, stored.spec)
    scc = "hostnetwork" if router.strategy.type == api.HOST_NETWORK else "restricted"

    def wanted(template_hash: str) -> PodTemplateSpec:
        meta = ObjectMeta(
            labels={names.POD_LABEL: router.name, names.HASH_LABEL: template_hash},
            annotations={**MANAGEMENT_ANNOTATION, "openshift.io/required-scc": scc},
        )
        return PodTemplateSpec(metadata=meta, spec=placed(pod, router, template_hash))

    held = stored.metadata.labels.get(names.HASH_LABEL, "") if stored.metadata else ""
    if held.isalnum() and template_over(stored, wanted(held), _OUR_POD_FIELDS) == stored:
        return stored
    digest = sha256(json.dumps(to_dict(wanted("")), sort_keys=True).encode()).hexdigest()[:10]
    return template_over(stored, wanted(digest), _OUR_POD_FIELDS)


def _with_probe_timeouts(pod: PodSpec, stored: PodSpec | None) -> PodSpec:
    """Users may give the router's probes more time."""
    (ours, *others), theirs = pod.containers, _router_container(stored)
    for name in ("liveness_probe", "readiness_probe", "startup_probe"):
        probe = getattr(theirs, name)
        if probe and probe.timeout_seconds not in (None, 1):
            ours = replace(
                ours, **{name: replace(getattr(ours, name), timeout_seconds=probe.timeout_seconds)}
            )
    return replace(pod, containers=(ours, *others))


def _router_container(pod: PodSpec | None) -> Container:
    containers = pod.containers if pod else ()
    return next((each for each in containers if each.name == "router"), Container(name="router"))


def env_of(deployment: Deployment) -> dict[str, str]:
    container = _router_container(deployment.spec.template.spec if deployment.spec else None)
    return {each.name: each.value or "" for each in container.env}


def mounts_secret(deployment: Deployment, name: str) -> bool:
    pod = deployment.spec.template.spec if deployment.spec else None
    return any(each.secret and each.secret.secret_name == name for each in (pod.volumes if pod else ()))
