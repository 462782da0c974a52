"""The kinds on the hub. A user writes a FleetApp; the operator makes a Delivery of it for each cluster."""

from collections.abc import Mapping

from setpoint import Condition, LabelSelector, Model, Resource


class Workload(Model):
    """What runs in each cluster."""

    image: str
    replicas: int = 1
    namespace: str = "default"
    config: Mapping[str, str] = {}


class FleetAppSpec(Model):
    """`clusters` selects among the kubeconfig Secrets in the FleetApp's namespace."""

    workload: Workload
    clusters: LabelSelector = LabelSelector()


class ClusterStatus(Model):
    name: str
    ready: bool
    available_replicas: int = 0
    message: str | None = None


class FleetAppStatus(Model):
    clusters: tuple[ClusterStatus, ...] = ()
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()


class FleetApp(Resource, api_version="fleet.example.test/v1"):
    spec: FleetAppSpec
    status: FleetAppStatus = FleetAppStatus()


class DeliverySpec(Model):
    app: str
    cluster: str
    workload: Workload


class DeliveryStatus(Model):
    available_replicas: int = 0
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()


class Delivery(Resource, api_version="fleet.example.test/v1", columns={"Cluster": ".spec.cluster"}):
    spec: DeliverySpec
    status: DeliveryStatus = DeliveryStatus()
