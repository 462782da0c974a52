"""`setpoint run kata`: its flags, and the controllers that it is made of."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from setpoint import Operator
from setpoint.operators.kata import bundle
from setpoint.operators.kata.controllers import adaptor, admission, credentials, install, monitoring
from setpoint.operators.kata.environment import Environment

LEASE = "290f4947.kataconfiguration.openshift.io"
SERVING_CERTIFICATE = Path("/tmp/k8s-webhook-server/serving-certs")
WEBHOOK_ADDRESS = ":9443"


def operator(*, metrics_bind_address: Annotated[str, "as --http; 0 means none"] = "0") -> Operator:
    """OpenShift's sandboxed-containers operator. Its images come from the RELATED_IMAGE_* variables."""
    defaults: dict[str, Any] = {
        "http": None if metrics_bind_address in ("0", "") else metrics_bind_address,
        "lease_name": LEASE,
        "former_lease_name": "kata",  # which release db8b15e takes
    }
    if all(
        (SERVING_CERTIFICATE / name).is_file() for name in ("tls.crt", "tls.key")
    ):  # OLM has put them there
        defaults |= {"webhooks": WEBHOOK_ADDRESS, "webhook_cert_dir": SERVING_CERTIFICATE}
    return assemble(Environment.of_process(), defaults)


def assemble(env: Environment, defaults: Mapping[str, Any] | None = None) -> Operator:
    made = Operator("kata", objects=bundle.objects(env), env=bundle.variables(env), defaults=defaults)
    install.add_to(made, env)
    monitoring.add_to(made)
    credentials.add_to(made)
    adaptor.add_to(made, env)
    admission.add_to(made)
    # The runtime logs why each pass runs at DEBUG. Here that is the record of a rollout, so it is always on.
    logging.getLogger("setpoint.kata.install").setLevel(logging.DEBUG)
    return made
