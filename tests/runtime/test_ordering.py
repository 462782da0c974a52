"""G6 and G7 when watch events come late, or overtake the answers to writes."""

import asyncio

import pytest

from setpoint import Requeue, Scope, replace, untyped
from setpoint._client.errors import Unreachable
from setpoint._model.schema import crd_for
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually
from tests.runtime.kit import Widget, WidgetStatus, caught_up, passes_after

RawConfig = untyped("v1", "ConfigMap")

WRITES = {
    "apply": lambda ctx, lab, old: ctx.apply(lab.config("c", {"k": "ours"})),
    "patch": lambda ctx, lab, old: ctx.patch(old, {"data": {"k": "ours"}}),
    "update": lambda ctx, lab, old: ctx.update(old, replace(old, data={**old.data, "k": "ours"})),
    "finalizer": lambda ctx, lab, old: ctx.add_finalizer(old, "example.test/mine"),
    "delete": lambda ctx, lab, old: ctx.delete(old),
}


def writer(lab, verb):
    """A controller that reads the ConfigMap `c` and writes it. Returns the data that each pass read."""
    seen = []

    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def write(ctx, widget):
        old = ctx.get(ConfigMap, "c", namespace=lab.namespace)
        seen.append(old and dict(old.data))
        if old is not None:
            await WRITES[verb](ctx, lab, old)

    return seen


async def test_g6_a_write_shows_at_once_in_every_model_and_scope_and_late_events_do_not_undo_it(lab):
    seen, bystander = [], []

    def look(ctx):
        typed = ctx.get(ConfigMap, "c", namespace=lab.namespace, view=lambda config: config.data["k"])
        raw = ctx.list(RawConfig, namespace=lab.namespace, view=lambda config: config.body["data"]["k"])
        assert raw == (() if typed is None else (typed,))
        return typed

    @lab.operator.controller(Widget, writes=[ConfigMap], wake_on=lambda widget: None)
    async def write(ctx, widget):
        lab.tap.events.clear()
        for value in "12":
            made = await ctx.create(lab.config("c", {"k": value}))
            seen.append(look(ctx))
            await ctx.patch(made, {"data": {"k": value * 2}})
            seen.append(look(ctx))
            await ctx.delete(made)
            seen.append(look(ctx))
        await asyncio.sleep(0.01)

    @lab.operator.singleton(reads=[Scope(RawConfig, namespace=lab.namespace)])
    async def other(ctx):
        bystander.append(look(ctx))

    async with lab.run() as run:
        await passes_after(run, lab.add_widget())
        assert seen == ["1", "11", None, "2", "22", None]
        assert bystander[-1] is None
        bystander.clear()
        lab.tap.events.set()
        stores = [informer.store for informer in run._manager.cluster.cache.informers.values()]
        await eventually(lambda: not any(store.tombstones for store in stores))
        await run.settled()
        assert (bystander, len(seen)) == ([], 6)


async def test_g6_no_duplicate_child_while_the_watch_is_behind(lab):
    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def spawn(ctx, widget):
        lab.tap.events.clear()
        if not ctx.list(ConfigMap, namespace=lab.namespace):
            await ctx.create(lab.config("", generate_name="child-"))
        return Requeue(after=0) if run.passes() < 3 else None

    await lab.add_widget()
    async with lab.run() as run:
        await eventually(lambda: run.passes() == 4)
    assert len(await lab.names(ConfigMap)) == 1


async def test_g6_no_duplicate_child_after_a_lost_answer(lab):
    async def lose():
        raise Unreachable("reset", sent=True)

    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def spawn(ctx, widget):
        lab.tap.events.clear()
        if not ctx.list(ConfigMap, namespace=lab.namespace):
            await ctx.create(lab.config("", generate_name="child-"))

    lab.tap.after.append(lose)
    await lab.add_widget()
    async with lab.run() as run:
        await eventually(lambda: run.passes() == 2)
    assert len(await lab.names(ConfigMap)) == 1


async def test_g6_no_duplicate_child_if_the_unanswered_create_lands_late(lab):
    send, late = lab.tap.request, []

    async def request(method, *rest):
        if method == "POST" and not late:
            late.append(rest)
            raise Unreachable("reset", sent=True)
        if method == "POST":
            await send(method, *late[0])
        return await send(method, *rest)

    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def spawn(ctx, widget):
        if not ctx.list(ConfigMap, namespace=lab.namespace):
            await ctx.create(lab.config("", generate_name="child-"))

    lab.tap.request = request
    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
    assert len(await lab.names(ConfigMap)) == 1


