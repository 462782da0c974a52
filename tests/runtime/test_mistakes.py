"""Each mistake gets one message that names the cure."""

import pytest

from setpoint import ObjectMeta, Operator, Requeue, Scope, replace
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Pod, Secret, Service
from setpoint.testing import eventually
from tests.runtime.kit import Widget, WidgetStatus, troubles


async def fine(ctx, obj):
    pass


async def lacks_the_object(ctx):
    pass


def not_async(ctx, obj):
    pass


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
