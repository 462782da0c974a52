import pytest

from setpoint.testing import install_crds
from tests.plan.kit import Planner, Shelf


@pytest.fixture
async def planner(cluster, client, namespace):
    await install_crds(client, Shelf)
    return Planner(cluster, client, namespace)
