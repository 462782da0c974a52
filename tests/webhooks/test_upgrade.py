"""From one version to two and back to one, with stored objects, by the commands that a user would run."""

import asyncio

import pytest

from setpoint import ObjectMeta, Operator, Resource, replace, to_dict
from setpoint._cli import target
from setpoint._cli.main import main
from setpoint._codegen.crds import crds_for
from setpoint._model.errors import DefinitionError
from setpoint._model.versions import rank
from setpoint._webhooks import migration
from setpoint._webhooks.configurations import Definition
from setpoint._yaml.writing import to_yaml
from setpoint.testing import eventually, install_crds, running
from setpoint.testing._crds import install_definition
from tests.codegen.kubectl import kubectl
from tests.webhooks.kit import DoorSpec
from tests.webhooks.shelves import Maker, OldSpec, Spec, shelves


def running_on(kind, operator=None):
    async def look(ctx, obj): ...

    operator = operator or Operator("shelves")
    operator.controller(kind)(look)
    return operator


@pytest.fixture
def migrate(cluster, capsys, monkeypatch):
    monkeypatch.setattr(migration, "SETTLE_SECONDS", 0.2)

    async def run(operator):
        monkeypatch.setattr(target, "_find", lambda name: operator)
        status = await asyncio.to_thread(main, ["migrate", "a.py", f"--kubeconfig={cluster.kubeconfig}"])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def apply(client, namespace):
    async def apply(kind, name, manager, **spec):
        meta = ObjectMeta(name=name, namespace=namespace)
        return await client.apply(kind(metadata=meta, body={"spec": spec}), field_manager=manager)

    return apply


@pytest.fixture
def install(cluster):
    async def install(operator):
        text = to_yaml(crds_for(operator))
        await asyncio.to_thread(
            kubectl, cluster, "apply", "--server-side", "--field-manager=setpoint", "-f", "-", stdin=text
        )

    return install


@pytest.mark.slow
async def test_a_whole_upgrade_loses_no_field_and_no_manager(client, namespace, apply, install, migrate):
    kit = shelves()
    before, during, after = running_on(kit.Old), running_on(kit.New, kit.operator), running_on(kit.New)

    async def stored_versions():
        return (await client.get(Definition, f"shelves.{kit.group}")).body["status"]["storedVersions"]

    await install(before)
    await install_crds(client, kit.Old)
    await apply(kit.RawOld, "bad", "owner", maker="no slash")
    for name in "abc":
        await apply(kit.RawOld, name, "owner", maker="f/s", metres=2, room="hall", legacy="l")
        await apply(kit.RawOld, name, "painter", colour="red", tags={"a": "1"})
    status, said = await migrate(during)
    assert status == 1 and "the cluster stores" in said and "in v1alpha1" in said

    await install(during)
    await install_definition(client, crds_for(during)[0])  # which waits
    status, said = await migrate(during)
    assert status == 1 and "is not served" in said and await stored_versions() == ("v1alpha1", "v1")

    async with running(during, client):
        await install(during)  # over the URL that this process has put there

        async def is_refused_for_the_bad_one():
            status, said = await migrate(during)
            assert status == 1 and f"Shelf {namespace}/bad: it cannot be converted" in said and "4/4" in said

        await eventually(is_refused_for_the_bad_one)
        assert await stored_versions() == ("v1alpha1", "v1")
        await apply(kit.RawOld, "bad", "owner", maker="f/s")
        status, said = await migrate(during)
        assert status == 0 and "can now drop v1alpha1" in said and await stored_versions() == ("v1",)
        assert (await client.get(kit.Old, "a", namespace=namespace)).spec.legacy == "l"
        assert (await migrate(during)) == (0, f"shelves.{kit.group}: all are in v1\n")

    await install(after)
    await eventually(lambda: client.list(kit.New))
    shelf, maker = await client.get(kit.New, "a", namespace=namespace), Maker(firm="f", series="s")
    assert shelf.spec == Spec(maker=maker, millimetres=2000, rooms=["hall"], colour="red", marks={"a": "1"})
    await apply(kit.RawNew, "a", "owner", maker=to_dict(maker))
    shelf = await apply(kit.RawNew, "a", "painter", colour="red")
    assert shelf.body["spec"] == {"maker": to_dict(maker), "millimetres": 1000, "colour": "red"}
    assert {each["manager"] for each in shelf.body["metadata"]["managedFields"]} == {"owner", "painter"}


