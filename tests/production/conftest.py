import pytest

from setpoint import Client
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import install_crds
from tests.production.process import Process
from tests.production.proxy import fault_proxy
from tests.production.shop import Customer, Order
from tests.production.subjects import Desk


@pytest.fixture
async def proxy(cluster):
    async with fault_proxy(cluster) as started:
        yield started


@pytest.fixture
async def proxied(proxy, tmp_path):
    """A client whose requests go through the proxy."""
    async with Client(kubeconfig=proxy.kubeconfig(tmp_path / "proxied")) as made:
        yield made


@pytest.fixture
async def customer(client, namespace):
    await install_crds(client, Order)
    yield Customer(client, namespace)
    for made_by_the_operator in await client.list(ConfigMap, namespace=namespace):
        await client.delete(made_by_the_operator)


@pytest.fixture
def start(cluster, tmp_path):
    """Starts `setpoint run` with these arguments, and ends it after the test."""
    started = []

    def run(*arguments, kubeconfig=None, constants=None):
        log = tmp_path / f"process-{len(started)}.log"
        started.append(Process(log, kubeconfig or cluster.kubeconfig, arguments, (constants or {}).items()))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        print(process.log)


@pytest.fixture
def desk(client, namespace):
    return Desk(client, namespace)
