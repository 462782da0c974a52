"""Write the hub side of an Open Cluster Management add-on as one function, or as a Helm chart.

The names in `__all__` are public. The modules of this package are private.
"""

from setpoint.operators.ocm.addon._certificates import default_signer
from setpoint.operators.ocm.addon._charts import Chart
from setpoint.operators.ocm.addon._controller import addon_operator
from setpoint.operators.ocm.addon._health import Feedback, WorkProber, workload_problem
from setpoint.operators.ocm.addon._permissions import cluster_role, role
from setpoint.operators.ocm.addon._registration import CustomSigner, KubeClient
from setpoint.operators.ocm.addon._values import Values
from setpoint.operators.ocm.api import AddOnDeploymentConfig, ManagedCluster, ManagedClusterAddOn

__all__ = [
    "AddOnDeploymentConfig",
    "Chart",
    "CustomSigner",
    "Feedback",
    "KubeClient",
    "ManagedCluster",
    "ManagedClusterAddOn",
    "Values",
    "WorkProber",
    "addon_operator",
    "cluster_role",
    "default_signer",
    "role",
    "workload_problem",
]
