import asyncio
from pathlib import Path

import pytest

from setpoint import Client
from setpoint._demo.ocm_hub import KINDS, Hub
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.kinds.rbac_v1 import Role, RoleBinding
from setpoint.operators.ocm.api import ADDON_NAME, ManagedClusterAddOn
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
    for each in await client.list(ManagedClusterAddOn):
        await client.patch(each, {"metadata": {"finalizers": None}})
    for kind in KINDS:  # another process may have made some
        await asyncio.gather(*map(client.delete, await client.list(kind)))
    for kind in (Role, RoleBinding, CertificateSigningRequest):
        await asyncio.gather(*map(client.delete, await client.list(kind, labels=ADDON_NAME)))


@pytest.fixture
async def klusterlet(cluster):
    """A client whose requests come from the agent of the cluster c1."""
    kubeconfig = cluster._kubeconfig_for("system:open-cluster-management:c1:klusterlet", ("system:masters",))
    async with Client(kubeconfig=kubeconfig) as client:
        yield client
