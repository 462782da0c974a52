"""The monitor, which exports the metrics of each node's sandboxes, and what admits and displays it."""

from collections.abc import Mapping

from setpoint import ObjectMeta
from setpoint.kinds.apps_v1 import DaemonSet
from setpoint.kinds.core_v1 import (
    ConfigMap,
    Container,
    PodSpec,
    SecurityContext,
    SELinuxOptions,
    Toleration,
    VolumeMount,
)
from setpoint.operators.kata import workloads
from setpoint.operators.kata.api import NAMESPACE, SecurityContextConstraints, Strategy

NAME, ACCOUNT, PORT = "openshift-sandboxed-containers-monitor", "monitor", 8090
CONSTRAINTS = "sandboxed-containers-operator-scc"
DASHBOARD, DASHBOARD_NAMESPACE = "grafana-dashboard-sandboxed-containers", "openshift-config-managed"
NAMESPACE_LABELS = {
    "openshift.io/cluster-monitoring": "true",
    **{f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "audit", "warn")},
}

_HOST_PATHS = {"crio-sock": "/run/crio/", "sbs": "/run/vc/sbs/"}


def constraints() -> SecurityContextConstraints:
    return SecurityContextConstraints(
        metadata=ObjectMeta(name=CONSTRAINTS),
        priority=None,
        default_add_capabilities=None,
        allow_host_dir_volume_plugin=True,
        allow_privilege_escalation=False,
        allowed_capabilities=("DAC_READ_OVERRIDE",),  # upstream's spelling
        required_drop_capabilities=("MKNOD", "FSETID", "KILL", "FOWNER"),
        run_as_user=Strategy(type="MustRunAsNonRoot"),
        se_linux_context=Strategy(type="RunAsAny"),
        users=(f"system:serviceaccount:{NAMESPACE}:{ACCOUNT}",),
        volumes=("*",),
    )


def daemon_set(image: str, placement_label: str) -> DaemonSet:
    container = Container(
        name="kata-monitor",
        image=image,
        image_pull_policy="Always",
        command=(
            "/usr/bin/kata-monitor",
            f"--listen-address=:{PORT}",
            "--log-level=debug",
            "--runtime-endpoint=/run/crio/crio.sock",
        ),
        security_context=SecurityContext(
            privileged=False,
            run_as_user=1001,
            run_as_group=1001,
            se_linux_options=SELinuxOptions(type="osc_monitor.process"),
        ),
        volume_mounts=tuple(VolumeMount(name=name, mount_path=path) for name, path in _HOST_PATHS.items()),
    )
    pod = PodSpec(
        service_account_name=ACCOUNT,
        node_selector={placement_label: ""},
        tolerations=(Toleration(operator="Exists"),),
        containers=(container,),
        volumes=tuple(workloads.host_volume(name, path) for name, path in _HOST_PATHS.items()),
    )
    return workloads.daemon_set(NAME, NAMESPACE, pod)


def dashboard(data: Mapping[str, str]) -> ConfigMap:
    """The copy that OpenShift's console finds."""
    labels = {"console.openshift.io/dashboard": "true"}
    return ConfigMap(
        metadata=ObjectMeta(name=DASHBOARD, namespace=DASHBOARD_NAMESPACE, labels=labels), data=data
    )
