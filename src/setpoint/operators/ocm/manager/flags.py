"""The add-on manager with the flags of Go's, for the Deployment that the cluster-manager operator makes."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from setpoint import Operator
from setpoint.operators.ocm.manager.controller import addon_manager

SERVING_CERTIFICATE = Path("/var/run/secrets/serving-cert")
POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def manager(
    *,
    namespace: Annotated[str | None, "of the Lease; by default the pod's"] = None,
    disable_leader_election: bool = False,
    leader_election_lease_duration: timedelta = timedelta(seconds=137),
    leader_election_renew_deadline: timedelta = timedelta(seconds=107),
    leader_election_retry_period: timedelta = timedelta(seconds=26),
    listen: Annotated[str, "HOST:PORT for /healthz and /metrics, over HTTPS"] = "0.0.0.0:8443",
    tls_min_version: Literal["VersionTLS12", "VersionTLS13"] = "VersionTLS12",
    tls_cipher_suites: Annotated[str, "IANA names, with commas between them"] = "",
    kube_api_qps: float = 50,
    kube_api_burst: int = 100,
    v: Annotated[int, "from 2, each pass is logged"] = 0,
) -> Operator:
    """Those of Open Cluster Management's `addon manager`."""
    defaults: dict[str, Any] = {
        "leader_elect": not disable_leader_election,
        "lease_duration": leader_election_lease_duration.total_seconds(),
        "renew_deadline": leader_election_renew_deadline.total_seconds(),
        "retry_period": leader_election_retry_period.total_seconds(),
        "probes": listen,
        "metrics": listen,
        "lenient_healthz": True,  # it is the liveness probe too
        "metrics_auth": True,
        "tls": True,
        "tls_min_version": f"1.{tls_min_version[-1]}",
        "tls_ciphers": tuple(filter(None, map(str.strip, tls_cipher_suites.split(",")))),
        "qps": kube_api_qps,
        "burst": kube_api_burst,
        "verbose": v >= 2,
    }
    # On a hosted hub the kubeconfig is of another cluster than the pod, and says nothing of its namespace.
    namespace = namespace or os.environ.get("POD_NAMESPACE")
    if namespace or POD_NAMESPACE.is_file():
        defaults["lease_namespace"] = namespace or POD_NAMESPACE.read_text().strip()
    if all((SERVING_CERTIFICATE / name).is_file() for name in ("tls.crt", "tls.key")):
        defaults["tls_cert_dir"] = SERVING_CERTIFICATE
    return addon_manager(defaults)
