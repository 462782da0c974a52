"""G8, and the other writes' share of G4 and G7."""

import pytest

from setpoint import Condition, Scope, replace, to_dict, with_condition
from setpoint.kinds.core_v1 import ConfigMap, Event
from setpoint.testing import eventually
from tests.runtime.kit import Part, RawWidget, Widget, WidgetStatus, passes_after


async def test_g8_undeclared_fields_survive_inside_list_items_too(lab):
    @lab.operator.controller(Widget)
    async def edit(ctx, widget):
        parts = {part.name: part for part in widget.spec.parts}
        wanted = [replace(parts["b"], size=2), Part(name="new"), parts["a"]]
        await ctx.update(widget, replace(widget, spec=replace(widget.spec, parts=wanted, note=None)))
        ready = Condition(type="Ready", status="True")
        conditions = with_condition(widget.status.conditions, ready, ctx.now())
        await ctx.set_status(widget, replace(widget.status, conditions=conditions))

    parts = [{"name": name, "unknown": name} for name in "abc"]
    made = await lab.client.create(
        RawWidget(metadata=lab.meta("w"), body={"spec": {"note": "x", "unknown": 1, "parts": parts}})
    )
    await lab.client.set_status(
        made, {"unknown": 2, "conditions": [{"type": "Ready", "status": "False", "x": 3}]}
    )
    for writes in (2, 0):
        async with lab.run() as run:
            await run.settled()
            assert (run.passes(), run.writes()) == (1, writes)
    stored = to_dict(await lab.get(RawWidget, "w"))
    assert stored["spec"] == {"unknown": 1, "parts": [{**parts[1], "size": 2}, {"name": "new"}, parts[0]]}
    (condition,) = stored["status"]["conditions"]
    assert (stored["status"]["unknown"], condition["status"], condition["x"]) == (2, "True", 3)


async def test_a_null_inside_json_can_be_written(lab):
    @lab.operator.controller(Widget)
    async def edit(ctx, widget):
        await ctx.update(widget, replace(widget, spec=replace(widget.spec, extra={"a": None})))

    await lab.add_widget(extra={"a": 1})
    async with lab.run() as run:
        await run.settled()
    assert (await lab.get(Widget, "w")).spec.extra == {"a": None}


async def test_set_status_starts_from_the_latest_write_of_the_pass(lab):
    @lab.operator.controller(Widget)
    async def steps(ctx, widget):
        await ctx.set_status(widget, WidgetStatus(size=1, conditions=[Condition(type="Busy", status="True")]))
        await ctx.patch(widget, {"metadata": {"labels": {"a": "b"}}})
        await ctx.set_status(widget, WidgetStatus(size=2))

    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        assert (run.passes(), (await lab.get(Widget, "w")).status) == (1, WidgetStatus(size=2))


async def set_label(ctx, old):
    await ctx.patch(old, {"metadata": {"labels": {"k": "ours"}, "annotations": {"never-there": None}}})


async def update_label(ctx, old):
    await ctx.update(old, replace(old, metadata=replace(old.metadata, labels={"k": "ours"})))


@pytest.mark.parametrize("write", [set_label, update_label])
async def test_g4_written_fields_are_watched_even_if_the_write_was_skipped(lab, write):
    @lab.operator.singleton(writes=[ConfigMap])
    async def keep(ctx):
        await write(ctx, ctx.get(ConfigMap, "c", namespace=lab.namespace, track=False))

    await lab.add_config("c", labels={"k": "ours"})
    async with lab.run() as run:
        assert await passes_after(run, lab.edit(ConfigMap, "c", data={"other": "1"})) == 0
        assert run.writes() == 0
        assert await passes_after(run, lab.edit(ConfigMap, "c", metadata={"labels": {"k": "theirs"}})) == 1
    assert (await lab.get(ConfigMap, "c")).metadata.labels == {"k": "ours"}


@pytest.mark.parametrize(("wake_on", "passes"), [(None, 1), (lambda widget: widget.metadata.generation, 0)])
async def test_g4_its_own_status_is_repaired_unless_wake_on_says_otherwise(lab, wake_on, passes):
    @lab.operator.controller(Widget, wake_on=wake_on)
    async def keep(ctx, widget):
        await ctx.set_status(widget, WidgetStatus(size=1))

    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        assert await passes_after(run, lab.client.set_status(await lab.get(Widget, "w"), None)) == passes
        assert run.writes() == 1 + passes


async def test_g4_what_was_created_or_deleted_is_watched(lab):
    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def keep(ctx, widget):
        await ctx.delete(lab.config("unwanted"))
        if not ctx.get(ConfigMap, "wanted", namespace=lab.namespace, track=False):
            await ctx.create(lab.config("wanted"))

    await lab.add_widget()
    async with lab.run() as run:
        assert await passes_after(run, lab.remove(ConfigMap, "wanted")) == 1
        assert await passes_after(run, lab.add_config("unwanted")) == 1
        assert (await lab.names(ConfigMap), run.writes()) == (["wanted"], 3)


@pytest.mark.parametrize("again", [True, False])
async def test_delete_spares_a_successor_and_does_not_mind_an_absence(lab, again):
    @lab.operator.singleton(writes=[ConfigMap])
    async def remove(ctx):
        await ctx.delete(first)

    async def swap():
        lab.tap.events.clear()
        await lab.remove(ConfigMap, "c")
        if again:
            await lab.add_config("c")

    first = await lab.add_config("c")
    lab.tap.before.append(swap)
    async with lab.run() as run:
        await eventually(run.passes)
        assert (run.errors(), await lab.names(ConfigMap)) == (0, ["c"] * again)


async def test_an_object_can_be_labelled_into_and_out_of_a_scope(lab):
    seen = []

    @lab.operator.singleton(writes=[Scope(ConfigMap, labels={"in": "yes"})])
    async def move(ctx):
        for value in ("yes", None):
            await ctx.patch(lab.config("c"), {"metadata": {"labels": {"in": value}}})
            seen.append(ctx.get(ConfigMap, "c", namespace=lab.namespace) is not None)

    await lab.add_config("c")
    async with lab.run() as run:
        await run.settled()
    assert seen == [True, False]


async def test_an_event_is_on_the_object_and_from_the_operator(lab):
    @lab.operator.controller(Widget)
    async def tell(ctx, widget):
        ctx.event("Seen", "hello", warning=True)

    widget = await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
    (event,) = await lab.client.list(Event, namespace=lab.namespace)
    assert (event.involved_object.uid, event.source.component) == (widget.metadata.uid, "lab")
    assert (event.type, event.reason, event.message) == ("Warning", "Seen", "hello")
