import asyncio
from pathlib import Path

import pytest

from setpoint._demo.ocm_hub import KINDS, Hub
from setpoint.testing import install_crds

UPSTREAM_CRDS = Path(__file__).parents[4] / "shared/crds/ocm"


@pytest.fixture(scope="session")
def ocm_crds(cluster):
    """Upstream's own, where they lie beside the repository; otherwise those of our models."""

    async def install():
        async with cluster.client() as client:
            await install_crds(client, *([UPSTREAM_CRDS] if UPSTREAM_CRDS.is_dir() else KINDS))

    asyncio.run(install())


@pytest.fixture
async def hub(ocm_crds, client):
    yield Hub(client)
    for kind in KINDS:  # another process may have made some
        await asyncio.gather(*map(client.delete, await client.list(kind)))
