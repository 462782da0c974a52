import subprocess
import sys

import pytest

from setpoint import ObjectMeta, Operator, Pending
from setpoint._model.resource import untyped
from setpoint._model.schema import crd_for
from setpoint._model.wire import encode
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually, install_crds, running
from setpoint.testing._tidy import tidying


def test_it_loads_nothing_in_a_project_that_does_not_use_it(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    loaded = {name for name in sys.modules if name.startswith(('setpoint', 'msgspec'))}\n"
        "    assert loaded == {'setpoint', 'setpoint.testing', 'setpoint.testing._plugin'}\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


async def test_a_failed_wait_says_what_it_saw_and_what_the_operator_waits_for(client):
    operator = Operator("stuck")

    @operator.singleton()
    async def waits(ctx):
        raise Pending("no licence")

    @operator.singleton(backoff=(600, 600))
    async def fails(ctx):
        raise RuntimeError("boom")

    async with running(operator, client) as run:
        await eventually(lambda: run.passes() == 2)
        with pytest.raises(
            AssertionError, match=r"(?s)lambda: run.writes\(\).*last gave 0.*pending: no licence"
        ):
            await eventually(lambda: run.writes(), timeout=0.01)
        with pytest.raises(AssertionError, match=r"(?s)did not settle.*fails: error: RuntimeError: boom"):
            await run.settled(timeout=0.01)


async def test_none_is_success_only_from_a_function_of_asserts():
    tries = []

    def third_time():
        tries.append(1)
        assert len(tries) == 3

    def finds_nothing():
        return {}.get("key")

    await eventually(third_time)
    for check in (finds_nothing, lambda: None):
        with pytest.raises(AssertionError, match="last gave None"):
            await eventually(check, timeout=0.01)


async def test_crds_are_installed_from_a_folder(client, tmp_path):
    kind = untyped("files.example.test/v1", "Filed")
    with pytest.raises(ValueError, match="holds no CustomResourceDefinition"):
        await install_crds(client, tmp_path)
    (tmp_path / "crd.json").write_bytes(encode(crd_for(kind)))
    await install_crds(client, tmp_path)
    assert await client.list(kind) == ()


async def test_what_a_test_created_is_removed_finalizers_or_not(cluster, client, namespace):
    async with cluster.client() as inner, tidying(inner):
        await inner.apply(
            ConfigMap(metadata=ObjectMeta(name="c", namespace=namespace, finalizers=["a.test/b"]))
        )
    assert await client.list(ConfigMap, namespace=namespace) == ()