async def test_g6_holds_across_api_versions(lab):
    first, second = (untyped(f"lab.example.test/{version}", "Twin") for version in ("v1", "v2"))
    crd = crd_for(first)
    crd["spec"]["versions"].append({**crd["spec"]["versions"][0], "name": "v2", "storage": False})
    await lab.client.apply(untyped(crd["apiVersion"], crd["kind"], namespaced=False)(body=crd))
    seen = []

    @lab.operator.singleton(writes=[first], reads=[second])
    async def write(ctx):
        lab.tap.events.clear()
        made = await ctx.create(first(metadata=lab.meta("t")))
        seen.append(ctx.get(second, "t", namespace=lab.namespace).body["apiVersion"])
        await ctx.delete(made)
        seen.append(ctx.get(second, "t", namespace=lab.namespace))

    async with lab.run() as run:
        await eventually(run.passes)
    assert seen == ["lab.example.test/v2", None]


@pytest.mark.parametrize("echo", ["late", "early"])
@pytest.mark.parametrize("verb", WRITES)
async def test_g7_own_writes_wake_other_keys_but_not_the_writer(lab, verb, echo):
    writer(lab, verb)

    @lab.operator.singleton(reads=[ConfigMap])
    async def other(ctx):
        ctx.get(ConfigMap, "c", namespace=lab.namespace)

    async def hold_events():
        lab.tap.events.clear()

    await lab.add_config("c")
    async with lab.run() as run:
        await run.settled()
        if echo == "late":
            lab.tap.before.append(hold_events)
        else:
            lab.tap.after.append(lambda: caught_up(run))
        await lab.add_widget()
        await eventually(lambda: run.passes(controller="write"))
        lab.tap.events.set()
        await lab.add_config("marker")  # once this is seen, the echo has been
        await run.settled()
        assert (run.passes(controller="write"), run.passes(controller="other"), run.writes()) == (1, 2, 1)


@pytest.mark.parametrize("verb", WRITES)
async def test_g7_a_change_just_before_our_write_is_not_hidden_by_its_answer(lab, verb):
    seen = writer(lab, verb)

    async def slip_in():
        lab.tap.events.clear()
        await lab.edit(ConfigMap, "c", data={"theirs": "1"})

    await lab.add_config("c")
    await lab.add_widget()
    lab.tap.before.append(slip_in)
    async with lab.run() as run:
        await eventually(lambda: run.passes() == 2)  # with the watch still held back
        lab.tap.events.set()
        await run.settled()
        assert (run.passes(), run.errors()) == (2, 0)
    assert seen[1] is None if verb == "delete" else seen[1]["theirs"] == "1"


@pytest.mark.parametrize("verb", ["apply", "patch", "update"])
async def test_g7_a_change_just_after_our_write_wakes_us_even_if_it_overtakes_the_answer(lab, verb):
    seen = writer(lab, verb)

    async def undo():
        await lab.edit(ConfigMap, "c", data={"k": "theirs"})
        await caught_up(run)

    await lab.add_config("c")
    await lab.add_widget()
    lab.tap.after.append(undo)
    async with lab.run() as run:
        await run.settled()
    assert seen == [{}, {"k": "theirs"}]
    assert (await lab.get(ConfigMap, "c")).data == {"k": "ours"}


@pytest.mark.parametrize("verb", ["apply", "patch"])
async def test_g8_apply_and_patch_win_against_a_busy_writer(lab, verb):
    writer(lab, verb)
    await lab.add_config("c")
    await lab.add_widget()
    lab.tap.before += [
        lambda n=n: lab.edit(ConfigMap, "c", data={"n": str(n), "k": "theirs"}) for n in range(5)
    ]
    async with lab.run() as run:
        await run.settled()
        assert run.passes() == run._manager.controllers[0].stats.outcomes["done"] == 2
    assert (await lab.get(ConfigMap, "c")).data == {"n": "4", "k": "ours"}


async def test_g8_set_status_never_overwrites_a_newer_change_and_is_retried_quietly(lab, caplog):
    @lab.operator.controller(Widget)
    async def count(ctx, widget):
        size = widget.status.size if widget.status else 0
        if size in (0, 10):
            await ctx.set_status(widget, WidgetStatus(size=size + 1))

    async def slip_in():
        lab.tap.events.clear()
        await lab.client.set_status(widget, WidgetStatus(size=10))

    widget = await lab.add_widget()
    lab.tap.before.append(slip_in)
    async with lab.run() as run:
        await eventually(lambda: run.passes() == 2)
    assert (await lab.get(Widget, "w")).status.size == 11
    assert [status for _, _, status in lab.tap.writes] == [409, 200]
    assert not [record for record in caplog.records if record.levelname in ("WARNING", "ERROR")]


async def test_g7_writes_through_the_client_count_as_another_writers(lab):
    @lab.operator.controller(Widget)
    async def label(ctx, widget):
        if not widget.metadata.labels:
            await ctx.client.patch(widget, {"metadata": {"labels": {"a": "b"}}})

    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        assert run.passes() == 2
