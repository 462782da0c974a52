"""Open Cluster Management's example add-on: `setpoint run helloworld-addon`."""

from setpoint import Json, LabelSelector, ObjectMeta, from_dict
from setpoint.kinds.apps_v1 import Deployment, DeploymentSpec
from setpoint.kinds.core_v1 import (
    ConfigMap,
    Container,
    EnvVar,
    PodSpec,
    PodTemplateSpec,
    ResourceRequirements,
    SecretVolumeSource,
    Toleration,
    Volume,
    VolumeMount,
)
from setpoint.kinds.rbac_v1 import PolicyRule
from setpoint.operators.ocm.addon import ManagedCluster, ManagedClusterAddOn, Values, addon_operator, role

LABELS = {"app": "helloworld-agent"}
PROXY_VARIABLES = {"HTTP_PROXY": "HTTPProxy", "HTTPS_PROXY": "HTTPSProxy", "NO_PROXY": "NoProxy"}
ON_THE_HOST = {"addon.open-cluster-management.io/hosted-manifest-location": "hosting"}
READ = ("get", "list", "watch")
AGENT_RULES = (
    PolicyRule(api_groups=("",), resources=("configmaps",), verbs=READ),
    PolicyRule(
        api_groups=("addon.open-cluster-management.io",), resources=("managedclusteraddons",), verbs=READ
    ),
)
MOST_BALLAST = 8_000_000


def manifests(cluster: ManagedCluster, addon: ManagedClusterAddOn, values: Values) -> list[Json]:
    return [deployment(values), *for_tests(values)]


def deployment(values: Values) -> Deployment:
    namespace = values["AddonInstallNamespace"]
    proxy = [EnvVar(name=name, value=values[key]) for name, key in PROXY_VARIABLES.items() if values.get(key)]
    resources = values.resources("deployments:helloworld-agent:helloworld-agent")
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
        resources=from_dict(ResourceRequirements, resources) if resources else None,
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
    meta = ObjectMeta(name="helloworld-agent", namespace=namespace, labels=LABELS, annotations=ON_THE_HOST)
    return Deployment(metadata=meta, spec=spec)


def for_tests(values: Values) -> list[Json]:
    """Do not copy this: it lets whoever can edit a ManagedClusterAddOn deploy anything to its cluster."""
    sizes = values.get("Ballast") or {}
    if sum(map(abs, sizes.values())) > MOST_BALLAST:
        raise ValueError(f"Ballast may come to {MOST_BALLAST} bytes at most")
    ballast = [
        ConfigMap(metadata=ObjectMeta(name=name, namespace="default"), data={"ballast": "x" * int(size)})
        for name, size in sizes.items()
    ]
    return [*(values.get("ExtraManifests") or ()), *ballast]


operator = addon_operator(
    "helloworld",
    manifests,
    defaults={"KubeConfigSecret": "helloworld-hub-kubeconfig"},
    images={"Image": "quay.io/open-cluster-management/addon-examples:latest"},
    sources=["config", "images", "annotation"],
    approvers=["default"],
    permissions=lambda cluster, addon: role("open-cluster-management:helloworld:agent", AGENT_RULES),
    rules=AGENT_RULES,  # Kubernetes lets it grant only the rights that it has
    hosted=True,
)
