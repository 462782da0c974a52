"""What a plan says of each write is what the operator then does."""

import random

import pytest

from setpoint import AlreadyExists, Client, NotFound, ObjectMeta, Operator, Scope, from_dict, replace
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Container, Namespace, Pod, PodSpec, Service
from tests.plan.kit import Shelf, ShelfStatus, actions, plan_of
from tests.seeds import seed_count


def deployment(namespace, *, app="a", replicas=None, strategy=None, env=()):
    container = {"name": "app", "image": "example.test/app", "env": [{"name": e, "value": "1"} for e in env]}
    template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template}
    spec["strategy"] = strategy and {"type": strategy}
    return from_dict(Deployment, {"metadata": {"name": "web", "namespace": namespace}, "spec": spec})


def applying(obj, options=None, **how):
    operator = Operator("shop")

    @operator.controller(Shelf, writes=[type(obj)], **(options or {}))
    async def keep(ctx, shelf):
        await ctx.apply(obj, **how)

    return operator


async def test_a_finalizer_a_child_a_status_and_a_condition_add_up(planner):
    operator = Operator("shop")

    async def finalize(ctx, shelf):
        await ctx.prune()

    @operator.controller(Shelf, writes=[ConfigMap], finalize=finalize, condition="Ready")
    async def keep(ctx, shelf):
        made = await ctx.apply(ConfigMap(metadata=planner.meta("a"), data={"size": str(shelf.spec.size)}))
        assert made.metadata.uid and ctx.get(ConfigMap, "a", namespace=planner.namespace) == made
        await ctx.set_status(shelf, ShelfStatus(size=shelf.spec.size))
        await ctx.patch(shelf, {"metadata": {"labels": {"seen": "yes"}}})

    await planner.shelf()
    assert actions(await planner.plan_and_run(operator)) == ["create ConfigMap a", "update Shelf a"]
    assert (await planner.plan(operator)).changes == []
    shelf = await planner.shelf(size=2)
    assert actions(await planner.plan_and_run(operator)) == ["update ConfigMap a", "update Shelf a"]
    await planner.client.delete(shelf)
    assert actions(await planner.plan_and_run(operator)) == ["delete ConfigMap a", "delete Shelf a"]


async def test_taking_over_from_another_manager_shows_the_fields_that_go(planner):
    await planner.shelf()
    await planner.client.apply(deployment(planner.namespace, replicas=3, env="AB"), field_manager="go")
    operator = applying(deployment(planner.namespace, env="BC"), {"former_managers": ["go"]})
    (change,) = (await planner.plan_and_run(operator)).changes
    assert [each["name"] for each in change.after["spec"]["template"]["spec"]["containers"][0]["env"]] == [
        *"BC"
    ]
    assert change.after["spec"]["replicas"] == 1


async def test_a_released_field_keeps_its_value(planner):
    await planner.shelf()
    await planner.run(applying(deployment(planner.namespace, replicas=3)))
    operator = applying(deployment(planner.namespace, replicas=2, env="A"), release=["spec.replicas"])
    (change,) = (await planner.plan_and_run(operator)).changes
    assert change.after["spec"]["replicas"] == 3


async def test_what_is_in_the_way_of_an_apply_is_shown_to_go(planner):
    await planner.shelf()
    await planner.run(applying(deployment(planner.namespace)))
    plan = await planner.plan_and_run(applying(deployment(planner.namespace, strategy="Recreate")))
    assert plan.changes[0].after["spec"]["strategy"] == {"type": "Recreate"}


async def test_an_immutable_field_fails_the_pass_or_replaces_the_object(planner):
    await planner.shelf()
    await planner.run(applying(deployment(planner.namespace)))
    refused = await planner.plan(applying(deployment(planner.namespace, app="b")))
    assert refused.changes == [] and "immutable" in refused.failed[0].reason
    plan = await planner.plan_and_run(applying(deployment(planner.namespace, app="b"), recreate=True))
    assert actions(plan) == ["replace Deployment web"] and plan.changes[0].checked


async def test_objects_in_a_planned_namespace_are_still_checked(planner):
    operator, home, port = Operator("shop"), f"{planner.namespace}-new", 80

    @operator.singleton(writes=[Namespace, Scope(Service, namespace=home)])
    async def keep(ctx):
        await ctx.apply(Namespace(metadata=ObjectMeta(name=home)))
        spec = {"ports": [{"port": port}]}
        made = await ctx.apply(
            from_dict(Service, {"metadata": {"name": "a", "namespace": home}, "spec": spec})
        )
        await ctx.patch(made, {"metadata": {"labels": {"a": "b"}}})

    port = 99999
    assert "between 1 and 65535" in (await planner.plan(operator)).failed[0].reason
    port = 80
    assert actions(await planner.plan_and_run(operator)) == [f"create Namespace {home}", "create Service a"]


@pytest.mark.parametrize("exists", [True, False])
async def test_the_server_judges_a_later_write_too(planner, exists):
    operator = Operator("shop")

    @operator.singleton(writes=[ConfigMap])
    async def keep(ctx):
        made = await ctx.apply(ConfigMap(metadata=planner.meta("a"), data={"a": "1"}))
        await ctx.patch(made, {"data": {"no spaces": "2"}})

    if exists:
        await planner.client.create(ConfigMap(metadata=planner.meta("a")))
    plan = await planner.plan(operator)
    assert "Invalid" in plan.failed[0].reason and plan.changes[0].after["data"] == {"a": "1"}


