"""The objects that deploy the Pod webhook: another program, which trades a peer pod's requests for one VM."""

from setpoint import LabelSelector, LabelSelectorRequirement, ObjectMeta, Quantity
from setpoint.kinds.admissionregistration_v1 import (
    MutatingWebhook,
    MutatingWebhookConfiguration,
    RuleWithOperations,
    ServiceReference,
    WebhookClientConfig,
)
from setpoint.kinds.apps_v1 import Deployment, DeploymentSpec
from setpoint.kinds.core_v1 import (
    Container,
    EnvVar,
    PodSecurityContext,
    PodSpec,
    PodTemplateSpec,
    ResourceRequirements,
    SecurityContext,
    Service,
    ServicePort,
    ServiceSpec,
    VolumeMount,
)
from setpoint.operators.kata.api import NAMESPACE, REMOTE_CLASS
from setpoint.operators.kata.peer_pods.names import VM_RESOURCE
from setpoint.operators.kata.workloads import secret_volume

DEPLOYMENT, SERVICE = "peer-pods-webhook", "peer-pods-webhook-svc"
CONFIGURATION, HOOK = "mutating-webhook-configuration", "mwebhook.peerpods.io"

_LABELS = {"app": DEPLOYMENT}
_CERTIFICATE = "peer-pods-webhook-svc-secret"
_WITH_OPERATOR = """
    apiserver authentication cloud-controller-manager config console controller-manager dns etcd ingress
    kube-apiserver kube-controller-manager kube-scheduler kube-storage-version-migrator service-ca
"""
_ALONE = """
    cloud-credential-operator cloud-network-config-controller cluster-csi-drivers cluster-machine-approver
    cluster-node-tuning-operator cluster-samples-operator cluster-storage-operator cluster-version
    config-managed console-user-settings host-network image-registry infra ingress-canary insights kni-infra
    machine-api machine-config-operator marketplace monitoring multus network-diagnostics network-operator
    node nutanix-infra oauth-apiserver openstack-infra operator-lifecycle-manager operators ovirt-infra
    ovn-kubernetes route-controller-manager user-workload-monitoring vsphere-infra
"""
# The cluster must be able to start its own Pods while the webhook is down.
_SPARED = (
    *("kube-system", "kube-node-lease", "openshift", "peer-pods-webhook-system", NAMESPACE),
    *(f"openshift-{name}{suffix}" for name in _WITH_OPERATOR.split() for suffix in ("", "-operator")),
    *(f"openshift-{name}" for name in _ALONE.split()),
)


def deployment(image: str, namespace: str) -> Deployment:
    variables = {
        "PEERPODS_NAMESPACE": namespace,
        "TARGET_RUNTIMECLASS": REMOTE_CLASS,
        "POD_VM_EXTENDED_RESOURCE": VM_RESOURCE,
    }
    container = Container(
        name=DEPLOYMENT,
        image=image,
        image_pull_policy="Always",
        command=("/manager",),
        env=tuple(EnvVar(name=name, value=value) for name, value in variables.items()),
        security_context=SecurityContext(allow_privilege_escalation=False),
        resources=ResourceRequirements(
            requests={"cpu": Quantity("10m"), "memory": Quantity("64Mi")},
            limits={"cpu": Quantity("500m"), "memory": Quantity("128Mi")},
        ),
        volume_mounts=(
            VolumeMount(
                name="webhook-cert", mount_path="/tmp/k8s-webhook-server/serving-certs", read_only=True
            ),
        ),
    )
    pod = PodSpec(
        security_context=PodSecurityContext(run_as_non_root=True),
        containers=(container,),
        volumes=(secret_volume("webhook-cert", _CERTIFICATE, keys=["tls.crt", "tls.key"]),),
    )
    return Deployment(
        metadata=ObjectMeta(name=DEPLOYMENT, namespace=namespace, labels=_LABELS),
        spec=DeploymentSpec(
            replicas=2,
            selector=LabelSelector(match_labels=_LABELS),
            template=PodTemplateSpec(metadata=ObjectMeta(labels=_LABELS), spec=pod),
        ),
    )


def service(namespace: str) -> Service:
    annotations = {"service.beta.openshift.io/serving-cert-secret-name": _CERTIFICATE}
    return Service(
        metadata=ObjectMeta(name=SERVICE, namespace=namespace, annotations=annotations),
        spec=ServiceSpec(selector=_LABELS, ports=(ServicePort(name=SERVICE, port=443, target_port=9443),)),
    )


def configuration(namespace: str) -> MutatingWebhookConfiguration:
    spared = tuple(dict.fromkeys((*_SPARED, namespace)))
    elsewhere = LabelSelectorRequirement(key="kubernetes.io/metadata.name", operator="NotIn", values=spared)
    pods = RuleWithOperations(
        operations=("CREATE", "UPDATE"), api_groups=("",), api_versions=("v1",), resources=("pods",)
    )
    hook = MutatingWebhook(
        name=HOOK,
        client_config=WebhookClientConfig(
            service=ServiceReference(name=SERVICE, namespace=namespace, path="/mutate-v1-pod")
        ),
        rules=(pods,),
        namespace_selector=LabelSelector(match_expressions=(elsewhere,)),
        failure_policy="Fail",
        side_effects="None",
        admission_review_versions=("v1",),
    )
    annotations = {"service.beta.openshift.io/inject-cabundle": "true"}
    return MutatingWebhookConfiguration(
        metadata=ObjectMeta(name=CONFIGURATION, annotations=annotations), webhooks=(hook,)
    )


def is_ours(stored: MutatingWebhookConfiguration) -> bool:
    """Its name is the one that every scaffolded operator starts with."""
    return any(each.name == HOOK for each in stored.webhooks)
