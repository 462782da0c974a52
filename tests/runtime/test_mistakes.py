"""Each mistake gets one message that names the cure."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from setpoint import AnyKind, ObjectMeta, Operator, Requeue, Scope, from_dict, replace
from setpoint._admin import probes
from setpoint._manager import lifespans
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Pod, Secret, Service
from setpoint.testing import eventually
from tests.runtime.kit import Widget, WidgetStatus, troubles


async def fine(ctx, obj):
    pass


async def lacks_the_object(ctx):
    pass


def not_async(ctx, obj):
    pass


async def needs_settings(settings):
    yield


def twice(operator):
    operator.controller(Widget)(fine)
    operator.controller(ConfigMap)(fine)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda op: op.controller(Widget)(not_async), r"not async; write `async def not_async\(ctx, obj\)`"),
        (lambda op: op.controller(Widget, finalize=not_async)(fine), "not_async is not async"),
        (lambda op: op.controller(Widget)(lacks_the_object), "takes the wrong arguments"),
        (lambda op: op.singleton()(fine), r"write `async def fine\(ctx\)`"),
        (lambda op: op.controller(fine), "needs a subclass of Resource"),
        (lambda op: op.controller(Widget, reads=ConfigMap)(fine), r"as in reads=\[ConfigMap\]"),
        (lambda op: op.controller(Widget, name="x" * 61)(fine), "pass name="),
        (lambda op: op.controller(Widget, name="größe")(fine), "pass name="),
        (lambda op: op.controller(Widget, workers=0)(fine), "at least 1"),
        (lambda op: op.controller(Widget, backoff=5)(fine), r"give \(first, longest\)"),
        (lambda op: op.controller(Scope(Widget, cache=False))(fine), "leave that out"),
        (twice, "two controllers named fine"),
        (lambda op: Operator("My Operator"), "lower-case"),
        (lambda op: Scope(Namespace, namespace="a"), "cluster-scoped"),
        (lambda op: Requeue(after="5"), "takes seconds"),
        (lambda op: op.singleton(lacks_the_object), r"write `@operator.singleton\(\)`"),
        (lambda op: op.source(fine), r"write `@operator.source\(\)`"),
        (lambda op: op.source(every=timedelta(seconds=5))(fine), "give seconds above 0"),
        (lambda op: op.source()(fine)(None, 1), r"write `await ctx.read\(fine, ...\)`"),
        (lambda op: op.source()(fine).invalidate(1, 2), "fine got the wrong arguments: too many"),
        (lambda op: op.lifespan(not_async), "is no async generator"),
        (lambda op: op.lifespan(asynccontextmanager(needs_settings)), "no other decorator"),
        (lambda op: op.lifespan(needs_settings), "takes arguments"),
        (lambda op: op.controller(Widget, former_names="old")(fine), r'as in former_names=\["old"\]'),
        (lambda op: Operator("a", rules=[{"verbs": ["get"]}]), "rbac_v1.PolicyRule"),
        (lambda op: Operator("a", defaults={"lease": "a"}), "did you mean lease_name"),
        (lambda op: Scope(Pod, subresources="log"), "a tuple of names"),
    ],
)
def test_at_definition(define, message):
    with pytest.raises((TypeError, ValueError), match=message):
        define(Operator("lab"))


def named(name, namespace):
    return ObjectMeta(name=name, namespace=namespace)


IN_A_PASS = [
    (lambda ctx, w: ctx.get(Pod, "x", namespace="a"), "add Pod to its reads=[...]"),
    (lambda ctx, w: ctx.apply(Namespace(metadata=named("a", None))), "add Namespace to its writes=[...]"),
    (lambda ctx, w: ctx.client.list(Pod), "add Scope(Pod, cache=False) to its reads=[...]"),
    (lambda ctx, w: ctx.list(Service), "use ctx.client"),
    (lambda ctx, w: ctx.get(Namespace, "a", namespace="b"), "cluster-scoped, but was given namespace 'b'"),
    (lambda ctx, w: ctx.list(Namespace, namespace="b"), "cluster-scoped"),
    (lambda ctx, w: ctx.get(Widget, "w"), "pass namespace="),
    (lambda ctx, w: ctx.apply(ConfigMap(metadata=named("x", None))), "namespaced"),
    (
        lambda ctx, w: ctx.get(Secret, "other", namespace="a"),
        "outside Scope(Secret, namespace='a', name='one')",
    ),
    (lambda ctx, w: ctx.list(Secret, namespace="b"), "the namespace b is outside"),
    (lambda ctx, w: ctx.apply(ConfigMap(metadata=named("x", "a"))), "lacks the labels of its Scope (a=b)"),
    (lambda ctx, w: ctx.create(Widget(metadata=named("x", "a")), owner=w), "pass owner=None"),
    (lambda ctx, w: ctx.apply(ConfigMap), "not the class ConfigMap"),
    (lambda ctx, w: ctx.update(w, replace(w, status=WidgetStatus(size=1))), "use set_status"),
    (lambda ctx, w: ctx.patch(w, {"status": {"size": 1}}), "use set_status"),
    (lambda ctx, w: ctx.set_status(w, w.spec), "Widget.status takes WidgetStatus, not WidgetSpec"),
    (lambda ctx, w: ctx.list(Widget, view=lambda other: ctx.now()), "cannot use ctx"),
    (lambda ctx, w: ctx.list(Widget, view=lambda other: iter(other.spec.parts)), "wrap it in tuple"),
    (lambda ctx, w: ctx.prune([ConfigMap]), "each argument of prune needs a subclass of Resource"),
    (lambda ctx, w: ctx.prune(Namespace), "add Namespace to its writes=[...]"),
    (lambda ctx, w: ctx.served(Pod), "add Scope(Pod, optional=True) to its reads=[...]"),
    (lambda ctx, w: ctx.apply(w, release="spec.size"), "as in release=['spec.size']"),
    (lambda ctx, w: ctx.delete(w, propagation="orphan"), "Orphan"),
    (lambda ctx, w: ctx.use(fine), "put @operator.lifespan on it"),
    (lambda ctx, w: ctx.read(fine), "put its @operator.source() on it"),
    (lambda ctx, w: 5, "return None or Requeue"),
]


async def test_in_a_pass(lab):
    reads = [Namespace, Scope(Secret, namespace="a", name="one"), Scope(Service, cache=False)]

    @lab.operator.controller(
        Widget, reads=reads, writes=[Scope(ConfigMap, labels={"a": "b"})], backoff=(600, 600)
    )
    async def wrong(ctx, widget):
        result = IN_A_PASS[widget.spec.size][0](ctx, widget)
        return await result if hasattr(result, "__await__") else result

    await lab.add_widget()
    async with lab.run() as run:
        for number, (_, message) in enumerate(IN_A_PASS):
            await lab.edit(Widget, "w", spec={"size": number})
            await eventually(lambda: run.errors() == number + 1)  # noqa: B023
            assert message in troubles(run)
    assert not lab.tap.writes


async def test_with_sources_and_verbs(lab):
    @lab.operator.source(reads=[ConfigMap])
    async def writer(ctx, name):
        await ctx.client.create(lab.config(name))

    mistakes = [
        (lambda ctx: ctx.read(writer), "writer got the wrong arguments: missing a required argument: 'name'"),
        (
            lambda ctx: ctx.read(writer, {"a": 1}),
            "argument 1 of the source writer is a dict, which is not hashable",
        ),
        (lambda ctx: ctx.read(writer, "a"), "the source writer can only read"),
        (lambda ctx: ctx.apply(lab.config("a")), "needs the verb create"),
        (lambda ctx: ctx.client.create(lab.config("a")), "write of a ConfigMap needs the verb create"),
        (lambda ctx: ctx.client.delete(lab.config("a")), "needs the verb delete"),
        (
            lambda ctx: ctx.apply(
                from_dict(AnyKind, {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}})
            ),
            "or its manifest a namespace",
        ),
    ]
    limited = Scope(ConfigMap, verbs=("get", "list", "watch", "patch"))

    @lab.operator.controller(Widget, writes=[limited, AnyKind], backoff=(600, 600))
    async def wrong(ctx, widget):
        await mistakes[widget.spec.size][0](ctx)

    await lab.add_widget()
    async with lab.run() as run:
        for number, (_, message) in enumerate(mistakes):
            await lab.edit(Widget, "w", spec={"size": number})
            await eventually(lambda message=message: message in troubles(run))
    assert not lab.tap.writes


async def test_a_lifespan_that_hangs_before_its_yield_is_named(lab, caplog, monkeypatch):
    monkeypatch.setattr(lifespans, "_SLOW_SECONDS", 0.01)
    lab.operator.singleton()(lacks_the_object)

    @lab.operator.lifespan
    async def pool():
        await asyncio.Event().wait()
        yield

    async with lab.run() as run:
        await eventually(lambda: "the lifespan pool has not yielded" in caplog.text)
        assert probes.unready(run._manager) == ["the lifespan pool has not yielded yet"]


async def test_a_context_is_good_for_one_pass(lab):
    kept = []

    @lab.operator.singleton(writes=[ConfigMap])
    async def leak(ctx):
        kept.append(ctx)

    async with lab.run() as run:
        await run.settled()
        with pytest.raises(ValueError, match="pass has ended"):
            kept[0].list(ConfigMap)
        with pytest.raises(ValueError, match="pass has ended"):
            await kept[0].apply(lab.config("x"))


async def test_an_index_that_captures_works_and_is_warned_of_once(lab, caplog):
    found = []

    @lab.operator.controller(Widget)
    async def wasteful(ctx, widget):
        for size in range(120):
            found.extend(ctx.list(Widget, index=(lambda other, size=size: [other.spec.size == size], True)))

    widget = await lab.add_widget(size=110)
    async with lab.run() as run:
        await run.settled()
    assert (found, caplog.text.count("index=(function, value)")) == ([widget], 1)
