"""One pass for a certificate signing request: approve it, and sign it if its signer is the add-on's own."""

from collections.abc import Mapping

from setpoint import Context, LabelSelector, Pending, Scope, replace, to_dict
from setpoint.kinds.certificates_v1 import (
    CertificateSigningRequest,
    CertificateSigningRequestCondition,
    CertificateSigningRequestStatus,
)
from setpoint.operators.ocm.addon._certificates import HUB_SIGNER
from setpoint.operators.ocm.addon._definition import Definition
from setpoint.operators.ocm.addon._serving import read_cluster
from setpoint.operators.ocm.api import ADDON_NAME, CLUSTER_NAME, ManagedClusterAddOn

APPROVED = CertificateSigningRequestCondition(
    type="Approved",
    status="True",
    reason="AutoApprovedByHubCSRApprovingController",
    message="Auto approving addon agent certificate.",
)


def scope(labels: LabelSelector | Mapping[str, str]) -> Scope[CertificateSigningRequest]:
    """Hubs let add-ons update a request's approval and status, and patch neither."""
    return Scope(
        CertificateSigningRequest,
        labels=labels,
        verbs=("get", "list", "watch", "update"),
        subresources=["approval"],
    )


async def answer(ctx: Context, definition: Definition, csr: CertificateSigningRequest) -> None:
    """A request that the add-on does not agree to is left alone, never denied."""
    name, cluster_name = (csr.metadata.labels.get(key) for key in (ADDON_NAME, CLUSTER_NAME))
    if not (csr.metadata.name.startswith("addon") and name and cluster_name):
        return
    if not (_is_undecided(csr) or _awaits_certificate(csr)):
        return
    cluster = read_cluster(ctx, cluster_name)
    addon = ctx.get(ManagedClusterAddOn, name, namespace=cluster_name) if cluster else None
    if cluster is None or addon is None:
        raise Pending(f"there is no ManagedCluster {cluster_name} with the add-on {name}")
    if not definition.is_ready(ctx, addon):
        return
    if _is_undecided(csr) and definition.approves(ctx, cluster, addon, csr):
        conditions = [to_dict(each) for each in (*_status(csr).conditions, APPROVED)]
        # Guarded, so that only the very request that was checked is approved.
        guard = {"resourceVersion": csr.metadata.resource_version}
        csr = await ctx.patch(
            csr, {"metadata": guard, "status": {"conditions": conditions}}, subresource="approval"
        )
    if _awaits_certificate(csr) and (certificate := await definition.sign(ctx, cluster, addon, csr)):
        await ctx.set_status(csr, replace(_status(csr), certificate=certificate))


def _status(csr: CertificateSigningRequest) -> CertificateSigningRequestStatus:
    return csr.status or CertificateSigningRequestStatus()


def _decisions(csr: CertificateSigningRequest) -> set[str]:
    return {each.type for each in _status(csr).conditions} & {"Approved", "Denied"}


def _is_undecided(csr: CertificateSigningRequest) -> bool:
    return not _decisions(csr)


def _awaits_certificate(csr: CertificateSigningRequest) -> bool:
    """The hub's own signer is the controller manager."""
    unsigned = csr.spec.signer_name != HUB_SIGNER and not _status(csr).certificate
    return unsigned and _decisions(csr) == {"Approved"}
