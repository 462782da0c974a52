import pytest

from setpoint.testing import install_crds
from tests.runtime.kit import Lab, RawWidget


@pytest.fixture
async def lab(client, namespace):
    await install_crds(client, RawWidget)
    return Lab(client, namespace)
