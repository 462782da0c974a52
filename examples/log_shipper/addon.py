"""An Open Cluster Management add-on made of a Helm chart: `setpoint run examples/log_shipper/addon.py`.

It puts a log shipper on every node of a managed cluster, and flushes its buffers before it is removed.
The `helm` program must be on PATH.
"""

from pathlib import Path

from setpoint.kinds.rbac_v1 import PolicyRule
from setpoint.operators.ocm.addon import Chart, addon_operator, role

AGENT_RULES = [PolicyRule(api_groups=("",), resources=("configmaps",), verbs=("get", "list", "watch"))]

operator = addon_operator(
    "log-shipper",
    Chart(Path(__file__).parent / "chart"),
    images={"global.images.shipper": "images.example/logs/shipper:1.4"},
    health="workloads",
    approvers=["default"],
    permissions=lambda cluster, addon: role("log-shipper", AGENT_RULES),
    rules=AGENT_RULES,
)
