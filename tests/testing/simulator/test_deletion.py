"""Garbage collection, namespace removal and graceful deletion, against a real controller manager."""

import asyncio
from random import Random

import pytest

from setpoint import ApiError, ObjectMeta, OwnerReference
from setpoint.kinds.core_v1 import ConfigMap, Container, Namespace, Pod, PodSpec, ServiceAccount
from setpoint.testing import LocalCluster, eventually, simulate
from tests.seeds import seed_count
from tests.testing.simulator.kit import idle, operator_of, stored

HOLD = ("a.test/hold",)


@pytest.fixture(scope="module")
def whole_cluster():
    with LocalCluster(controller_manager=True) as started:
        yield started


def simulated(act, look):
    """What `look` finds once the simulator is at rest after `act`, and what `act` returned."""
    found = []

    async def script(world):
        acted = await act(world.client)
        await world.settled()
        found.append((acted, await look(world.client)))

    simulate(operator_of(idle), script=script, seeds=3)
    assert found[0] == found[1] == found[2]
    return found[0]


async def agree(cluster, act, look):
    acted, state = simulated(act, look)
    async with cluster.client() as client:
        assert await act(client) == acted

        async def same_state():
            assert await look(client) == state

        await eventually(same_state, timeout=120)
    return acted, state


async def grow_and_cut(client, seed):
    """A random graph of owners, some held by a finalizer, some with an owner that never was."""
    random, namespace, made = Random(seed), f"graph-{seed}", []
    await client.create(Namespace(metadata=ObjectMeta(name=namespace)))
    for number in range(10):
        owners = [
            OwnerReference(api_version="v1", kind="ConfigMap", name=each.name, uid=each.uid)
            for each in random.sample(made, min(len(made), random.choice([0, 1, 1, 2])))
        ]
        if number == 9:
            api_version = random.choice(["v1", "unknown.test/v1"])
            owners.append(OwnerReference(api_version=api_version, kind="ConfigMap", name="never", uid="1"))
        finalizers = HOLD if random.random() < 0.2 and len(owners) < 2 else ()
        meta = ObjectMeta(
            name=f"n{number}", namespace=namespace, owner_references=owners, finalizers=finalizers
        )
        made.append((await client.create(ConfigMap(metadata=meta))).metadata)
    for meta in random.sample(made[:5], 2):
        await client.delete(ConfigMap(metadata=meta))


async def test_the_same_garbage_is_collected(whole_cluster):
    seeds = range(min(seed_count(8), 50))

    async def act(client):
        for seed in seeds:
            await grow_and_cut(client, seed)

    async def look(client):
        metas = [each.metadata for each in await client.list(ConfigMap)]
        return {
            (meta.namespace, meta.name): "deleting"
            if meta.deletion_timestamp
            else [o.name for o in meta.owner_references]
            for meta in metas
            if meta.namespace.startswith("graph-")
        }

    _, left = await agree(whole_cluster, act, look)
    assert len(left) < 8 * len(seeds), "nothing but the two deleted objects of each graph went"


async def test_the_same_dependents_are_orphaned(whole_cluster):
    async def act(client):
        await client.create(Namespace(metadata=ObjectMeta(name="orphans")))
        for name, finalizers in (("free", ()), ("held", HOLD)):
            meta = ObjectMeta(name=name, namespace="orphans", finalizers=finalizers)
            owner = await client.create(ConfigMap(metadata=meta))
            reference = OwnerReference(api_version="v1", kind="ConfigMap", name=name, uid=owner.metadata.uid)
            meta = ObjectMeta(name=f"of-{name}", namespace="orphans", owner_references=[reference])
            await client.create(ConfigMap(metadata=meta))
            await asyncio.sleep(1)  # the collector orphans only the dependents that it has seen
            await client.delete(owner, propagation="Orphan")

    async def look(client):
        metas = [each.metadata for each in await client.list(ConfigMap, namespace="orphans")]
        return {m.name: (m.finalizers, m.owner_references) for m in metas if m.name != "kube-root-ca.crt"}

    _, left = await agree(whole_cluster, act, look)
    assert left == {"held": (HOLD, ()), "of-free": ((), ()), "of-held": ((), ())}