@pytest.mark.slow
async def test_an_interrupted_migration_is_finished_or_rolled_back(
    client, namespace, apply, install, migrate, monkeypatch
):
    """The manual's ways back, from after its step 3 to the release with one model."""
    second = shelves()
    first = shelves(second.group, storage=True)
    names, crd = [f"s{number}" for number in range(30)], f"shelves.{first.group}"

    async def stored_versions():
        return set((await client.get(Definition, crd)).body["status"]["storedVersions"])

    async def managers():
        held = await client.list(first.RawOld, namespace=namespace)
        return [
            {(entry["manager"], entry["apiVersion"]) for entry in each.body["metadata"]["managedFields"]}
            for each in held
        ]

    rewrite = migration.Migration.rewrite

    async def cut_short(self, entries, advance):
        await rewrite(self, entries, asyncio.current_task().cancel)

    await install(running_on(first.Old))
    await install_crds(client, first.Old)
    for name in names:
        await apply(first.RawOld, name, "owner", maker="f/s", metres=2, legacy="l")
    await install(running_on(second.New, second.operator))
    async with running(second.operator, client):
        await apply(second.RawNew, "s0", "painter", colour="red")
        with monkeypatch.context() as patched, pytest.raises(asyncio.CancelledError):
            patched.setattr(migration.Migration, "rewrite", cut_short)
            await migrate(second.operator)
        moved = [each for each in await managers() if ("owner", second.New.api_version) in each]
        assert 0 < len(moved) < len(names) and await stored_versions() == {"v1alpha1", "v1"}
        assert (await migrate(second.operator))[0] == 0 and await stored_versions() == {"v1"}

    await install(running_on(first.New, first.operator))
    async with running(first.operator, client):
        status, said = await migrate(first.operator)
        assert status == 0 and await stored_versions() == {"v1alpha1"}, said

    await install(running_on(first.Old))
    specs = [each.spec for each in await eventually(lambda: client.list(first.Old, namespace=namespace))]
    plain = OldSpec(maker="f/s", metres=2, legacy="l")
    assert specs == [replace(plain, colour="red"), *[plain] * (len(names) - 1)]
    assert (await managers())[0] == {(each, first.Old.api_version) for each in ("owner", "painter")}
    shelf = await apply(first.RawOld, "s0", "owner", maker="f/s")
    # v1 has no room for `legacy`, so that came back with no manager.
    assert shelf.body["spec"] == {"maker": "f/s", "metres": 1, "colour": "red", "legacy": "l"}


async def test_also_served_needs_no_converter(play):
    class Gate(Resource, api_version="also.example.test/v1", also_served=["v1alpha1"]):
        spec: DoorSpec

    class Early(Resource, api_version="also.example.test/v1alpha1", kind="Gate", external=True):
        spec: DoorSpec

    async def script(at):
        await at.client.create(Early(metadata=at.meta(), spec=DoorSpec(width=3)))
        assert (await at.client.get(Gate, "a", namespace=at.namespace)).spec.width == 3

    operator = running_on(Gate)
    (crd,) = crds_for(operator)
    assert [(each["name"], each["storage"]) for each in crd["spec"]["versions"]] == [
        ("v1", True),
        ("v1alpha1", False),
    ]
    assert "conversion" not in crd["spec"]
    await play(operator, script, crds=[Gate])


async def test_a_controller_and_a_validator_see_what_is_written_in_another_version(play):
    kit, reviewed = shelves(), []

    @kit.operator.controller(kit.New)
    async def weigh(ctx, shelf):
        await ctx.patch(shelf, {"spec": {"colour": shelf.spec.maker.firm}})

    @kit.operator.validate(kit.New, operations=["CREATE"])
    async def look(ctx, new, old):
        reviewed.append(new.spec.millimetres)

    async def script(at):
        await at.client.create(kit.Old(metadata=at.meta(), spec=OldSpec(maker="red/s", metres=2, legacy="l")))
        async for _, shelf in at.client.watch(kit.Old, namespace=at.namespace):
            if shelf.spec.colour:
                assert shelf.spec == OldSpec(maker="red/s", metres=2, legacy="l", colour="red")
                return

    await play(kit.operator, script, crds=[kit.Old, kit.New])
    assert reviewed == [2000]


async def test_with_no_operator_a_conversion_fails_and_drops_nothing(client, namespace):
    kit = shelves()
    await install_crds(client, kit.Old, kit.New)
    with pytest.raises(Exception, match="no-operator-is-running"):
        await client.create(
            kit.Old(metadata=ObjectMeta(name="a", namespace=namespace), spec=OldSpec(maker="f/s"))
        )


def test_versions_are_ordered_as_kubernetes_orders_them():
    order = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"]
    assert sorted(set(order), key=rank) == order


def test_mistakes_are_named():
    kit, other = shelves(), shelves()
    one_way = Operator("a")
    one_way.conversion(kit.Old, kit.New)(lambda old: old)
    with pytest.raises(DefinitionError, match=r"none back; add @operator.conversion\(New, Old\)"):
        crds_for(one_way)
    with pytest.raises(DefinitionError, match="second conversion"):
        one_way.conversion(kit.Old, kit.New)(lambda old: old)
    with pytest.raises(DefinitionError, match="not two versions of one kind"):
        one_way.conversion(kit.Old, other.New)
    both = running_on(kit.Old)
    both.controller(kit.New, name="other")(both._spec.controllers[0].function)
    with pytest.raises(DefinitionError, match=r"add @operator\.conversion"):
        crds_for(both)
    with pytest.raises(DefinitionError, match="list versions"):
        shelves(also_served="v1beta1")
