"""A router's Deployment.

Each function lays our fields over the stored object, so that what the server defaults and what others add
stays, and an object that is already right comes out equal. Like the server, we keep false and "" as absent.
"""

from collections.abc import Mapping

from setpoint import LabelSelector, ObjectMeta, replace
from setpoint.kinds.apps_v1 import Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment
from setpoint.kinds.core_v1 import (
    Container,
    ContainerPort,
    EnvVar,
    HTTPGetAction,
    PodSpec,
    PodTemplateSpec,
    Probe,
    Toleration,
)
from setpoint.operators.ingress import api
from setpoint.operators.ingress.admission import Router
from setpoint.operators.ingress.api import HostNetworkParameters, Misconfigured, NodePlacement
from setpoint.operators.ingress.platform import Platform


def deployment_name(ic_name: str) -> str:
    return f"router-{ic_name}"


def selects_our_pods(stored: Deployment, router: Router) -> bool:
    """A selector cannot be changed, so a Deployment with another must be replaced."""
    return stored.spec is not None and stored.spec.selector.match_labels.get(api.POD_LABEL) == router.name


def _with_labels(meta: ObjectMeta, labels: Mapping[str, str]) -> ObjectMeta:
    return replace(meta, labels={**meta.labels, **labels})


def router_deployment(
    stored: Deployment | None, router: Router, platform: Platform, image: str
) -> Deployment:
    pod_label = {api.POD_LABEL: router.name}
    stored = stored or Deployment(
        metadata=ObjectMeta(name=deployment_name(router.name), namespace=api.ROUTER_NAMESPACE)
    )
    spec = stored.spec or DeploymentSpec(
        selector=LabelSelector(match_labels=pod_label), template=PodTemplateSpec()
    )
    replicas = platform.default_replicas if router.spec.replicas is None else router.spec.replicas
    template = replace(
        spec.template,
        metadata=_with_labels(spec.template.metadata or ObjectMeta(), pod_label),
        spec=_pod(spec.template.spec or PodSpec(containers=()), router, platform, image),
    )
    strategy = DeploymentStrategy(type="RollingUpdate", rolling_update=_pace(router, platform, replicas))
    return replace(
        stored,
        metadata=replace(_with_labels(stored.metadata, {api.OWNER_LABEL: router.name}), owner_references=()),
        spec=replace(spec, replicas=replicas, min_ready_seconds=30, strategy=strategy, template=template),
    )


def _pace(router: Router, platform: Platform, replicas: int) -> RollingUpdateDeployment:
    if router.strategy.type == api.HOST_NETWORK:  # a second pod could not have the node's ports
        return RollingUpdateDeployment(max_unavailable="25%", max_surge=0)
    gentle = platform.single_replica or replicas >= 4
    return RollingUpdateDeployment(max_unavailable="25%" if gentle else "50%", max_surge="25%")


def _pod(stored: PodSpec, router: Router, platform: Platform, image: str) -> PodSpec:
    placement = router.spec.node_placement or NodePlacement()
    role = "master" if platform.on_control_plane else "worker"
    default_nodes = {"kubernetes.io/os": "linux", f"node-role.kubernetes.io/{role}": ""}
    on_host = router.strategy.type == api.HOST_NETWORK
    container = next((each for each in stored.containers if each.name == "router"), Container(name="router"))
    return replace(
        stored,
        service_account_name="router",
        priority_class_name="system-cluster-critical",
        termination_grace_period_seconds=3600,
        tolerations=tuple(map(_as_stored, placement.tolerations)),
        node_selector=placement.node_selector.match_labels if placement.node_selector else default_nodes,
        host_network=on_host or None,
        dns_policy="ClusterFirstWithHostNet" if on_host else "ClusterFirst",
        containers=(_container(container, router, image, on_host),),
    )


def _as_stored(given: Toleration) -> Toleration:
    return replace(
        given, **{name: getattr(given, name) or None for name in ("key", "operator", "value", "effect")}
    )


def _container(stored: Container, router: Router, image: str, on_host: bool) -> Container:
    ports = _host_ports(router) if on_host else api.PORTS
    host = "localhost" if on_host else None
    return replace(
        stored,
        image=image,
        ports=tuple(
            ContainerPort(name=name, container_port=port, host_port=port if on_host else None, protocol="TCP")
            for name, port in ports.items()
        ),
        env=tuple(
            EnvVar(name=name, value=value or None) for name, value in _env(router, ports, on_host).items()
        ),
        liveness_probe=_probe(stored.liveness_probe, host, ports["metrics"], "/healthz"),
        readiness_probe=_probe(stored.readiness_probe, host, ports["metrics"], "/healthz/ready"),
    )


def _host_ports(router: Router) -> dict[str, int]:
    given = router.strategy.host_network or HostNetworkParameters()
    chosen = {"http": given.http_port, "https": given.https_port, "metrics": given.stats_port}
    ports = {name: port or api.PORTS[name] for name, port in chosen.items()}
    if len(set(ports.values())) < len(ports):
        raise Misconfigured(
            "spec.endpointPublishingStrategy.hostNetwork has httpPort {http}, httpsPort {https} and "
            "statsPort {metrics}; give each its own".format_map(ports)
        )
    return ports


def _probe(stored: Probe | None, host: str | None, port: int, path: str) -> Probe:
    stored = stored or Probe()
    action = replace(
        stored.http_get or HTTPGetAction(port=port), host=host, port=port, path=path, scheme="HTTP"
    )
    return replace(stored, http_get=action, exec=None, grpc=None, tcp_socket=None)


def _env(router: Router, ports: Mapping[str, int], on_host: bool) -> dict[str, str]:
    spec, strategy = router.spec, router.strategy
    env = {
        "ROUTER_SERVICE_NAME": router.name,
        "ROUTER_SERVICE_NAMESPACE": api.ROUTER_NAMESPACE,
        "ROUTER_DOMAIN": router.domain,
        "ROUTER_CANONICAL_HOSTNAME": f"router-{router.name}.{router.domain}",
        "STATS_PORT": str(ports["metrics"]),
        "ROUTER_THREADS": str((spec.tuning_options.thread_count if spec.tuning_options else None) or 4),
    }
    if on_host:
        env.update(ROUTER_SERVICE_HTTP_PORT=str(ports["http"]), ROUTER_SERVICE_HTTPS_PORT=str(ports["https"]))
    parameters = {
        api.HOST_NETWORK: strategy.host_network,
        api.NODE_PORT: strategy.node_port,
        api.PRIVATE: strategy.private,
    }.get(strategy.type)
    if parameters is not None and parameters.protocol == "PROXY":
        env["ROUTER_USE_PROXY_PROTOCOL"] = "true"
    if spec.route_selector is not None:
        env["ROUTE_LABELS"] = _selector_text(spec.route_selector, "routeSelector")
    if spec.namespace_selector is not None:
        env["NAMESPACE_LABELS"] = _selector_text(spec.namespace_selector, "namespaceSelector")
    return env


def _selector_text(selector: LabelSelector, field: str) -> str:
    """As Go writes it. `str(selector)` means the same, but shortens `a in (x)` to `a=x`."""
    try:
        str(selector)
    except ValueError as error:
        raise Misconfigured(f"spec.{field} is invalid: {error}") from None
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [(key, f"{key}={value}") for key, value in selector.match_labels.items()]
    terms += [
        (term.key, forms[term.operator].format(term.key, ",".join(sorted(term.values))))
        for term in selector.match_expressions
    ]
    return ",".join(text for _, text in sorted(terms, key=lambda term: term[0]))
