"""Asking OpenShift for cloud credentials, and passing them on in the form that the adaptor reads."""

from setpoint import ObjectMeta, OwnerReference, replace
from setpoint.kinds.core_v1 import Secret
from setpoint.operators.kata.api import NAMESPACE, CredentialsRequest
from setpoint.operators.kata.peer_pods.names import GRANTED_CREDENTIALS

REQUEST_NAMESPACE = "openshift-cloud-credential-operator"

_LABEL = "kataconfiguration.openshift.io/credentials-request-based"
_KEYS = (
    *("aws_access_key_id", "aws_secret_access_key"),
    *("azure_subscription_id", "azure_client_id", "azure_client_secret", "azure_tenant_id"),
)
_AZURE_ROLES = ("Reader", "Virtual Machine Contributor", "Network Contributor")
_PROVIDER_SPECS: dict[str, dict[str, object]] = {
    "aws": {
        "kind": "AWSProviderSpec",
        "statementEntries": [{"effect": "Allow", "resource": "*", "action": ["ec2:*"]}],
    },
    "azure": {"kind": "AzureProviderSpec", "roleBindings": [{"role": each} for each in _AZURE_ROLES]},
}
REQUESTS = {
    platform: CredentialsRequest(
        metadata=ObjectMeta(name=f"openshift-sandboxed-containers-{platform}", namespace=REQUEST_NAMESPACE),
        spec={
            "secretRef": {"name": GRANTED_CREDENTIALS, "namespace": NAMESPACE},
            "providerSpec": {"apiVersion": CredentialsRequest.api_version, **spec},
        },
    )
    for platform, spec in _PROVIDER_SPECS.items()
}
"""By platform."""


def are_users(credentials: Secret) -> bool:
    return credentials.metadata.labels.get(_LABEL) != "true"


def filled(credentials: Secret, granted: Secret) -> Secret:
    """`credentials` with what OpenShift has granted. Their other keys, labels and owners stay."""
    meta, uid = credentials.metadata, granted.metadata.uid or ""
    owners = meta.owner_references
    if not any(each.controller and each.uid == uid for each in owners):
        owner = OwnerReference(
            api_version="v1",
            kind="Secret",
            name=granted.metadata.name,
            uid=uid,
            controller=True,
            block_owner_deletion=True,
        )
        owners = (*(each for each in owners if not each.controller and each.uid != uid), owner)
    return replace(
        credentials,
        metadata=replace(meta, labels={**meta.labels, _LABEL: "true"}, owner_references=owners),
        data={**credentials.data, **{key.upper(): granted.data[key] for key in _KEYS if key in granted.data}},
    )
