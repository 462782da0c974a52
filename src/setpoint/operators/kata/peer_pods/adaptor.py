"""The PeerPodConfig, and the cloud API adaptor that it describes, which starts the VMs of a node's Pods."""

from collections.abc import Mapping

from setpoint import ObjectMeta
from setpoint.kinds.apps_v1 import DaemonSet, DaemonSetUpdateStrategy, RollingUpdateDaemonSet
from setpoint.kinds.core_v1 import (
    ConfigMapEnvSource,
    Container,
    EnvFromSource,
    PodSpec,
    SecretEnvSource,
    SecurityContext,
    VolumeMount,
)
from setpoint.operators.kata import workloads
from setpoint.operators.kata.api import NAMESPACE, PeerPodConfig, PeerPodConfigSpec
from setpoint.operators.kata.peer_pods.names import PEER_POD_CONFIG, PULL_SECRET_COPY, SSH_KEY

NAME = "peerpodconfig-ctrl-caa-daemon"


def peer_pod_config(placement_label: str) -> PeerPodConfig:
    return PeerPodConfig(
        metadata=ObjectMeta(name=PEER_POD_CONFIG, namespace=NAMESPACE),
        spec=PeerPodConfigSpec(limit="10", node_selector={placement_label: ""}),
    )


def node_selector(spec: PeerPodConfigSpec) -> Mapping[str, str]:
    """The default is upstream's, which is not the label that workers have."""
    return {"node.kubernetes.io/worker": ""} if spec.node_selector is None else spec.node_selector


def daemon_set(spec: PeerPodConfigSpec, *, image: str, namespace: str) -> DaemonSet:
    container = Container(
        name="caa-pod",
        image=image,
        image_pull_policy="Always",
        command=("/usr/local/bin/entrypoint.sh",),
        security_context=SecurityContext(privileged=True, run_as_user=0),
        env_from=(
            EnvFromSource(secret_ref=SecretEnvSource(name=spec.cloud_secret_name)),
            EnvFromSource(config_map_ref=ConfigMapEnvSource(name=spec.config_map_name)),
        ),
        volume_mounts=(
            VolumeMount(name="auth-json-volume", mount_path="/root/containers/", read_only=True),
            VolumeMount(name="ssh", mount_path="/root/.ssh", read_only=True),
            VolumeMount(name="pods-dir", mount_path="/run/peerpod"),
            VolumeMount(name="netns", mount_path="/run/netns", mount_propagation="HostToContainer"),
        ),
    )
    pod = PodSpec(
        service_account_name="default",
        host_network=True,
        node_selector=node_selector(spec),
        containers=(container,),
        volumes=(
            workloads.secret_volume("auth-json-volume", PULL_SECRET_COPY, mode=0o600, optional=True),
            workloads.secret_volume("ssh", SSH_KEY, mode=0o600, optional=True),
            workloads.host_volume("pods-dir", "/run/peerpod"),
            workloads.host_volume("netns", "/run/netns"),
        ),
    )
    one_at_a_time = RollingUpdateDaemonSet(max_unavailable=1)
    strategy = DaemonSetUpdateStrategy(type="RollingUpdate", rolling_update=one_at_a_time)
    return workloads.daemon_set(NAME, namespace, pod, strategy)
