"""G1 and G2, and what each outcome of a pass leads to."""

import asyncio
from collections import Counter

import pytest

from setpoint import Pending, Requeue, replace
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually
from tests.runtime.kit import Widget, WidgetStatus, caught_up, passes_after, troubles


async def test_g1_whatever_wakes_an_object_it_is_in_one_pass_at_a_time(lab):
    inside, most, gate = Counter(), Counter(), asyncio.Event()

    @lab.operator.controller(Widget, reads=[ConfigMap])
    async def gather(ctx, widget):
        name = widget.metadata.name
        ctx.list(ConfigMap, namespace=lab.namespace)
        inside[name] += 1
        most[name] = max(most[name], inside[name])
        await gate.wait()
        inside[name] -= 1

    await lab.add_widget("a")
    await lab.add_widget("b")
    async with lab.run() as run:
        await eventually(lambda: inside.total() == 2)
        for number in range(10):
            await lab.add_config(f"c{number}")
        await lab.edit(Widget, "a", spec={"size": 1})
        await lab.remove(Widget, "b")
        await lab.add_widget("b")  # a namesake must wait too
        await caught_up(run)
        gate.set()
        await run.settled()
        assert most == {"a": 1, "b": 1}
        assert run.passes() == 4


async def test_g1_a_write_that_a_failed_pass_left_behind_ends_before_the_next_pass(lab):
    gate, entered, failed = asyncio.Event(), [], []

    async def fail():
        await asyncio.sleep(0.01)
        failed.append(True)
        raise RuntimeError("no")

    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def both(ctx, widget):
        entered.append(gate.is_set())
        if len(entered) == 1:
            await asyncio.gather(ctx.apply(lab.config("child")), fail())

    lab.tap.before.append(gate.wait)
    await lab.add_widget()
    async with lab.run() as run:
        await eventually(lambda: failed)
        await asyncio.sleep(0.2)
        gate.set()
        await run.settled()
    assert entered == [False, True]


async def test_g2_pending_goes_through_except_exception_and_waits_for_what_was_read(lab, caplog):
    found = []

    def look_up(ctx):
        try:
            config = ctx.get(ConfigMap, "settings", namespace=lab.namespace)
            if config is None:
                raise Pending("no settings yet")
            return config.data["where"]
        except Exception:
            return "default"

    @lab.operator.controller(Widget, reads=[ConfigMap])
    async def install(ctx, widget):
        async def step():
            found.append(look_up(ctx))

        async with asyncio.TaskGroup() as group:
            group.create_task(step())

    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        await asyncio.sleep(0.1)  # a back-off would have run it several times by now
        assert (run.passes(), run.errors(), found) == (1, 0, [])
        assert "pending: no settings yet" in troubles(run)
        assert await passes_after(run, lab.add_config("settings", {"where": "here"})) == 1
    assert found == ["here"]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_g2_no_pass_starts_before_its_caches_are_filled(lab):
    seen = []

    @lab.operator.controller(Widget, reads=[ConfigMap])
    async def look(ctx, widget):
        seen.append(ctx.get(ConfigMap, "settings", namespace=lab.namespace) is not None)

    @lab.operator.controller(Widget)
    async def unhindered(ctx, widget):
        pass

    await lab.add_config("settings")
    await lab.add_widget()
    lab.tap.lists.clear()
    async with lab.run() as run:
        await eventually(lambda: run.passes(controller="unhindered"))
        lab.tap.lists.set()
        await run.settled()
    assert seen == [True]


@pytest.mark.parametrize("first", [Requeue(after=0), Requeue(after=0.02), Pending("soon", after=0.02)])
async def test_a_timer_runs_it_again(lab, first):
    outcomes = [first, None]

    @lab.operator.controller(Widget)
    async def twice(ctx, widget):
        if isinstance(outcome := outcomes.pop(0), Pending):
            raise outcome
        return outcome

    await lab.add_widget()
    async with lab.run() as run:
        await eventually(lambda: run.passes() == 2)
        assert run.errors() == 0


@pytest.mark.parametrize("error", [RuntimeError("boom"), SystemExit(3), asyncio.CancelledError()])
async def test_an_exception_is_logged_with_its_key_retried_and_stops_nothing_else(lab, caplog, error):
    tries = Counter()

    @lab.operator.controller(Widget, workers=1)
    async def flaky(ctx, widget):
        tries[widget.metadata.name] += 1
        if widget.metadata.name == "bad" and tries["bad"] <= 3:
            raise error

    await lab.add_widget("good")
    await lab.add_widget("bad")
    async with lab.run() as run:
        await run.settled()
        assert (tries, run.errors()) == ({"good": 1, "bad": 4}, 3)
    for delay in (0.005, 0.01, 0.02):
        assert f"[flaky Widget {lab.namespace}/bad] failed, will retry in {delay} s" in caplog.text


async def test_a_failed_pass_keeps_the_old_subscriptions_and_a_good_one_drops_them(lab):
    @lab.operator.controller(Widget, reads=[ConfigMap], backoff=(600, 600))
    async def follow(ctx, widget):
        if widget.spec.size:
            raise RuntimeError("before any read")
        ctx.get(ConfigMap, widget.spec.note, namespace=lab.namespace)

    await lab.add_widget(note="a")
    async with lab.run() as run:
        await run.settled()
        await lab.edit(Widget, "w", spec={"size": 1})
        await eventually(lambda: run.errors() == 1)
        await lab.add_config("a")
        await eventually(lambda: run.errors() == 2)
        await lab.edit(Widget, "w", spec={"size": 0, "note": "b"})
        assert await passes_after(run, lab.remove(ConfigMap, "a")) == 0
        assert await passes_after(run, lab.add_config("b")) == 1


