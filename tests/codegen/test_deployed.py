"""Each example and bundled operator is installed from its manifests, and works with exactly those rights."""

import asyncio
import socket
import subprocess
import sys
from importlib import import_module

import pytest

from examples.pages import Page
from examples.secret_copier import ACCEPT, TO
from examples.secret_copier import operator as copier
from setpoint import Client, Forbidden, ObjectMeta, Operator, Resource, Scope, from_dict, replace
from setpoint._cli.main import main
from setpoint._cli.target import BUNDLED
from setpoint._codegen.deployment import Installation, manifests_for
from setpoint._demo import ocm_hub
from setpoint._demo.stage import Stage
from setpoint._yaml.writing import to_yaml
from setpoint.kinds.coordination_v1 import Lease
from setpoint.kinds.core_v1 import ConfigMap, Event, Namespace, Pod, Secret
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ocm.api import ManagedClusterAddOn
from setpoint.testing import LocalCluster, eventually, install_crds
from tests.codegen.checks import ROOT
from tests.codegen.installed import Installed

STORIES = {
    "examples/pages.py": ["pages"],
    "scheduler": ["scheduler"],
    "addon-manager": ["addon_manager"],
    "helloworld-addon": ["helloworld_addon"],
    "ingress": ["ingress", "--image=example.test/router:1"],
}


@pytest.fixture(scope="module")
def cluster():
    """As strict about owner references as OpenShift is."""
    with LocalCluster(
        apiserver_flags=["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    ) as own:
        asyncio.run(install_owners(own))
        yield own


async def install_owners(cluster):
    """The plugin learns of kinds on first use, and then only every 30 seconds."""
    async with cluster.client() as client:
        await install_crds(client, Page, Chore, IngressController, *ocm_hub.KINDS)


@pytest.fixture
def install(cluster, client, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)

    def install(*arguments):
        assert main(["manifests", *arguments, "--deploy-image=example.test/operator:1"]) == 0
        return Installed(cluster, capsys.readouterr().out).authorized(client)

    return install


def test_no_operator_is_left_out():
    examples = {f"examples/{file.name}" for file in (ROOT / "examples").glob("*.py")}
    elsewhere = "kata"  # tests/operators/kata/test_installed.py
    assert {*STORIES, "examples/secret_copier.py", elsewhere} == {*BUNDLED, *examples}


@pytest.mark.parametrize("target", STORIES)
@pytest.mark.slow
async def test_its_story_plays(target, install, client, monkeypatch):
    name, *flags = STORIES[target]
    installed = await install(target, *flags)
    crds = [each for each in installed.objects if each["kind"] == "CustomResourceDefinition"]
    assert len(crds) == (target not in BUNDLED)
    story = import_module(f"setpoint._demo.{name}")
    monkeypatch.setattr(story, "running", installed.running)
    await story.play(Stage(client))
    assert installed.runs
    if target == "addon-manager":  # the next story makes one of the same name
        for addon in await client.list(ManagedClusterAddOn):
            await client.delete(addon)


async def test_the_secret_copier(install, client, namespace):
    installed = await install("examples/secret_copier.py")
    await client.apply(Namespace(metadata=ObjectMeta(name="accepting", labels={ACCEPT: "true"})))
    meta = ObjectMeta(name="key", namespace=namespace, annotations={TO: ""})

    async def copies():
        await run.settled()
        return [each.data for each in await client.list(Secret, namespace="accepting")]

    async with installed.running(copier, client) as run:
        source = await client.create(Secret(metadata=meta, data={"a": b"1"}))
        assert await copies() == [{"a": b"1"}]
        await client.update(source, replace(source, data={"a": b"2"}))
        assert await copies() == [{"a": b"2"}]
        await client.patch(source, {"metadata": {"annotations": {TO: "not a selector"}}})
        await eventually(lambda: client.list(Event, namespace=namespace))
        await client.delete(source)
        assert await copies() == []
    async with Client(kubeconfig=installed.kubeconfig) as limited:
        for refused in (limited.delete(Namespace(metadata=ObjectMeta(name="accepting"))), limited.list(Pod)):
            with pytest.raises(Forbidden):
                await refused


class Chore(Resource, api_version="deployed.example.test/v1"):
    pass


async def test_narrow_scopes_finalizers_and_owners(cluster, client, namespace):
    operator, finalized = Operator("narrow"), []

    async def finalize(ctx, chore):
        finalized.append(await ctx.client.get(Secret, "key", namespace=namespace))

    @operator.controller(
        Scope(Chore, namespace=namespace),
        reads=[Scope(Secret, namespace=namespace, name="key", cache=False)],
        writes=[Scope(ConfigMap, namespace=namespace, name="one")],
        finalize=finalize,
    )
    async def work(ctx, chore):
        one = ConfigMap(metadata=ObjectMeta(name="one", namespace=namespace))
        if ctx.get(ConfigMap, "one", namespace=namespace) is None:
            await ctx.delete(await ctx.create(one))
        await ctx.apply(one)
        ctx.event("Worked", "once")

    installed = Installed(cluster, to_yaml(manifests_for(operator, Installation("a", namespace, ["a.py"]))))
    await installed.authorized(client)
    assert "ClusterRole" not in {each["kind"] for each in installed.objects}
    await client.create(Secret(metadata=ObjectMeta(name="key", namespace=namespace)))
    chore = await client.create(Chore(metadata=ObjectMeta(name="a", namespace=namespace)))
    async with installed.running(operator, client) as run:
        await run.settled()
        (owner,) = (await client.get(ConfigMap, "one", namespace=namespace)).metadata.owner_references
        assert owner.block_owner_deletion
        await eventually(lambda: client.list(Event, namespace=namespace))
        await client.delete(chore)
        await run.settled()
    assert finalized and not await client.list(Chore, namespace=namespace)
    async with Client(kubeconfig=installed.kubeconfig) as limited:
        for refused in (limited.get(ConfigMap, "two", namespace=namespace), limited.list(Chore)):
            with pytest.raises(Forbidden):
                await refused


async def test_the_pod_is_restricted_and_its_command_leads(install, client, namespace):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    await client.patch(Namespace(metadata=ObjectMeta(name=namespace)), {"metadata": {"labels": labels}})

    async def is_enforced():
        bare = {"containers": [{"name": "a", "image": "a"}]}
        try:
            await client.create(
                from_dict(Pod, {"metadata": {"generateName": "a", "namespace": namespace}, "spec": bare})
            )
        except Forbidden as error:
            return "restricted" in str(error)
        return False

    await eventually(is_enforced)
    installed = await install("examples/secret_copier.py", "--deploy-namespace", namespace)
    await client.create(
        from_dict(Pod, {"metadata": {"name": "a", "namespace": namespace}, "spec": installed.pod})
    )

    (container,) = installed.pod["containers"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [*container["command"], *container["args"], f"--kubeconfig={installed.kubeconfig}"]
    arguments[arguments.index(f"--http=:{container['ports'][0]['containerPort']}")] = (
        f"--http=127.0.0.1:{port}"
    )

    async def answers(probe):
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
        except OSError:
            return False
        writer.write(
            f"GET {container[probe]['httpGet']['path']} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()
        )
        line = await reader.readline()
        writer.close()
        return b" 200 " in line

    async def holder():
        return (await client.get(Lease, installed.name, namespace=namespace)).spec.holder_identity

    with subprocess.Popen([sys.executable, "-m", *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            await eventually(holder)
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                await eventually(lambda probe=probe: answers(probe))
        finally:
            process.terminate()
        log = process.stderr.read()
    assert process.returncode == 0 and "forbidden" not in log.lower(), log
    assert not await holder()
