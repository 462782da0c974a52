"""Tells the managed cluster where the agent runs, and who it is on the hub."""

from datetime import datetime

from setpoint import Condition, replace, with_condition
from setpoint.operators.ocm.api import (
    AddOnStatus,
    ClusterManagementAddOn,
    KubeClient,
    ManagedClusterAddOn,
    Registration,
    Subject,
)

REGISTERED = Condition(
    type="RegistrationApplied",
    status="True",
    reason="SetPermissionApplied",
    message="Registration of the addon agent is configured",
)


def is_adopted(addon: ManagedClusterAddOn) -> bool:
    meta = addon.metadata
    return any((o.kind, o.name) == (ClusterManagementAddOn.kind, meta.name) for o in meta.owner_references)


def subject_for(cluster: str, addon: str, agent: str) -> Subject:
    here = f"system:open-cluster-management:cluster:{cluster}:addon:{addon}"
    return Subject(
        user=f"{here}:agent:{agent}", groups=(here, f"system:open-cluster-management:addon:{addon}")
    )


def registered(status: AddOnStatus, namespace: str, subject: Subject, now: datetime) -> AddOnStatus:
    held = next((each.kube_client for each in status.registrations if each.type == "kubeClient"), None)
    client = held or KubeClient()
    if client.driver != "token":  # with a token, the managed cluster names the subject
        client = replace(client, subject=subject)
    return replace(
        status,
        namespace=namespace,
        registrations=(Registration(type="kubeClient", kube_client=client),),
        conditions=with_condition(status.conditions, REGISTERED, now),
    )
