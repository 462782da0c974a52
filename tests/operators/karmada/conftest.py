import pytest

from setpoint.operators.karmada.api import (
    Cluster,
    ClusterResourceBinding,
    ResourceBinding,
)
from setpoint.testing import install_crds
from tests.operators.karmada.kit import Karmada


@pytest.fixture
async def karmada(client, namespace):
    await install_crds(client, Cluster, ResourceBinding, ClusterResourceBinding)
    return Karmada(client, namespace)
