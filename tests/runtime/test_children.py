"""What becomes of a pass's children: pruning, adoption, deletion of their owner, and handing fields over."""

import logging

import pytest

from setpoint import Invalid, NotOurs, ObjectMeta, Operator, OwnerReference, Scope, from_dict
from setpoint._reconcile import fights
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Event, Service
from setpoint.kinds.rbac_v1 import ClusterRole, RoleBinding, RoleRef
from setpoint.testing import eventually
from tests.runtime.kit import Widget, caught_up, passes_after, troubles


def own(lab, **narrowing):
    return Scope(Widget, namespace=lab.namespace, **narrowing)


def deployment(lab, container=None, app="a", **spec):
    pod = {"containers": [{"name": "main", "image": "i", **(container or {})}]}
    template = {"metadata": {"labels": {"app": app}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template, **spec}
    return from_dict(Deployment, {"metadata": {"name": "d", "namespace": lab.namespace}, "spec": spec})


def applying(lab, kind, make, **options):
    @lab.operator.controller(own(lab), writes=[Scope(kind, namespace=lab.namespace)])
    async def keep(ctx, widget):
        await ctx.apply(make(widget), **options)


async def test_prune_deletes_only_what_this_key_applied(lab):
    role = ClusterRole(metadata=ObjectMeta(name=lab.namespace))

    async def clean_up(ctx, widget):
        await ctx.prune()

    @lab.operator.controller(own(lab), writes=[ConfigMap, ClusterRole], finalize=clean_up)
    async def keep(ctx, widget):
        name = widget.metadata.name
        if widget.spec.note == "early":
            return
        for number in range(widget.spec.size):
            await ctx.apply(lab.config(f"{name}-{number}"))
        if widget.spec.size == 2:
            await ctx.apply(lab.config(f"{name}-free"), owner=None)
            if not ctx.exists(ConfigMap, f"{name}-made", namespace=lab.namespace):
                await ctx.create(lab.config(f"{name}-made"))
        if name == "a":
            await ctx.apply(role)
        await ctx.prune()

    await lab.add_widget("a", size=2)
    await lab.add_widget("b", size=1)
    async with lab.run() as run:
        await passes_after(run, lab.edit(Widget, "a", spec={"size": 0, "note": "early"}))
        assert await lab.names(ConfigMap) == ["a-0", "a-1", "a-free", "a-made", "b-0"]
    await lab.edit(Widget, "a", spec={"size": 1, "note": None})
    async with lab.run() as run:
        await run.settled()
        assert (await lab.names(ConfigMap), run.writes()) == (["a-0", "a-free", "a-made", "b-0"], 1)
        for name in "ab":
            await passes_after(run, lab.remove(Widget, name))
        assert await lab.names(ConfigMap) == ["a-free", "a-made"]
        assert lab.namespace not in [each.metadata.name for each in await lab.client.list(ClusterRole)]


async def test_a_child_from_before_owner_annotations_is_not_written_again(lab):
    """The digest is that of the first release, and no annotation is added to what exists."""
    role = ClusterRole(metadata=ObjectMeta(name=lab.namespace))
    first = Operator("lab")

    @first.controller(own(lab), writes=[ClusterRole], name="keep")
    async def before(ctx, widget):
        await ctx.apply(role, owner=None)

    @lab.operator.controller(own(lab), writes=[ClusterRole])
    async def keep(ctx, widget):
        await ctx.apply(role)
        await ctx.prune()

    await lab.add_widget()
    for operator, writes in ((first, 1), (lab.operator, 0)):
        async with lab.run(operator) as run:
            await run.settled()
            assert run.writes() == writes
    await lab.client.delete(role)


async def test_an_orphaned_child_stays_orphaned_though_its_event_comes_first(lab):
    applying(lab, ConfigMap, lambda _: lab.config("child"))
    widget = await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        (store,) = run._manager.controllers[0].stores
        store.observe = lambda events: None  # the owner's watch is behind
        await lab.client.delete(widget, propagation="Orphan")
        await lab.edit(ConfigMap, "child", metadata={"ownerReferences": None})
        await eventually(lambda: "is being deleted, so it gets no children" in troubles(run))
    assert (await lab.get(ConfigMap, "child")).metadata.owner_references == ()


async def test_a_foreground_deletion_gets_no_new_children(lab):
    @lab.operator.controller(own(lab), writes=[ConfigMap])
    async def keep(ctx, widget):
        if not ctx.exists(ConfigMap, "child", namespace=lab.namespace):
            await ctx.create(lab.config("child"))

    widget = await lab.add_widget()
    async with lab.run() as run:
        await passes_after(run, lab.client.delete(widget, propagation="Foreground"))
        await passes_after(run, lab.remove(ConfigMap, "child"))
    assert await lab.names(ConfigMap) == []


@pytest.mark.parametrize(
    ("labels", "adopt", "taken"),
    [({}, None, False), ({}, True, True), ({"ours": "yes"}, None, True), ({"ours": "yes"}, False, False)],
)
async def test_a_strangers_object_is_taken_as_adopt_says(lab, labels, adopt, taken):
    refusals = []

    @lab.operator.controller(own(lab), writes=[Scope(ConfigMap, labels={"ours": "yes"})])
    async def keep(ctx, widget):
        try:
            await ctx.apply(lab.config("a", {"k": "ours"}, labels={"ours": "yes"}), adopt=adopt)
        except NotOurs as error:
            refusals.append(error)

    await lab.add_config("a", {"k": "theirs"}, labels=labels)
    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
    assert ((await lab.get(ConfigMap, "a")).data["k"], bool(refusals)) == (
        ("ours", False) if taken else ("theirs", True)
    )


async def test_adopt_false_refuses_what_someone_else_made_for_the_same_owner(lab):
    @lab.operator.controller(own(lab), writes=[ConfigMap], backoff=(600, 600))
    async def keep(ctx, widget):
        for name in ("ours", "theirs"):
            await ctx.apply(lab.config(name, {"size": str(widget.spec.size)}), adopt=False)

    uid = (await lab.add_widget()).metadata.uid
    owner = OwnerReference(api_version=Widget.api_version, kind="Widget", name="w", uid=uid, controller=True)
    await lab.add_config("theirs", owner_references=[owner])
    async with lab.run() as run:
        await eventually(lambda: "theirs exists, and was not made by this controller" in troubles(run))
        await lab.edit(ConfigMap, "ours", metadata={"managedFields": [{}]})
        await lab.edit(Widget, "w", spec={"size": 1})

        async def is_still_ours():
            return (await lab.get(ConfigMap, "ours")).data == {"size": "1"}

        await eventually(is_still_ours)
    assert not (await lab.get(ConfigMap, "theirs")).data


async def test_a_released_field_keeps_its_value(lab):
    @lab.operator.controller(own(lab), writes=[Deployment])
    async def keep(ctx, widget):
        wanted = deployment(lab, {"image": f"i:{widget.spec.size}"}, replicas=3)
        await ctx.apply(wanted, release=["spec.replicas"] if widget.spec.note else [])

    await lab.add_widget()
    async with lab.run() as run:
        await passes_after(run, lab.edit(Widget, "w", spec={"note": "autoscaled", "size": 1}))
        assert (await lab.get(Deployment, "d")).spec.replicas == 3
        scale = lab.client.patch(deployment(lab), {"spec": {"replicas": 7}}, subresource="scale")
        assert await passes_after(run, scale) == 0
        await passes_after(run, lab.edit(Widget, "w", spec={"size": 2}))
        assert (await lab.get(Deployment, "d")).spec.replicas == 7
        await passes_after(run, lab.remove(Deployment, "d"))
        assert (await lab.get(Deployment, "d")).spec.replicas == 3


async def test_recreate_is_for_immutable_fields_only(lab):
    applying(lab, Deployment, lambda w: deployment(lab, app=w.spec.note, replicas=w.spec.size), recreate=True)
    await lab.add_widget(note="a")
    async with lab.run() as run:
        await run.settled()
        first = await lab.get(Deployment, "d")
        await lab.edit(Widget, "w", spec={"note": "b", "size": -1})
        await eventually(lambda: "Invalid" in troubles(run))
        assert (await lab.get(Deployment, "d")).metadata.uid == first.metadata.uid
        await lab.edit(Widget, "w", spec={"size": 1})
        await run.settled()
    assert (await lab.get(Deployment, "d")).spec.selector.match_labels == {"app": "b"}


async def test_former_names_and_managers_are_taken_over(lab):
    async def nothing(ctx, widget):
        pass

    first, finalized = Operator("lab"), []

    @first.controller(own(lab), writes=[ConfigMap], finalize=nothing)
    async def old(ctx, widget):
        if widget.metadata.name == "w":
            await ctx.apply(lab.config("kept", {"stays": "1", "goes": "1"}))
            await ctx.apply(lab.config("dropped"))

    async def note(ctx, widget):
        finalized.append(widget.metadata.name)

    takeovers = {"former_names": ["old"], "former_managers": ["helm"]}

    @lab.operator.controller(own(lab), writes=[ConfigMap], finalize=note, **takeovers)
    async def new(ctx, widget):
        await ctx.apply(lab.config("kept", {"stays": "1"}))
        await ctx.prune()

    await lab.add_widget()
    await lab.add_widget("going")
    async with lab.run(first) as run:
        await run.settled()
    await lab.remove(Widget, "going")
    await lab.client.apply(lab.config("kept", {"helms": "1"}), field_manager="helm")
    await lab.client.apply(lab.config("kept", {"users": "1"}), field_manager="user")
    async with lab.run() as run:
        await run.settled()
    assert (await lab.get(ConfigMap, "kept")).data == {"stays": "1", "users": "1"}
    assert (await lab.names(ConfigMap), await lab.names(Widget), finalized) == (["kept"], ["w"], ["going"])
    assert (await lab.get(Widget, "w")).metadata.finalizers == ("setpoint.internal/lab.new",)
    with pytest.raises(TypeError, match="both new and other claim the name old"):
        lab.operator.controller(Widget, name="other", former_names=["old"])(nothing)


async def test_only_what_is_in_the_way_of_an_apply_is_removed(lab):
    env = [{"name": "A", "value": "ours"}, {"name": "B", "value": "b"}]
    applying(lab, Deployment, lambda _: deployment(lab, {"env": env}))
    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        reference = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
        edited = [env[1], {"name": "THEIRS", "value": "1"}, reference]
        container = {"name": "main", "image": "i", "env": edited, "workingDir": "/theirs"}
        await passes_after(
            run, lab.edit(Deployment, "d", spec={"template": {"spec": {"containers": [container]}}})
        )
        stored = await lab.get(Deployment, "d")
        (main,) = stored.spec.template.spec.containers
        values = {each.name: each.value for each in main.env}
        assert (values, main.working_dir) == ({"A": "ours", "B": "b", "THEIRS": "1"}, "/theirs")
        assert [name for name in values if name != "THEIRS"] == ["A", "B"]
        del env[0]
        await passes_after(run, lab.edit(Widget, "w", spec={"size": 1}))
    assert "A" not in [
        each.name for each in (await lab.get(Deployment, "d")).spec.template.spec.containers[0].env
    ]


async def test_an_apply_that_is_invalid_in_itself_removes_nothing(lab):
    refusals = []

    @lab.operator.controller(own(lab), writes=[Service])
    async def keep(ctx, widget):
        spec = {"ports": [{"name": "web", "port": 80, "targetPort": widget.spec.size}]}
        try:
            await ctx.apply(
                from_dict(Service, {"metadata": {"name": "s", "namespace": lab.namespace}, "spec": spec})
            )
        except Invalid as error:
            refusals.append(error)

    await lab.add_widget(size=80)
    async with lab.run() as run:
        await run.settled()
        before = await lab.get(Service, "s")
        await passes_after(run, lab.edit(Widget, "w", spec={"size": 99999}))
    assert refusals and await lab.get(Service, "s") == before


async def test_a_default_inside_an_atomic_struct_causes_no_write(lab):
    role = RoleRef(api_group="", kind="Role", name="r")
    applying(lab, RoleBinding, lambda _: RoleBinding(metadata=lab.meta("b"), role_ref=role))
    await lab.add_widget()
    for writes in (1, 0):
        async with lab.run() as run:
            await run.settled()
            assert run.writes() == writes


@pytest.mark.parametrize("use", ["none", "metadata", "status", "passed on"])
async def test_the_status_of_a_writes_result_wakes_only_who_may_use_it(lab, use):
    async def drop(ctx, widget):
        await ctx.apply(deployment(lab))

    async def metadata(ctx, widget):
        made = await ctx.apply(deployment(lab))
        ctx.log.debug("made %s", made.metadata.uid)

    async def status(ctx, widget):
        assert (await ctx.apply(deployment(lab))).status is not None

    async def passed_on(ctx, widget):
        made = await ctx.apply(deployment(lab))
        repr(made)

    function = {"none": drop, "metadata": metadata, "status": status, "passed on": passed_on}[use]
    lab.operator.controller(own(lab), writes=[Deployment])(function)
    await lab.add_widget()
    async with lab.run() as run:
        change = lab.client.patch(deployment(lab), {"status": {"replicas": 1}}, subresource="status")
        assert await passes_after(run, change) == (use in ("status", "passed on"))


async def test_a_pass_scales_through_the_subresource(lab):
    seen = []

    @lab.operator.singleton(writes=[Scope(Deployment, namespace=lab.namespace)])
    async def scale(ctx):
        seen.append((await ctx.patch(made, {"spec": {"replicas": 4}}, subresource="scale")).spec.replicas)

    made = await lab.client.create(deployment(lab))
    async with lab.run() as run:
        assert await passes_after(run, lab.edit(Deployment, "d", spec={"replicas": 1})) == 1
    assert seen == [4, 4]


async def test_a_fight_is_slowed_and_names_the_other_manager(lab, caplog, monkeypatch):
    monkeypatch.setattr(fights, "FREE_REPAIRS", 3)
    monkeypatch.setattr(fights, "_FIRST_DELAY", 25)
    applying(lab, ConfigMap, lambda _: lab.config("sign", {"says": "open"}))
    await lab.add_widget()
    async with lab.run() as run:
        for _ in range(4):
            await run.settled()
            await lab.client.apply(lab.config("sign", {"says": "closed"}), field_manager="rival")
        await caught_up(run)
        assert run._manager.controllers[0]._held
        (warning,) = [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]
        assert (
            f"the field manager rival keeps changing data.says of ConfigMap {lab.namespace}/sign" in warning
        )
        await lab.edit(Widget, "w", spec={"size": 1})  # other work does not wait
        await run.settled(timeout=20)
    assert (await lab.get(ConfigMap, "sign")).data["says"] == "open"


@pytest.mark.parametrize("while_stopped", [False, True])
async def test_an_object_that_leaves_the_scope_loses_the_finalizer(lab, while_stopped):
    finalized = []

    async def clean_up(ctx, widget):
        finalized.append(widget)

    @lab.operator.controller(own(lab, labels="!ignored"), finalize=clean_up)
    async def keep(ctx, widget):
        pass

    async def leave():
        await lab.edit(Widget, "w", metadata={"labels": {"ignored": "yes"}})

    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        if not while_stopped:
            await passes_after(run, leave())
    if while_stopped:
        await leave()
        async with lab.run() as run:
            await run.settled()
    assert ((await lab.get(Widget, "w")).metadata.finalizers, finalized) == ((), [])
    assert [each.reason for each in await lab.client.list(Event, namespace=lab.namespace)] == ["LeftScope"]


async def test_an_unclaimed_finalizer_gets_a_warning(lab, caplog):
    applying(lab, ConfigMap, lambda _: lab.config("a"))
    await lab.client.create(Widget(metadata=lab.meta("w", finalizers=["setpoint.internal/lab.gone"])))
    async with lab.run() as run:
        await run.settled()
    assert "no controller will remove the finalizer setpoint.internal/lab.gone" in caplog.text


async def test_a_child_that_is_let_go_loses_its_owner_annotation(lab):
    role = ClusterRole(metadata=ObjectMeta(name=lab.namespace))

    @lab.operator.controller(own(lab), writes=[ClusterRole])
    async def keep(ctx, widget):
        await (ctx.apply(role, owner=None) if widget.spec.note == "free" else ctx.apply(role))

    async def marks():
        stored = await lab.client.get(ClusterRole, lab.namespace)
        return [name for name in stored.metadata.annotations if name.startswith("owner.")]

    await lab.add_widget("a")
    async with lab.run() as run:
        await run.settled()
        assert await marks()
        await passes_after(run, lab.edit(Widget, "a", spec={"note": "free"}))
        assert not await marks()
