"""The parts of an AddOnTemplate that the manager uses."""

from setpoint import Json, Model, Resource, field
from setpoint.kinds.rbac_v1 import RoleRef
from setpoint.operators.ocm.api import ADDON_GROUP, Subject, Workload


class CurrentCluster(Model):
    cluster_role_name: str


class SingleNamespace(Model):
    namespace: str
    role_ref: RoleRef


class HubPermission(Model):
    type: str
    current_cluster: CurrentCluster | None = None
    single_namespace: SingleNamespace | None = None


class KubeClientSpec(Model):
    hub_permissions: tuple[HubPermission, ...] = ()


class SignerSubjectSpec(Subject):
    organization_unit: tuple[str, ...] = ()


class SigningCA(Model):
    name: str
    namespace: str = ""


class CustomSignerSpec(Model):
    signer_name: str
    signing_ca: SigningCA = field(name="signingCA")
    subject: SignerSubjectSpec | None = None


class RegistrationSpec(Model):
    type: str
    kube_client: KubeClientSpec = KubeClientSpec()
    custom_signer: CustomSignerSpec | None = None


class AgentSpec(Model):
    workload: Workload = Workload()
    manifest_configs: tuple[Json, ...] = ()


class TemplateSpec(Model):
    addon_name: str = ""
    agent_spec: AgentSpec = AgentSpec()
    registration: tuple[RegistrationSpec, ...] = ()


class AddOnTemplate(Resource, api_version=f"{ADDON_GROUP}/v1alpha1", namespaced=False, external=True):
    """One version of an add-on. Every hub serves it as v1alpha1."""

    spec: TemplateSpec = TemplateSpec()
