"""The canary's Pods, and the Service and Route that lead to them."""

from hashlib import sha256

from setpoint import LabelSelector, ObjectMeta, replace
from setpoint.kinds import apps_v1 as apps
from setpoint.kinds import core_v1 as core
from setpoint.kinds import networking_v1 as networking
from setpoint.kinds.apps_v1 import DaemonSet
from setpoint.kinds.core_v1 import Secret, Service, ServiceAccount
from setpoint.operators.ingress import go, tls
from setpoint.operators.ingress.api import IngressController, TLSProfile
from setpoint.operators.ingress.canary import PORTS
from setpoint.operators.ingress.names import CANARY_NAMESPACE, ROUTER_NAMESPACE
from setpoint.operators.ingress.operand_api import Route, RoutePort, RouteSpec
from setpoint.operators.ingress.overlay import metadata_over, template_over
from setpoint.operators.ingress.platform import Platform
from setpoint.operators.ingress.pod import MANAGEMENT_ANNOTATION, requests

NAME, ROUTE, SECRET = "ingress-canary", "canary", "canary-serving-cert"
ROTATE = "ingress.operator.openshift.io/rotate-canary-route"
CERTIFICATE_HASH = "ingress.operator.openshift.io/canary-serving-cert-hash"

_LABELS = {"ingress.openshift.io/canary": "canary_controller"}
_POD_LABELS = {"ingresscanary.operator.openshift.io/daemonset-ingresscanary": "canary_controller"}
_META = ObjectMeta(name=NAME, namespace=CANARY_NAMESPACE, labels=_LABELS)
_CERTIFICATE_DIR = "/etc/tls-cert"
_OUR_POD_FIELDS = (
    *("service_account_name", "priority_class_name", "security_context"),
    *("node_selector", "tolerations", "containers", "volumes"),
)


def rotates(default: IngressController) -> bool:
    return bool(go.boolean(default.metadata.annotations.get(ROTATE)))


def service_account() -> ServiceAccount:
    return ServiceAccount(metadata=_META)


def secret(source: Secret) -> Secret:
    meta = ObjectMeta(name=SECRET, namespace=CANARY_NAMESPACE)
    return Secret(metadata=meta, type=source.type or "Opaque", data=source.data)


def daemon_set(
    stored: DaemonSet | None, image: str, platform: Platform, certificate: Secret | None
) -> DaemonSet:
    annotations = {**MANAGEMENT_ANNOTATION, "openshift.io/required-scc": "restricted-v2"}
    if certificate is not None:  # the server reads its files once, so a new certificate takes new Pods
        data = certificate.data
        parts = [data.get("tls.crt", b""), data.get("tls.key", b""), *filter(None, [data.get("ca.crt")])]
        annotations[CERTIFICATE_HASH] = sha256(b"|".join(parts)).hexdigest()
    template = core.PodTemplateSpec(
        metadata=ObjectMeta(labels=_POD_LABELS, annotations=annotations), spec=_pod(image, _profile(platform))
    )
    selector = LabelSelector(match_labels=_POD_LABELS)
    if stored is None or stored.spec is None or stored.spec.selector != selector:
        stored, spec = DaemonSet(metadata=_META), apps.DaemonSetSpec(selector=selector, template=template)
    else:
        spec = replace(stored.spec, template=template_over(stored.spec.template, template, _OUR_POD_FIELDS))
    pace = (spec.update_strategy and spec.update_strategy.rolling_update) or apps.RollingUpdateDaemonSet()
    pace = replace(pace, max_unavailable="10%", max_surge=pace.max_surge and 0)
    strategy = apps.DaemonSetUpdateStrategy(type="RollingUpdate", rolling_update=pace)
    return replace(
        stored, metadata=metadata_over(stored.metadata, _META), spec=replace(spec, update_strategy=strategy)
    )


def _profile(platform: Platform) -> TLSProfile:
    adheres = platform.api_server.tls_adherence not in (None, "", "LegacyAdheringComponentsOnly")
    return tls.cluster_profile(platform) if adheres else tls.INTERMEDIATE