async def test_a_foreground_deletion_waits_for_the_same_dependents(whole_cluster):
    async def act(client):
        async def add(name, *owners, blocks=True, finalizers=()):
            references = [
                OwnerReference(
                    api_version="v1", kind="ConfigMap", name=o.name, uid=o.uid, block_owner_deletion=blocks
                )
                for o in owners
            ]
            meta = ObjectMeta(
                name=name, namespace="front", owner_references=references, finalizers=finalizers
            )
            return (await client.create(ConfigMap(metadata=meta))).metadata

        await client.create(Namespace(metadata=ObjectMeta(name="front")))
        deep, loose, stays = [await add(name) for name in ("deep", "loose", "stays")]
        await add("grandchild", await add("child", deep), finalizers=HOLD)
        await add("plain", deep)
        await add("not-blocking", loose, blocks=False, finalizers=HOLD)
        await add("shared", loose, stays)
        await asyncio.sleep(1)  # the collector waits only for the dependents that it has seen
        for meta in (deep, loose):
            await client.delete(ConfigMap(metadata=meta), propagation="Foreground")

    async def look(client):
        metas = [each.metadata for each in await client.list(ConfigMap, namespace="front")]
        return {m.name: (*m.finalizers, bool(m.deletion_timestamp), len(m.owner_references)) for m in metas}

    assert (await agree(whole_cluster, act, look))[1] == {
        "deep": ("foregroundDeletion", True, 0),
        "child": ("foregroundDeletion", True, 1),
        "grandchild": (*HOLD, True, 1),
        "not-blocking": (*HOLD, True, 1),
        "shared": (False, 1),
        "stays": (False, 0),
    }


async def refusal(call):
    with pytest.raises(ApiError) as raised:
        await call
    return raised.value.code, raised.value.reason


async def test_namespaces_are_emptied_and_removed_alike(whole_cluster):
    def config(name, namespace, **more):
        return ConfigMap(metadata=ObjectMeta(name=name, namespace=namespace, **more))

    async def act(client):
        for name in ("held", "free"):
            namespace = await client.create(Namespace(metadata=ObjectMeta(name=name)))
            await client.create(config("plain", name))
            await client.create(config("other", name, finalizers=HOLD if name == "held" else ()))
            await client.delete(namespace)

        async def closed():  # admission learns of the deletion through a cache
            await client.delete(config("late", "held"))
            try:
                await client.create(config("late", "held"))
            except ApiError as error:
                return error.code, error._causes

        return (
            (namespace.metadata.labels, namespace.spec, namespace.status),
            await eventually(closed),
            await refusal(client.create(config("lost", "nowhere"))),
            await refusal(client.delete(Namespace(metadata=ObjectMeta(name="default")))),
        )

    async def look(client):
        spaces = [(n.metadata.name, n.status.phase) for n in await client.list(Namespace)]
        held = [each.metadata.name for each in await client.list(ConfigMap, namespace="held")]
        return [each for each in spaces if each[0] in ("held", "free")], held

    assert (await agree(whole_cluster, act, look))[1] == ([("held", "Terminating")], ["other"])


def pod(name, node, namespace="default"):
    spec = PodSpec(node_name=node, containers=[Container(name="main", image="a")])
    return Pod(metadata=ObjectMeta(name=name, namespace=namespace), spec=spec)


async def test_only_a_pod_on_a_node_gets_time_to_stop(whole_cluster):
    async def act(client):
        await client.apply(ServiceAccount(metadata=ObjectMeta(name="default", namespace="default")))
        for each in (pod("bound", "node"), pod("unbound", None)):
            await client.delete(await client.create(each))
        metas = [(each.metadata, each.status.phase) for each in await client.list(Pod)]
        return [(m.name, m.generation, m.deletion_grace_period_seconds, phase) for m, phase in metas]

    async def look(client):
        return None

    assert (await agree(whole_cluster, act, look))[0] == [("bound", 2, 30, "Pending")]


def test_a_deleted_pod_goes_when_its_grace_period_ends():
    async def script(world):
        began = world.now()
        await world.client.delete(stored(world, Pod, "bound"))
        await eventually(lambda: not world.list(Pod), timeout=60)
        assert 30 <= (world.now() - began).total_seconds() < 31

    simulate(operator_of(idle), objects=[pod("bound", "node", "apps")], script=script, seeds=1, faults=False)
