"""The containers and volumes of a router's Pod."""

from collections.abc import Mapping
from typing import NamedTuple

from setpoint import Quantity, replace
from setpoint.kinds import core_v1 as core
from setpoint.kinds.core_v1 import Container, PodSpec, Probe, Service, Volume, VolumeMount
from setpoint.operators.ingress import api, environment, names
from setpoint.operators.ingress.api import HostNetworkParameters, Misconfigured
from setpoint.operators.ingress.environment import ADMIN_SOCKET, HAPROXY
from setpoint.operators.ingress.router import Router, effective_secret

MANAGEMENT_ANNOTATION = {"target.workload.openshift.io/management": '{"effect": "PreferredDuringScheduling"}'}
_TOKEN_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"


class _Mounted(NamedTuple):
    volume: Volume
    path: str
    containers: tuple[str, ...]
    read_only: bool | None = None


def router_pod(router: Router, balancer: Service | None) -> PodSpec:
    """All but its placement."""
    on_host, mounted = router.strategy.type == api.HOST_NETWORK, _volumes(router)

    def with_mounts(container: Container) -> Container:
        mounts = [
            VolumeMount(name=each.volume.name, mount_path=each.path, read_only=each.read_only)
            for each in mounted
            if container.name in each.containers
        ]
        return replace(container, volume_mounts=mounts)

    containers = [_router(router, balancer), *([_logs(router)] if router.spec.logs_to_container else [])]
    return PodSpec(
        service_account_name=names.ROUTER_ACCOUNT,
        automount_service_account_token=False,  # so that HAProxy, which faces the network, has no token
        share_process_namespace=True,
        priority_class_name="system-cluster-critical",
        termination_grace_period_seconds=3600,
        host_network=on_host or None,
        dns_policy="ClusterFirstWithHostNet" if on_host else "ClusterFirst",
        init_containers=(_copier(router), with_mounts(_haproxy(router))),
        containers=tuple(map(with_mounts, containers)),
        volumes=tuple(each.volume for each in mounted),
    )


def requests(cpu: str, memory: str) -> core.ResourceRequirements:
    return core.ResourceRequirements(requests={"cpu": Quantity(cpu), "memory": Quantity(memory)})


def _copier(router: Router) -> Container:
    return Container(
        name="init-router",
        image=router.settings.image,
        image_pull_policy="IfNotPresent",
        termination_message_policy="FallbackToLogsOnError",
        command=("/bin/bash", "-c", f"cp -R -p {HAPROXY}/* /mnt/config/"),
        volume_mounts=(VolumeMount(name="haproxy-config", mount_path="/mnt/config"),),
    )


def _haproxy(router: Router) -> Container:
    def asking(socket: str) -> Probe:
        return Probe(exec=core.ExecAction(command=("/bin/sh", "-c", f"echo show version | socat - {socket}")))

    container = Container(
        name="haproxy",
        image=router.haproxy_image(),
        image_pull_policy="IfNotPresent",
        termination_message_policy="FallbackToLogsOnError",
        restart_policy="Always",
        command=(f"{HAPROXY}/start-haproxy",),
        args=("-W", "-db", "-S", f"{ADMIN_SOCKET},mode,600", "-f", f"{HAPROXY}/conf/haproxy.config"),
        security_context=core.SecurityContext(
            allow_privilege_escalation=True, read_only_root_filesystem=True
        ),
        resources=requests("100m", "256Mi"),
    )
    serving = asking(f"{HAPROXY}/run/haproxy.sock")
    return _probed(container, alive=serving, ready=serving, started=asking(ADMIN_SOCKET))


def _router(router: Router, balancer: Service | None) -> Container:
    on_host = router.strategy.type == api.HOST_NETWORK
    ports = _host_ports(router) if on_host else names.PORTS

    def getting(path: str) -> Probe:
        host = "localhost" if on_host else None
        return Probe(http_get=core.HTTPGetAction(host=host, port=ports["metrics"], path=path))

    env = environment.router_env(router, ports, balancer)
    container = Container(
        name="router",
        image=router.settings.image,
        image_pull_policy="IfNotPresent",
        termination_message_policy="FallbackToLogsOnError",
        ports=tuple(
            core.ContainerPort(name=name, container_port=port, host_port=port if on_host else None)
            for name, port in ports.items()
        ),
        env=tuple(core.EnvVar(name=name, value=value or None) for name, value in env.items()),
        security_context=core.SecurityContext(read_only_root_filesystem=True),
        resources=requests("25m", "64Mi"),
    )
    ready = getting("/healthz/ready")
    return _probed(container, alive=getting("/healthz"), ready=ready, started=ready)


