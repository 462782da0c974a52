"""Optional kinds, takeovers and deletion policies, under the simulator's faults."""

import asyncio
import random

import pytest

from setpoint import AnyKind, ObjectMeta, Operator, Scope, from_dict, untyped
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import install_crds, simulate
from tests.seeds import seed_count
from tests.testing.simulator.kit import Thing, config, meta, operator_of, stored, thing

SEEDS = seed_count(25)
Extra = untyped("extra.test/v1", "Extra")
Definition = untyped("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)


def pause():
    return asyncio.sleep(random.choice([0, 0.01, 0.1, 3]))


@pytest.mark.parametrize("scope", [Scope(Extra, optional=True), AnyKind], ids=["optional", "unlisted"])
def test_a_crd_comes_goes_and_comes_back(scope):
    async def keep(ctx, obj):
        if is_served := ctx.served(Extra):
            await ctx.apply(Extra(metadata=meta("a"), body={"size": 1}))
        await ctx.apply(config("a", served=str(is_served)))
        await ctx.prune()

    async def script(world):
        for _ in range(2):
            await world.settled()
            assert (stored(world, ConfigMap, "a").data["served"], world.list(Extra)) == ("False", ())
            await install_crds(world.client, Extra)
            await world.settled()
            assert (stored(world, ConfigMap, "a").data["served"], len(world.list(Extra))) == ("True", 1)
            await world.client.delete(Definition(metadata=ObjectMeta(name="extras.extra.test")))

    operator = operator_of(keep, writes=[ConfigMap, scope])
    simulate(operator, objects=[thing()], script=script, without_crds=[Extra], seeds=SEEDS)


def test_mistakes_in_without_crds():
    with pytest.raises(ValueError, match="Secret is built in"):
        simulate(Operator("a"), without_crds=[Secret])
    with pytest.raises(ValueError, match="objects= has a Thing"):
        simulate(Operator("a"), objects=[thing()], without_crds=[Thing])


def test_a_former_managers_fields_are_taken_over():
    async def keep(ctx, obj):
        await ctx.apply(config("a", kept="new"))

    async def script(world):
        await world.client.apply(config("a", kept="old", dropped="old"), field_manager="helm")
        await world.client.apply(config("a", theirs="stays"), field_manager="someone")
        await world.client.create(thing())

    def is_taken_over(world):
        assert stored(world, ConfigMap, "a").data == {"kept": "new", "theirs": "stays"}

    operator = operator_of(keep, former_managers=["helm"])
    simulate(operator, objects=[config("other")], script=script, at_rest=[is_taken_over], seeds=SEEDS)


def test_a_pass_scales_and_recreates():
    def deployment(app):
        template = {
            "metadata": {"labels": {"app": app}},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        }
        spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
        return from_dict(Deployment, {"metadata": {"name": "a", "namespace": "apps"}, "spec": spec})

    async def keep(ctx, obj):
        made = await ctx.apply(deployment(obj.spec["app"]), recreate=True)
        await ctx.patch(made, {"spec": {"replicas": 3}}, subresource="scale")

    async def script(world):
        await pause()
        await world.client.patch(thing(), {"spec": {"app": "two"}})
        await world.settled()
        await world.client.patch(deployment("two"), {"spec": {"replicas": 0}}, subresource="scale")

    def is_right(world):
        spec = stored(world, Deployment, "a").spec
        assert (spec.selector.match_labels, spec.replicas) == ({"app": "two"}, 3)

    operator = operator_of(keep, writes=[Deployment])
    simulate(operator, objects=[thing(app="one")], script=script, at_rest=[is_right], seeds=SEEDS)


@pytest.mark.parametrize(("policy", "left"), [("Orphan", 2), ("Foreground", 0), ("Background", 0)])
def test_children_follow_the_policy_of_their_owners_deletion(policy, left):
    async def keep(ctx, obj):
        for name in "ab":
            await ctx.apply(config(name))
        await ctx.prune()

    async def script(world):
        await world.settled()
        await world.client.delete(thing(), propagation=policy)

    def has_ended(world):
        assert not world.list(Thing)
        assert [each.metadata.owner_references for each in world.list(ConfigMap)] == [()] * left

    simulate(operator_of(keep), objects=[thing()], script=script, at_rest=[has_ended], seeds=SEEDS)


def test_a_controller_and_a_source_of_an_optional_kind():
    operator = Operator("optional")

    @operator.source(reads=[Scope(Thing, optional=True)])
    async def count(ctx):
        return len(ctx.list(Thing))

    async def finalize(ctx, obj):
        await ctx.prune()

    @operator.controller(Scope(Thing, optional=True), writes=[Secret], finalize=finalize)
    async def keep(ctx, obj):
        await ctx.apply(Secret(metadata=ObjectMeta(name="far", namespace="default")))

    @operator.singleton(writes=[ConfigMap])
    async def report(ctx):
        await ctx.apply(config("count", things=str(await ctx.read(count))))

    async def script(world):
        async def look():
            await world.settled()
            return stored(world, ConfigMap, "count").data["things"], len(world.list(Secret))

        for _ in range(2):
            assert await look() == ("0", 0)
            await install_crds(world.client, Thing)
            await world.client.create(thing())
            assert await look() == ("1", 1)
            await world.client.delete(Definition(metadata=ObjectMeta(name="things.simulator.test")))

    simulate(operator, objects=[config("other")], script=script, without_crds=[Thing], seeds=SEEDS)


def test_a_renamed_controller_takes_over_finalizers_fields_and_children():
    name = ["old"]

    def make():
        async def keep(ctx, obj):
            await ctx.apply(config("kept", **{now: "x"}))
            await ctx.apply(config(f"of-{now}"))
            await ctx.apply(Secret(metadata=ObjectMeta(name=f"far-{now}", namespace="default")))
            await ctx.prune()

        async def finalize(ctx, obj):
            await ctx.prune()

        now = name[0]
        former = ["old"] * (now == "new")
        return operator_of(
            keep, name=now, writes=[ConfigMap, AnyKind], finalize=finalize, former_names=former
        )

    async def script(world):
        await world.settled()
        async with world.stopped():
            name[0] = "new"
        await world.settled()
        assert stored(world, Thing, "a").metadata.finalizers == ("setpoint.internal/test.new",)
        assert {
            each.metadata.name: dict(each.data) for each in (*world.list(ConfigMap), *world.list(Secret))
        } == {
            "kept": {"new": "x"},
            "of-new": {},
            "far-new": {},
        }
        await world.client.delete(thing())
        await world.settled()
        assert not (world.list(Thing) or world.list(ConfigMap) or world.list(Secret))

    for seed in range(SEEDS):
        name[0] = "old"
        simulate(make, objects=[thing()], script=script, seeds=[seed])