async def test_scaling(planner):
    operator = Operator("shop")

    @operator.controller(Shelf, writes=[Deployment])
    async def grow(ctx, shelf):
        assert (await ctx.patch(shelf, {"spec": {"replicas": 4}}, subresource="scale")).spec.size == 4
        web = await ctx.patch(
            ctx.get(Deployment, "web", namespace=planner.namespace), {"spec": {"paused": True}}
        )
        assert (await ctx.patch(web, {"spec": {"replicas": 0}}, subresource="scale")).spec.replicas == 0

    await planner.shelf()
    await planner.client.create(deployment(planner.namespace))
    assert actions(await planner.plan_and_run(operator)) == ["update Deployment web", "update Shelf a"]


async def test_the_client_reads_back_its_writes_and_so_does_one_that_the_pass_opens(planner):
    operator, where = Operator("shop"), {"namespace": planner.namespace}

    @operator.singleton(writes=[Scope(ConfigMap, cache=False)])
    async def keep(ctx):
        new = await ctx.client.create(ConfigMap(metadata=planner.meta("new", labels={"a": "1"})))
        with pytest.raises(AlreadyExists):
            await ctx.client.create(new)
        await ctx.client.delete(await ctx.client.get(ConfigMap, "old", **where))
        async with Client(kubeconfig=planner.cluster.kubeconfig) as own:
            await own.update(new, replace(new, data={"b": "2"}))
            with pytest.raises(NotFound):
                await own.get(ConfigMap, "old", **where)
        assert [each.data for each in await ctx.client.list(ConfigMap, labels="a=1", **where)] == [{"b": "2"}]
        assert await ctx.client.list(ConfigMap, labels="a=2", **where) == ()

    old = await planner.client.create(ConfigMap(metadata=planner.meta("old", labels={"a": "1"})))
    plan = await planner.plan(operator)
    assert (actions(plan), plan.failed) == (["create ConfigMap new", "delete ConfigMap old"], [])
    assert await planner.client.list(ConfigMap, **where) == (old,)


async def test_a_deletion_waits_for_finalizers_and_a_passing_object_is_no_change(planner):
    operator = Operator("shop")

    @operator.singleton(writes=[Shelf, ConfigMap])
    async def keep(ctx):
        await ctx.delete(await ctx.create(ConfigMap(metadata=planner.meta("brief"))))
        await ctx.delete(ctx.get(Shelf, "a", namespace=planner.namespace))
        assert ctx.get(Shelf, "a", namespace=planner.namespace).metadata.deletion_timestamp

    await planner.shelf(finalizers=("example.test/hold",))
    plan = await planner.plan(operator)
    assert (actions(plan), plan.failed) == (["delete Shelf a"], [])
    assert plan.changes[0].note == "it then waits for example.test/hold"


async def test_what_someone_else_changes_meanwhile_is_not_put_down_to_the_plan(planner):
    operator = Operator("shop")

    @operator.controller(Shelf)
    async def keep(ctx, shelf):
        shelf = await ctx.patch(shelf, {"metadata": {"labels": {"first": "1"}}})
        await planner.client.patch(shelf, {"spec": {"size": 9}})
        await ctx.patch(shelf, {"metadata": {"labels": {"second": "2"}}})

    await planner.shelf()
    (change,) = (await planner.plan(operator)).changes
    assert change.before["spec"] == change.after["spec"] == {"size": 9}
    assert change.after["metadata"]["labels"] == {"first": "1", "second": "2"}


async def test_an_eviction_is_a_deletion_and_a_command_is_refused(planner):
    operator = Operator("shop")
    spec = PodSpec(containers=(Container(name="main", image="none"),))
    pod = await planner.client.create(Pod(metadata=planner.meta("a"), spec=spec))

    @operator.singleton(writes=[Scope(Pod, cache=False)])
    async def drain(ctx):
        await ctx.client.evict(pod)
        await ctx.client.exec(pod, ["true"])

    plan = await planner.plan(operator)
    assert actions(plan) == ["delete Pod a"] and "has no dry run" in plan.failed[0].reason
    assert await planner.client.list(Pod, namespace=planner.namespace) == (pod,)


async def test_another_cluster_is_planned_too(planner):
    operator = Operator("shop")
    config = planner.cluster.kubeconfig.read_text().replace("127.0.0.1", "localhost")

    @operator.singleton(writes=[Scope(ConfigMap, namespace=planner.namespace, remote=True)])
    async def keep(ctx):
        await ctx.cluster(config, name="edge").apply(ConfigMap(metadata=planner.meta("far")))

    plan = await plan_of(operator, planner.cluster)
    assert [(each.action, each.cluster) for each in plan.changes] == [("create", "edge")]
    assert await planner.client.list(ConfigMap, namespace=planner.namespace) == ()


@pytest.mark.parametrize("seed", range(seed_count(8)))
async def test_any_run_of_writes_to_one_object_is_foretold(planner, seed):
    chance, operator, passes = random.Random(seed), Operator("shop"), []
    steps = [(chance.choice("aaapusd"), chance.sample("ABCD", 2), chance.randint(1, 9)) for _ in range(6)]

    @operator.singleton(writes=[Deployment])
    async def write(ctx):
        passes.append(ctx.dry_run)
        for verb, names, number in steps if passes.count(ctx.dry_run) == 1 else ():
            web = ctx.get(Deployment, "web", namespace=planner.namespace)
            if verb == "a" or web is None:
                await ctx.apply(
                    deployment(planner.namespace, env=names, replicas=number if number % 2 else None)
                )
            elif verb == "p":
                await ctx.patch(web, {"metadata": {"labels": {names[0]: "1", names[1]: None}}})
            elif verb == "u":
                await ctx.update(web, replace(web, spec=replace(web.spec, min_ready_seconds=number)))
            elif verb == "s":
                await ctx.set_status(web, replace(web.status, replicas=number))
            else:
                await ctx.delete(web)

    if seed % 2:
        await planner.client.create(deployment(planner.namespace, env="E"))
    await planner.plan_and_run(operator)
