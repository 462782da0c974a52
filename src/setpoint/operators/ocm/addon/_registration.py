"""Tells the managed cluster which credentials the agent asks for, and who it then is on the hub."""

from collections.abc import Iterable, Sequence
from itertools import count

from setpoint import Condition, Model
from setpoint.kinds import rbac_v1
from setpoint.operators.ocm.api import (
    ClusterManagementAddOn,
    CustomSignerConfig,
    KubeClientConfig,
    ManagedClusterAddOn,
    Registration,
    SignerSubject,
    Subject,
)
from setpoint.operators.ocm.common import kube_clients
from setpoint.operators.ocm.keeping import RBAC_GROUP

AUTHENTICATED = "system:authenticated"
REGISTRATION = "RegistrationApplied"

_CONFIGURED = "Registration of the addon agent is configured"
REGISTERED = Condition(type=REGISTRATION, status="True", reason="SetPermissionApplied", message=_CONFIGURED)
NOT_NEEDED = Condition(type=REGISTRATION, status="True", reason="NilRegistration", message=_CONFIGURED)
NO_SUBJECT = Condition(
    type=REGISTRATION,
    status="False",
    reason="PermissionConfigPending",
    message="registration subject not ready",
)


class KubeClient(Model):
    """Credentials for the hub's API server. With no user and no groups, the add-on's usual ones."""

    user: str | None = None
    groups: tuple[str, ...] = ()


class CustomSigner(Model):
    """A certificate from another signer than the hub's."""

    signer_name: str
    user: str | None = None
    groups: tuple[str, ...] = ()
    organization_units: tuple[str, ...] = ()


def not_permitted(why: object) -> Condition:
    message = f"Failed to set permission for hub agent: {why}"
    return Condition(type=REGISTRATION, status="False", reason="SetPermissionFailed", message=message)


def is_adopted(addon: ManagedClusterAddOn) -> bool:
    meta = addon.metadata
    return any((o.kind, o.name) == (ClusterManagementAddOn.kind, meta.name) for o in meta.owner_references)


def group_of_all(addon: str) -> str:
    """The group of an add-on's agents on all clusters."""
    return f"system:open-cluster-management:addon:{addon}"


def usual_client(addon: ManagedClusterAddOn, agent_name: str) -> KubeClient:
    meta = addon.metadata
    here = f"system:open-cluster-management:cluster:{meta.namespace}:addon:{meta.name}"
    return KubeClient(user=f"{here}:agent:{agent_name}", groups=(here, group_of_all(meta.name)))


def registrations_for(
    addon: ManagedClusterAddOn, wanted: Iterable[KubeClient | CustomSigner]
) -> tuple[Registration, ...]:
    """What `status.registrations` should be, with what the managed cluster has written there."""
    held, places = kube_clients(addon), count()
    return tuple(
        _kube_client(addon, each, held, next(places)) if isinstance(each, KubeClient) else _signer(each)
        for each in wanted
    )


def subjects_in(registrations: Iterable[Registration]) -> tuple[rbac_v1.Subject, ...]:
    """Who the agent is to the hub's RBAC."""
    client = next((each.kube_client for each in registrations if each.type == "kubeClient"), None)
    subject = client.subject if client else Subject()
    names = [("User", subject.user), *(("Group", each) for each in subject.groups if each != AUTHENTICATED)]
    return tuple(rbac_v1.Subject(api_group=RBAC_GROUP, kind=kind, name=name) for kind, name in names if name)


def _kube_client(
    addon: ManagedClusterAddOn, wanted: KubeClient, held: Sequence[KubeClientConfig], place: int
) -> Registration:
    before = held[place] if place < len(held) else KubeClientConfig()
    # A hub that stores v1alpha1 gives a new entry the driver of the first.
    driver = held[0].driver if place >= len(held) > 0 else before.driver
    if driver == "csr" and not (wanted.user or wanted.groups):
        wanted = usual_client(addon, addon.metadata.name)
    subject = Subject(user=wanted.user or None, groups=wanted.groups)
    if before.driver == "token":  # the managed cluster names the subject
        subject = before.subject
    return Registration(
        type="kubeClient", kube_client=KubeClientConfig(subject=subject, driver=before.driver)
    )


def _signer(wanted: CustomSigner) -> Registration:
    subject = SignerSubject(
        user=wanted.user or None, groups=wanted.groups, organization_units=wanted.organization_units
    )
    config = CustomSignerConfig(signer_name=wanted.signer_name, subject=subject)
    return Registration(type="customSigner", custom_signer=config)
