"""apply: repair (G4), no needless write (G7), and ownership."""

import pytest

from setpoint import ObjectMeta, OwnerReference, from_dict, replace, untyped
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Secret, Service
from setpoint.testing import eventually
from tests.runtime.kit import RawWidget, Widget, WidgetSpec, passes_after, troubles

CONTAINER = {
    "name": "app",
    "image": "app:1",
    "args": ["-x", "-x"],
    "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
    "env": [
        {"name": "A", "value": ""},
        {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    ],
    "resources": {"limits": {"cpu": "1000m", "memory": "1.5Gi"}},
    "securityContext": {},
}
POD = {"containers": [CONTAINER], "volumes": [{"name": "v", "emptyDir": {}}], "hostNetwork": False}
BODIES = {
    Deployment: {
        "spec": {
            "selector": {"matchLabels": {"a": "b"}},
            "template": {"metadata": {"labels": {"a": "b"}}, "spec": POD},
        }
    },
    Service: {"spec": {"ports": [{"port": 80, "targetPort": "http"}], "selector": {"a": "b"}}},
    Secret: {"stringData": {"k": "v"}},
    ConfigMap: {"data": {"odd": "\x7f\x85\u2028\ufffe é 😀", "no": "no"}},
    RawWidget: {"spec": {"deep": {"list": [{"a": None}], "none": [], "map": {}}}, "status": {"ignored": 1}},
    untyped("v1", "Endpoints"): {"subsets": []},
}


def applier(lab, make, **options):
    @lab.operator.singleton(writes=list(BODIES), backoff=(600, 600))
    async def keep(ctx):
        await ctx.apply(make(), **options)


def body_of(lab, kind):
    meta = {"name": "x", "namespace": lab.namespace, "finalizers": ["example.test/a"]}
    return from_dict(kind, {"metadata": meta, **BODIES[kind]})


@pytest.mark.parametrize("kind", BODIES, ids=lambda kind: kind.kind)
async def test_g7_what_the_server_defaulted_and_normalised_is_not_sent_again_after_a_restart(lab, kind):
    applier(lab, lambda: body_of(lab, kind))
    for writes in (1, 0):
        async with lab.run() as run:
            await run.settled()
            assert (run.passes(), run.writes()) == (1, writes)
    if kind is ConfigMap:
        assert (await lab.get(kind, "x")).data == BODIES[kind]["data"]


def container(**changes):
    return {"spec": {"template": {"spec": {"containers": [{**CONTAINER, **changes}]}}}}


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        (Deployment, container(image="theirs:1")),
        (Deployment, container(args=["-y"])),
        (Deployment, container(ports=[{"containerPort": 53}])),
        (Deployment, container(resources={})),
        (Service, {"spec": {"selector": {"a": None}}}),
        (Secret, {"stringData": {"k": "theirs"}}),
        (ConfigMap, {"data": None}),
        (ConfigMap, {"metadata": {"finalizers": None}}),
        (ConfigMap, {"metadata": {"annotations": None}}),
        (RawWidget, {"spec": {"deep": {"list": []}}}),
        (RawWidget, {"spec": {"deep": {"list": None, "none": None, "map": None}}}),
    ],
)
@pytest.mark.parametrize("when", ["running", "down"])
async def test_g4_an_outside_edit_is_repaired(lab, kind, edit, when):
    def content(obj):
        return replace(obj, metadata=replace(obj.metadata, resource_version="1", generation=1))

    applier(lab, lambda: body_of(lab, kind))
    async with lab.run() as run:
        await run.settled()
    good = await lab.get(kind, "x")
    if when == "down":
        await lab.client.patch(good, edit)
    async with lab.run() as run:
        if when == "running":  # its apply was skipped, and is watched all the same
            assert await passes_after(run, lab.client.patch(good, edit)) == 1
        await run.settled()
        assert run.writes() == 1
    now = await lab.get(kind, "x")
    assert now.body["spec"] == good.body["spec"] if kind is RawWidget else content(now) == content(good)


async def test_g4_a_deletion_is_repaired_and_other_fields_are_slept_through_and_kept(lab):
    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def keep(ctx, widget):
        await ctx.apply(lab.config("x", {part.name: "1" for part in widget.spec.parts}))

    await lab.add_widget()
    await lab.edit(Widget, "w", spec={"parts": [{"name": "a"}, {"name": "b"}]})
    async with lab.run() as run:
        assert await passes_after(run, lab.remove(ConfigMap, "x")) == 1
        assert await passes_after(run, lab.edit(ConfigMap, "x", data={"theirs": "1"})) == 0
        await passes_after(run, lab.edit(Widget, "w", spec={"parts": [{"name": "a"}]}))
    assert (await lab.get(ConfigMap, "x")).data == {"a": "1", "theirs": "1"}