def _pod(image: str, profile: TLSProfile) -> core.PodSpec:
    env = {
        "TLS_CERT": f"{_CERTIFICATE_DIR}/tls.crt",
        "TLS_KEY": f"{_CERTIFICATE_DIR}/tls.key",
        "TLS_CIPHERS": ",".join(profile.ciphers),
        "TLS_GROUPS": ",".join(profile.groups),
        "TLS_MIN_VERSION": profile.min_tls_version,
    }
    container = core.Container(
        name="serve-healthcheck-canary",
        image=image,
        image_pull_policy="IfNotPresent",
        termination_message_policy="FallbackToLogsOnError",
        command=("ingress-operator", "serve-healthcheck"),
        ports=tuple(core.ContainerPort(container_port=port, protocol="TCP") for port in PORTS),
        env=tuple(core.EnvVar(name=name, value=value or None) for name, value in env.items()),
        resources=requests("10m", "20Mi"),
        security_context=core.SecurityContext(
            allow_privilege_escalation=False, capabilities=core.Capabilities(drop=("ALL",))
        ),
        volume_mounts=(core.VolumeMount(name="cert", mount_path=_CERTIFICATE_DIR),),
    )
    return core.PodSpec(
        service_account_name=NAME,
        priority_class_name="system-cluster-critical",
        security_context=core.PodSecurityContext(
            run_as_non_root=True, seccomp_profile=core.SeccompProfile(type="RuntimeDefault")
        ),
        node_selector={"kubernetes.io/os": "linux"},
        tolerations=(core.Toleration(key="node-role.kubernetes.io/infra", operator="Exists"),),
        containers=(container,),
        volumes=(
            core.Volume(name="cert", secret=core.SecretVolumeSource(secret_name=SECRET, default_mode=0o420)),
        ),
    )


def service(stored: Service | None) -> Service:
    stored = stored or Service(metadata=_META)
    ports = [
        core.ServicePort(name=f"{port}-tcp", port=port, target_port=port, protocol="TCP") for port in PORTS
    ]
    spec = replace(
        stored.spec or core.ServiceSpec(),
        type="ClusterIP",
        selector=_POD_LABELS,
        ports=ports,
        external_name=None,
        load_balancer_source_ranges=(),
    )
    return replace(stored, metadata=metadata_over(stored.metadata, _META), spec=spec)


def port_of(route: Route) -> int | str | None:
    return route.spec.port.target_port if route.spec.port else None


def route(port: int | str | None) -> Route:
    """To that port if it is one of the canary's, and else to the first."""
    meta = replace(_META, name=ROUTE, annotations={"haproxy.router.openshift.io/balance": "roundrobin"})
    spec = RouteSpec(
        subdomain=f"{ROUTE}-{CANARY_NAMESPACE}",
        to={"kind": "Service", "name": NAME, "weight": 100},
        port=RoutePort(target_port=port if port is not None and port in PORTS else PORTS[0]),
        tls={"termination": "passthrough", "insecureEdgeTerminationPolicy": "Redirect"},
        wildcard_policy="None",
    )
    return Route(metadata=meta, spec=spec)


def rotated(stored: Route) -> Route:
    other = next(port for port in PORTS if port != port_of(stored))
    return replace(stored, spec=replace(stored.spec, port=RoutePort(target_port=other)))


def network_policy() -> networking.NetworkPolicy:
    routers = (
        {"kubernetes.io/metadata.name": ROUTER_NAMESPACE},
        {"policy-group.network.openshift.io/host-network": ""},
    )
    rule = networking.NetworkPolicyIngressRule(
        from_=tuple(
            networking.NetworkPolicyPeer(namespace_selector=LabelSelector(match_labels=each))
            for each in routers
        ),
        ports=tuple(networking.NetworkPolicyPort(port=port, protocol="TCP") for port in PORTS),
    )
    spec = networking.NetworkPolicySpec(
        pod_selector=LabelSelector(match_labels=_POD_LABELS), policy_types=("Ingress",), ingress=(rule,)
    )
    return networking.NetworkPolicy(metadata=_META, spec=spec)
