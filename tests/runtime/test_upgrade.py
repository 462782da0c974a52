"""What the first release, taken from this repository's history, left in a cluster."""

import os
import shutil
import subprocess
import sys

import pytest

from setpoint import ObjectMeta
from setpoint.testing import install_crds, running
from tests.codegen.checks import ROOT
from tests.runtime import released

RELEASE = "db8b15e"


@pytest.fixture
def release(tmp_path):
    archive = tmp_path / "release.tar"
    command = ["git", "archive", f"--output={archive}", RELEASE, "src"]
    if not shutil.which("git") or subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        pytest.skip("this checkout has no history")
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path], check=True)
    return tmp_path / "src"


async def test_its_children_cause_no_write_and_can_be_pruned(release, cluster, client, namespace):
    await install_crds(client, released.Whole, released.Part)
    await client.create(released.Whole(metadata=ObjectMeta(name="a", namespace=namespace)))
    command = [sys.executable, "-P", released.__file__, cluster.kubeconfig, namespace]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(release)}, capture_output=True, text=True
    )
    children = released.children(namespace)
    assert done.stdout.split() == [str(len(children) + 1), str(release / "setpoint/__init__.py")], done.stderr

    async def writes_when(wanted):
        async with running(released.make_operator(namespace, wanted, lambda ctx: ctx.prune()), client) as run:
            await run.settled()
            return run.writes()

    assert await writes_when(children) == 0
    # That release did not mark the children that can have no owner reference, so those stay.
    unmarked = [each for each in children if each.metadata.namespace != namespace]
    assert await writes_when([]) == len(children) - len(unmarked)
    for each in unmarked:
        await client.delete(await client.get(type(each), namespace, namespace=each.metadata.namespace))
