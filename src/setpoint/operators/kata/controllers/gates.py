"""The feature gates, and the choice that one of them makes: Kata from an OS extension, or in an OS image."""

from setpoint import Pending, Scope
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.operators.kata import objects
from setpoint.operators.kata.api import NAMESPACE, MachineConfig
from setpoint.operators.kata.controllers.common import Scopes, Work, config_data, require_current
from setpoint.operators.kata.views import Cluster

GATES, LAYERED_IMAGE = "osc-feature-gates", "layered-image-deploy-cm"
CONFIDENTIAL, LAYERED = "confidential", "layeredImageDeployment"

READS: Scopes = [Scope(ConfigMap, namespace=NAMESPACE, name=name) for name in (GATES, LAYERED_IMAGE)]


def read(work: Work) -> set[str]:
    """The gates that are on."""
    data = config_data(work.ctx, GATES) or {}
    for key in sorted(data.keys() - {CONFIDENTIAL, LAYERED}):
        if work.is_news((GATES, key)):
            work.ctx.log.warning(
                "%s has the unknown gate %r; use %s or %s", GATES, key, CONFIDENTIAL, LAYERED
            )
    return {key for key, value in data.items() if value == "true"}


async def install_config(work: Work, cluster: Cluster) -> MachineConfig | None:
    """The one to create. The gate chooses only while the cluster has neither."""
    gates, app = read(work), work.kata.metadata.name
    if cluster.has_install_config:
        return None
    await require_current(work.ctx, GATES)
    if LAYERED not in gates:
        return objects.extension_config(app=app, role=cluster.role, extension=work.env.extension)
    await require_current(work.ctx, LAYERED_IMAGE)
    layered = config_data(work.ctx, LAYERED_IMAGE) or {}
    if config := objects.image_config(app=app, role=cluster.role, layered=layered):
        return config
    why = f"the gate {LAYERED} is on, but the ConfigMap {LAYERED_IMAGE} has no osImageURL"
    work.warn("NoLayeredImage", why)
    raise Pending(why)
