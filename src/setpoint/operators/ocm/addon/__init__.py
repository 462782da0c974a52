"""Write the hub side of an Open Cluster Management add-on as one function.

The names in `__all__` are public. The modules of this package are private.
"""

from setpoint.operators.ocm.addon._controller import addon_operator
from setpoint.operators.ocm.addon._values import Values
from setpoint.operators.ocm.api import AddOnDeploymentConfig, ManagedCluster, ManagedClusterAddOn

__all__ = ["AddOnDeploymentConfig", "ManagedCluster", "ManagedClusterAddOn", "Values", "addon_operator"]
