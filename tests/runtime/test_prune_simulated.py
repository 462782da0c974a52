"""`prune` under crashes and lagging watches: it deletes all that is unwanted, and nothing else."""

import asyncio
from random import Random

import pytest

from setpoint import AnyKind, Model, ObjectMeta, Operator, OwnerReference, Resource
from setpoint._reconcile.writes import prune
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret
from setpoint.kinds.rbac_v1 import ClusterRole
from setpoint.testing import SimulationFailure, simulate
from tests.seeds import seed_count

# By a name's first letter: a child with an owner reference, two that can have none, and two of AnyKind.
PLACES = {
    "n": (ConfigMap, "home"),
    "f": (ConfigMap, "far"),
    "c": (ClusterRole, None),
    "u": (Secret, "home"),
    "v": (Secret, "far"),
}
KINDS = (ConfigMap, ClusterRole, Secret)


class ParentSpec(Model):
    children: tuple[str, ...] = ()
    is_paused: bool = False


class Parent(Resource, api_version="prune.test/v1"):
    spec: ParentSpec = ParentSpec()


def child(name, **meta):
    kind, namespace = PLACES[name[0]]
    return kind(metadata=ObjectMeta(name=name, namespace=namespace, **meta))


def make_operator():
    operator = Operator("family")

    async def finalize(ctx, parent):
        await ctx.prune()

    @operator.controller(Parent, writes=[ConfigMap, ClusterRole, AnyKind], finalize=finalize)
    async def keep(ctx, parent):
        if parent.spec.is_paused:
            return
        await asyncio.gather(*(ctx.apply(child(name)) for name in parent.spec.children))
        if parent.metadata.name == "a" and len(parent.spec.children) % 2:
            await ctx.apply(child("f-borrowed", labels={"seen": "yes"}), owner=None)
        await ctx.prune()

    @operator.controller(Parent, writes=[ConfigMap])
    async def sibling(ctx, parent):
        if parent.metadata.name == "a":
            await ctx.apply(child("n-sibling"))

    return operator


class Story:
    """A name that ends in `again` may come back, so a late pass may rightly delete it. No other does."""

    def __init__(self, seed):
        self.seed, self.seen = seed, {}  # by World, since a failure is replayed
        self.parents = [Parent(metadata=ObjectMeta(name=n, namespace="home", uid=f"uid-{n}")) for n in "ab"]
        owner = OwnerReference(
            api_version=Parent.api_version, kind="Parent", name="a", uid="uid-a", controller=True
        )
        self.strangers = [
            child("n-stranger", owner_references=[owner]),
            child("c-stranger", annotations={"owner.setpoint.internal/family.keep": "uid-a"}),
            child("f-borrowed"),
            child("u-stranger"),
        ]

    async def script(self, world):
        random = self.random = Random(self.seed)
        self.count = 0
        for _ in range(10):
            await asyncio.sleep(random.choice([0, 0, 0.02, 3]))
            parent = world.get(Parent, name := random.choice("ab"), namespace="home")
            if parent is None:
                await world.client.create(Parent(metadata=ObjectMeta(name=name, namespace="home")))
            elif name == "b" and random.random() < 0.2:
                await world.client.delete(parent)
            elif parent.metadata.deletion_timestamp is None:
                spec = {"children": self.changed(parent), "isPaused": random.random() < 0.15}
                await world.client.patch(parent, {"spec": spec})
        for parent in world.list(Parent):
            if parent.spec.is_paused and parent.metadata.deletion_timestamp is None:
                await world.client.patch(parent, {"spec": {"isPaused": False}})

    def changed(self, parent):
        kept = [name for name in parent.spec.children if self.random.random() < 0.6]
        for letter in self.random.choices("nfcuv", k=2):
            self.count += 1
            returning = f"{letter}-{parent.metadata.uid[:8]}-again"
            kept.append(returning if self.random.random() < 0.25 else f"{letter}-{self.count}")
        return list(dict.fromkeys(kept))

    def wanted(self, world):
        living = [each for each in world.list(Parent) if each.metadata.deletion_timestamp is None]
        theirs = {"n-sibling", *(each.metadata.name for each in self.strangers)}
        return theirs.union(*(each.spec.children for each in living))

    def nothing_wanted_is_deleted(self, world):
        now = {each.metadata.name: each.metadata.uid for kind in KINDS for each in world.list(kind)}
        gone = {
            name
            for name, uid in self.seen.get(world, {}).items()
            if now.get(name) != uid and not name.endswith("again")
        }
        self.seen[world] = now
        assert not gone & self.wanted(world)

    def nothing_unwanted_is_left(self, world):
        assert {each.metadata.name for kind in KINDS for each in world.list(kind)} == self.wanted(world)


def play(seed, **options):
    story = Story(seed)
    objects = [*story.parents, *story.strangers, Namespace(metadata=ObjectMeta(name="far"))]
    simulate(
        make_operator,
        objects=objects,
        script=story.script,
        always=[story.nothing_wanted_is_deleted],
        at_rest=[story.nothing_unwanted_is_left],
        seeds=[seed],
        **options,
    )


def test_it_deletes_all_that_is_unwanted_and_nothing_else():
    for seed in range(seed_count(40)):
        play(seed)


def test_also_across_handovers_between_replicas():
    for seed in (*range(seed_count(6)), 47):  # 47 begins a pass while another's AnyKind is being listed
        play(seed, replicas=2)


async def forget_to_note(pass_, dropped):
    pass


@pytest.mark.parametrize(
    ("name", "faulty"),
    [("_is_child", lambda pass_, entry: entry is not None), ("_write_note", forget_to_note)],
)
def test_the_properties_catch_a_faulty_prune(monkeypatch, name, faulty):
    monkeypatch.setattr(prune, name, faulty)
    with pytest.raises(SimulationFailure):
        for seed in range(20):
            play(seed)