def _probed(container: Container, *, alive: Probe, ready: Probe, started: Probe) -> Container:
    return replace(
        container,
        liveness_probe=replace(alive, termination_grace_period_seconds=10),
        readiness_probe=ready,
        startup_probe=replace(started, failure_threshold=120, period_seconds=1),
    )


def _host_ports(router: Router) -> Mapping[str, int]:
    given = router.strategy.host_network or HostNetworkParameters()
    chosen = {"http": given.http_port, "https": given.https_port, "metrics": given.stats_port}
    ports = {name: port or names.PORTS[name] for name, port in chosen.items()}
    if len(set(ports.values())) < len(ports):
        raise Misconfigured(
            "spec.endpointPublishingStrategy.hostNetwork has httpPort {http}, httpsPort {https} and "
            "statsPort {metrics}; give each its own".format_map(ports)
        )
    return ports


def _logs(router: Router) -> Container:
    return Container(
        name="logs",
        image=router.settings.image,
        image_pull_policy="IfNotPresent",
        command=("/sbin/rsyslogd", "-n", "-i", "/tmp/rsyslog.pid", "-f", "/etc/rsyslog/rsyslog.conf"),
        resources=requests("100m", "256Mi"),
    )


def _volumes(router: Router) -> list[_Mounted]:
    name, spec = router.name, router.spec
    both, alone = ("router", "haproxy"), ("router",)
    certificate = _secret("default-certificate", effective_secret(name, spec))
    service_ca = _config_map("service-ca-bundle", names.SERVICE_CA, "service-ca.crt")
    mounted = [
        _Mounted(_empty("haproxy-config"), HAPROXY, both),
        _Mounted(certificate, environment.CERTIFICATE_DIR, both, True),
        _Mounted(service_ca, environment.SERVICE_CA_DIR, both, True),
        _Mounted(_token(), _TOKEN_DIR, alone, True),
        _Mounted(_secret("stats-auth", names.stats_secret(name)), environment.STATS_DIR, alone, True),
        _Mounted(_secret("metrics-certs", names.metrics_secret(name)), environment.METRICS_DIR, alone, True),
    ]
    if spec.error_pages_name:
        pages = _config_map("error-pages", names.error_pages(name))
        mounted.append(_Mounted(pages, environment.ERROR_PAGES_DIR, both))
    if spec.checks_clients:
        client_ca = _config_map("client-ca", names.client_ca(name), "ca-bundle.pem")
        mounted.append(_Mounted(client_ca, environment.CLIENT_CA_DIR, alone, True))
    if spec.logs_to_container:
        mounted.append(
            _Mounted(_config_map("rsyslog-config", names.rsyslog_config(name)), "/etc/rsyslog", ("logs",))
        )
        mounted.append(_Mounted(_empty("rsyslog-socket"), environment.RSYSLOG_DIR, ("logs", *both)))
    return mounted


def _empty(name: str) -> Volume:
    return Volume(name=name, empty_dir=core.EmptyDirVolumeSource())


def _secret(name: str, secret: str) -> Volume:
    return Volume(name=name, secret=core.SecretVolumeSource(secret_name=secret))


def _config_map(name: str, config_map: str, *keys: str) -> Volume:
    items = tuple(core.KeyToPath(key=key, path=key) for key in keys)
    return Volume(name=name, config_map=core.ConfigMapVolumeSource(name=config_map, items=items))


def _token() -> Volume:
    root_ca = core.ConfigMapProjection(
        name="kube-root-ca.crt", items=(core.KeyToPath(key="ca.crt", path="ca.crt"),)
    )
    namespace = core.DownwardAPIVolumeFile(
        path="namespace", field_ref=core.ObjectFieldSelector(field_path="metadata.namespace")
    )
    sources = (
        core.VolumeProjection(service_account_token=core.ServiceAccountTokenProjection(path="token")),
        core.VolumeProjection(config_map=root_ca),
        core.VolumeProjection(downward_api=core.DownwardAPIProjection(items=(namespace,))),
    )
    return Volume(
        name="kube-api-access", projected=core.ProjectedVolumeSource(default_mode=0o400, sources=sources)
    )