async def test_the_names_left_in_a_cluster_never_change(lab):
    async def clean_up(ctx, widget):
        pass

    @lab.operator.controller(Widget, writes=[ConfigMap], name="named", finalize=clean_up)
    async def renamed(ctx, widget):
        await ctx.apply(lab.config("x"))

    widget = await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
    meta = (await lab.get(untyped("v1", "ConfigMap"), "x")).body["metadata"]
    assert [entry["manager"] for entry in meta["managedFields"]] == ["lab.named"]
    assert list(meta["annotations"]) == ["applied.setpoint.internal/lab.named"]
    assert (await lab.get(Widget, "w")).metadata.finalizers == ("setpoint.internal/lab.named",)
    assert [(ref["uid"], ref["controller"]) for ref in meta["ownerReferences"]] == [
        (widget.metadata.uid, True)
    ]


async def test_a_secrets_digest_says_nothing_of_its_values(lab):
    digests = set()
    values = [b"one"]
    applier(lab, lambda: Secret(metadata=lab.meta("x"), data={"k": values[-1]}))
    for value in (b"one", b"two"):
        values.append(value)
        async with lab.run() as run:
            await run.settled()
        stored = await lab.get(Secret, "x")
        assert stored.data == {"k": value}
        digests.add(frozenset(stored.metadata.annotations.items()))
    assert len(digests) == 1


def owned_by(name, uid):
    return [
        OwnerReference(api_version=Widget.api_version, kind="Widget", name=name, uid=uid, controller=True)
    ]


@pytest.mark.parametrize("owners", [[], owned_by("w", "an-earlier-uid")])
async def test_it_adopts_an_orphan_and_what_a_namesake_left(lab, owners):
    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def keep(ctx, widget):
        await ctx.apply(lab.config("x"))

    await lab.add_config("x", owner_references=owners)
    async with lab.run() as run:
        for _ in range(2):
            await lab.remove(Widget, "w")
            widget = await lab.add_widget()
            await run.settled()
            (owner,) = (await lab.get(ConfigMap, "x")).metadata.owner_references
            assert (owner.uid, run.errors()) == (widget.metadata.uid, 0)


@pytest.mark.parametrize("seen", [True, False])
async def test_it_refuses_what_has_another_controller_even_if_the_cache_has_not_seen_that(lab, seen):
    @lab.operator.controller(Widget, writes=[ConfigMap], backoff=(600, 600))
    async def keep(ctx, widget):
        await ctx.apply(lab.config("x", {"k": "ours"}))

    async def theirs():
        lab.tap.events.clear()
        await lab.add_config("x", owner_references=owned_by("rival", "1"))

    if seen:
        await theirs()
    else:
        lab.tap.before.append(theirs)
    await lab.add_widget()
    async with lab.run() as run:
        await eventually(lambda: "x is controlled by Widget rival, so Widget w cannot" in troubles(run))
        assert (await lab.get(ConfigMap, "x")).data == {}
        lab.tap.events.set()
        await lab.edit(ConfigMap, "x", metadata={"ownerReferences": None})
        await run.settled()
    assert (await lab.get(ConfigMap, "x")).data == {"k": "ours"}


async def test_a_second_key_is_an_error_naming_both_until_the_first_lets_go(lab):
    @lab.operator.controller(Widget, writes=[ConfigMap], backoff=(600, 600))
    async def keep(ctx, widget):
        await ctx.apply(lab.config("x", {"by": widget.metadata.name}), owner=None)

    await lab.add_widget("a")
    async with lab.run() as run:
        await run.settled()
        await lab.add_widget("b")
        both = f"applied by both keep Widget {lab.namespace}/a and keep Widget {lab.namespace}/b"
        await eventually(lambda: both in troubles(run))
        assert run.writes() == 1
        await lab.remove(Widget, "a")
        await run.settled()
    assert (await lab.get(ConfigMap, "x")).data == {"by": "b"}


@pytest.mark.parametrize(("key", "fights"), [("first", True), ("second", False)])
async def test_two_controllers_may_share_an_object_but_not_a_field(lab, key, fights):
    applier(lab, lambda: lab.config("x", {"first": "1"}))

    @lab.operator.singleton(writes=[ConfigMap], backoff=(600, 600))
    async def rival(ctx):
        await ctx.apply(lab.config("x", {key: "2"}))

    async with lab.run() as run:
        if fights:
            await eventually(lambda: "data.first of ConfigMap" in troubles(run))
        else:
            await run.settled()
        assert run.writes() == (1 if fights else 2)


async def test_there_is_no_default_owner_across_namespaces_or_of_oneself(lab):
    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def keep(ctx, widget):
        await ctx.apply(ConfigMap(metadata=ObjectMeta(name=lab.namespace, namespace="default")))
        await ctx.apply(Widget(metadata=lab.meta("w"), spec=WidgetSpec(note="set")))

    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        assert run.passes() == 1
    far, own = await lab.client.get(ConfigMap, lab.namespace, namespace="default"), await lab.get(Widget, "w")
    assert (far.metadata.owner_references, own.metadata.owner_references, own.spec.note) == ((), (), "set")


async def test_applying_its_own_object_does_not_bring_it_back(lab):
    @lab.operator.controller(Widget)
    async def keep(ctx, widget):
        await ctx.apply(Widget(metadata=lab.meta("w"), spec=WidgetSpec(note="set")))

    await lab.add_widget()
    lab.tap.before.append(lambda: lab.remove(Widget, "w"))
    async with lab.run() as run:
        await eventually(run.passes)
        assert (await lab.names(Widget), run.errors()) == ([], 0)