async def test_a_pass_is_cut_off_at_its_timeout(lab):
    @lab.operator.controller(Widget, timeout=0.02, backoff=(600, 600))
    async def stuck(ctx, widget):
        await asyncio.Event().wait()

    await lab.add_widget()
    async with lab.run() as run:
        await eventually(lambda: "longer than its timeout of 0.02 s" in troubles(run))


async def test_an_object_that_is_gone_gets_no_pass_and_leaves_nothing(lab):
    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def busy(ctx, widget):
        ctx.get(ConfigMap, "x", namespace=lab.namespace, view=lambda config: config.data)
        ctx.list(ConfigMap, labels={"a": "b"})
        await ctx.apply(lab.config("child"))
        return Requeue(after=600)

    await lab.add_widget()
    async with lab.run() as run:
        assert await passes_after(run, lab.remove(Widget, "w")) == 0
        runtime = run._manager
        assert not runtime.controllers[0].keys and not list(runtime.journal) and not runtime.journal.weight
        for informer in runtime.cluster.cache.informers.values():
            assert not informer.store.topics.by_key and not any(
                each.topics for each in informer.store.lists.queries.values()
            )


async def test_finalize_runs_instead_until_it_returns_none(lab):
    calls = []

    async def clean_up(ctx, widget):
        calls.append("finalize")
        if ctx.get(ConfigMap, "in-use", namespace=lab.namespace):
            raise Pending("still in use")

    @lab.operator.controller(Widget, reads=[ConfigMap], finalize=clean_up, wake_on=lambda widget: widget.spec)
    async def keep(ctx, widget):
        calls.append(widget.metadata.finalizers)
        await ctx.set_status(widget, WidgetStatus(size=1))

    await lab.add_config("in-use")
    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        assert calls == [("setpoint.internal/lab.keep",)]
        assert await passes_after(run, lab.edit(Widget, "w", metadata={"finalizers": None})) == 1
        await passes_after(run, lab.remove(Widget, "w"))
        assert await lab.names(Widget) == ["w"]
        await passes_after(run, lab.remove(ConfigMap, "in-use"))
        assert await lab.names(Widget) == []
        assert (calls[2:], run.errors()) == (["finalize"] * 2, 0)


async def test_a_pass_that_deletes_its_own_object_is_followed_by_finalize(lab):
    finalized = []

    async def clean_up(ctx, widget):
        finalized.append(widget.metadata.name)

    @lab.operator.controller(Widget, finalize=clean_up)
    async def expire(ctx, widget):
        await ctx.delete(widget)

    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
    assert (finalized, await lab.names(Widget)) == (["w"], [])


async def test_without_finalize_an_object_being_deleted_gets_ordinary_passes(lab):
    @lab.operator.controller(Widget, wake_on=lambda widget: widget.spec.size)
    async def by_hand(ctx, widget):
        change = ctx.remove_finalizer if widget.metadata.deletion_timestamp else ctx.add_finalizer
        await change(await change(widget, "example.test/mine"), "example.test/mine")

    await lab.client.create(Widget(metadata=lab.meta("w", finalizers=["example.test/theirs"])))
    async with lab.run() as run:
        assert await passes_after(run, lab.edit(Widget, "w", spec={"note": "no reason to run"})) == 0
        assert await passes_after(run, lab.edit(Widget, "w", spec={"size": 2})) == 1
        assert await passes_after(run, lab.remove(Widget, "w")) == 1
        assert (await lab.get(Widget, "w")).metadata.finalizers == ("example.test/theirs",)
        assert run.writes() == 2


@pytest.mark.parametrize(("priority", "order"), [(None, "bdca"), (lambda widget: widget.spec.size, "cabd")])
async def test_at_start_priority_goes_first_and_then_what_changed_last(lab, priority, order):
    seen = []

    @lab.operator.controller(Widget, workers=1, priority=priority)
    async def note(ctx, widget):
        seen.append(widget.metadata.name)

    for name, size in zip("abcd", (5, 1, 9, 1), strict=True):
        await lab.add_widget(name, size=size)
    await lab.edit(Widget, "b", spec={"note": "edited while it was down"})
    async with lab.run() as run:
        await run.settled()
    assert "".join(seen) == order


async def test_a_singleton_runs_at_start_and_as_its_reads_change(lab):
    @lab.operator.singleton(reads=[Widget], writes=[ConfigMap])
    async def total(ctx):
        await ctx.apply(lab.config("total", {"n": str(sum(ctx.list(Widget, view=lambda w: w.spec.size)))}))

    async with lab.run() as run:
        assert await passes_after(run, lab.add_widget(size=3)) == 1
        stored = await lab.get(ConfigMap, "total")
        assert (stored.data, stored.metadata.owner_references, run.passes()) == ({"n": "3"}, (), 2)


async def test_concurrent_writes_to_one_object_do_not_conflict(lab):
    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def many(ctx, widget):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.patch(widget, {"metadata": {"labels": {"a": "b"}}}))
            group.create_task(ctx.add_finalizer(widget, "example.test/mine"))
            group.create_task(ctx.set_status(widget, WidgetStatus(size=1)))
            for number in range(5):
                group.create_task(ctx.apply(lab.config(f"c{number}")))

    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        assert (run.passes(), run.writes(), len(lab.tap.writes)) == (1, 8, 8)


async def test_cancelling_lets_a_pass_finish(lab):
    entered = asyncio.Event()

    @lab.operator.controller(Widget)
    async def slow(ctx, widget):
        entered.set()
        await asyncio.sleep(0.05)
        await ctx.update(widget, replace(widget, spec=replace(widget.spec, note="finished")))

    await lab.add_widget()
    task = asyncio.create_task(lab.operator.run(client=lab.client))
    await entered.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await lab.get(Widget, "w")).spec.note == "finished"
