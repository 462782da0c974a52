"""The pytest fixtures. Nothing of setpoint is loaded, and nothing starts, until a test asks for one."""

import secrets
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from setpoint import Client
    from setpoint.testing import LocalCluster

try:
    import pytest_asyncio

    _async_fixture: Any = pytest_asyncio.fixture
except ImportError:  # anyio's plugin, for one, takes plain fixtures
    _async_fixture = pytest.fixture


@pytest.fixture(scope="session")
def cluster() -> Iterator["LocalCluster"]:
    """A real etcd and kube-apiserver, shared by all tests."""
    from setpoint.testing import LocalCluster

    with LocalCluster() as started:
        yield started


@_async_fixture  # type: ignore[untyped-decorator]
async def client(cluster: "LocalCluster") -> AsyncIterator["Client"]:
    """An administrator's client. What it creates is removed after the test, but for Namespaces and CRDs."""
    from setpoint.testing._tidy import tidying

    async with cluster.client() as made, tidying(made):
        yield made


@_async_fixture  # type: ignore[untyped-decorator]
async def namespace(cluster: "LocalCluster") -> str:
    """The name of a namespace made for this test."""
    from setpoint import ObjectMeta, untyped

    name = f"test-{secrets.token_hex(4)}"
    async with cluster.client() as made:
        await made.create(untyped("v1", "Namespace", namespaced=False)(metadata=ObjectMeta(name=name)))
    return name
