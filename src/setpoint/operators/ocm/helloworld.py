"""Open Cluster Management's example add-on: `setpoint run helloworld-addon`."""

from setpoint import LabelSelector, ObjectMeta, from_dict
from setpoint.kinds.apps_v1 import Deployment, DeploymentSpec
from setpoint.kinds.core_v1 import (
    Container,
    EnvVar,
    PodSpec,
    PodTemplateSpec,
    SecretVolumeSource,
    Toleration,
    Volume,
    VolumeMount,
)
from setpoint.operators.ocm.addon import ManagedCluster, ManagedClusterAddOn, Values, addon_operator

LABELS = {"app": "helloworld-agent"}
PROXY_VARIABLES = {"HTTP_PROXY": "HTTPProxy", "HTTPS_PROXY": "HTTPSProxy", "NO_PROXY": "NoProxy"}


def manifests(cluster: ManagedCluster, addon: ManagedClusterAddOn, values: Values) -> list[Deployment]:
    namespace = values["AddonInstallNamespace"]
    proxy = [EnvVar(name=name, value=values[key]) for name, key in PROXY_VARIABLES.items() if values.get(key)]
    agent = Container(
        name="helloworld-agent",
        image=values["Image"],
        args=(
            "/helloworld",
            "agent",
            "--hub-kubeconfig=/var/run/hub/kubeconfig",
            f"--cluster-name={values['ClusterName']}",
            f"--addon-namespace={namespace}",
        ),
        env=tuple(proxy) if values.get("HTTPProxy") or values.get("HTTPSProxy") else (),
        volume_mounts=(VolumeMount(name="hub-config", mount_path="/var/run/hub"),),
    )
    pod = PodSpec(
        containers=(agent,),
        node_selector=values.get("NodeSelector") or {},
        tolerations=tuple(from_dict(Toleration, each) for each in values.get("Tolerations") or ()),
        volumes=(
            Volume(name="hub-config", secret=SecretVolumeSource(secret_name=values["KubeConfigSecret"])),
        ),
    )
    spec = DeploymentSpec(
        replicas=1,
        selector=LabelSelector(match_labels=LABELS),
        template=PodTemplateSpec(metadata=ObjectMeta(labels=LABELS), spec=pod),
    )
    return [
        Deployment(
            metadata=ObjectMeta(name="helloworld-agent", namespace=namespace, labels=LABELS), spec=spec
        )
    ]


operator = addon_operator(
    "helloworld",
    manifests,
    defaults={"KubeConfigSecret": "helloworld-hub-kubeconfig"},
    images={"Image": "quay.io/open-cluster-management/addon-examples:latest"},
)
