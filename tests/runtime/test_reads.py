"""G3, G5 and G9, and the reading half of G4."""

import asyncio
import time
from dataclasses import dataclass

import pytest

from setpoint import DecodeError, LabelSelector, LabelSelectorRequirement, Scope
from setpoint._cache import warming
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import eventually
from tests.runtime.kit import RawWidget, Widget, caught_up, passes_after, troubles


@dataclass(eq=False)
class Tally:
    """Equal only to itself, so that a view can capture it and stay the same view."""

    count: int = 0

    def of(self, value):
        self.count += 1
        return value


def notes(widget):
    return [widget.spec.note]


async def test_g3_a_view_wakes_only_when_its_value_changes_and_the_cause_is_recorded(lab, caplog):
    caplog.set_level("DEBUG", "setpoint")
    calls = Tally()

    @lab.operator.controller(Widget, reads=[ConfigMap])
    async def follow(ctx, widget):
        ctx.get(
            ConfigMap,
            "pool",
            namespace=lab.namespace,
            view=lambda c: calls.of({"ready": c.data.get("ready")}),
        )

    for name in "abc":
        await lab.add_widget(name)
    async with lab.run() as run:
        await run.settled()
        assert calls.count == 0  # not for an absent object
        assert await passes_after(run, lab.add_config("pool")) == 3
        assert await passes_after(run, lab.edit(ConfigMap, "pool", data={"heartbeat": "1"})) == 0
        assert await passes_after(run, lab.edit(ConfigMap, "pool", data={"ready": "3"})) == 3
    assert calls.count == 3  # once an event, for all readers together
    assert f'ConfigMap {lab.namespace}/pool changed (ready: <missing> -> "3")' in caplog.text


async def test_g3_captures_are_pinned_at_the_read(lab):
    @lab.operator.controller(Widget, reads=[ConfigMap])
    async def follow(ctx, widget):
        keys = []
        for key in ("a", "b"):
            ctx.get(ConfigMap, "one", namespace=lab.namespace, view=lambda c: c.data.get(key))  # noqa: B023
            keys.append(key)
        ctx.get(ConfigMap, "two", namespace=lab.namespace, view=lambda c: [c.data.get(each) for each in keys])
        keys[:], key = ["z"], "z"

    await lab.add_config("one")
    await lab.add_config("two")
    await lab.add_widget()
    async with lab.run() as run:
        for name in ("one", "two"):
            for key, passes in (("a", 1), ("b", 1), ("z", 0)):
                assert await passes_after(run, lab.edit(ConfigMap, name, data={key: "1"})) == passes


async def test_g3_a_view_that_raises_wakes_its_reader(lab):
    @lab.operator.controller(Widget, reads=[ConfigMap], backoff=(600, 600))
    async def follow(ctx, widget):
        ctx.get(ConfigMap, "c", namespace=lab.namespace, view=lambda config: config.data["key"])

    await lab.add_config("c", {"key": "1"})
    await lab.add_widget()
    async with lab.run() as run:
        await run.settled()
        await lab.edit(ConfigMap, "c", data={"key": None})
        await eventually(lambda: "KeyError: 'key'" in troubles(run))
        await lab.edit(ConfigMap, "c", data={"key": "1"})
        await run.settled()
        assert (run.passes(), run.errors()) == (3, 1)


async def test_g3_a_secrets_values_stay_out_of_the_recorded_cause(lab, caplog):
    caplog.set_level("DEBUG", "setpoint")

    @lab.operator.controller(Widget, reads=[Secret])
    async def follow(ctx, widget):
        ctx.get(Secret, "s", namespace=lab.namespace)
        ctx.get(Secret, "s", namespace=lab.namespace, view=lambda secret: secret.data["k"].decode())

    await lab.client.create(Secret(metadata=lab.meta("s"), data={"k": b"first-value"}))
    await lab.add_widget()
    async with lab.run() as run:
        assert await passes_after(run, lab.edit(Secret, "s", stringData={"k": "other-value"})) == 1
    assert "data.k: <hidden> -> <hidden>" in caplog.text
    assert not any(text in caplog.text for text in ("-value", "Zmlyc3Q", "b3RoZXI"))


async def test_g4_what_was_found_missing_is_watched_unless_it_is_untracked(lab):
    seen = []

    @lab.operator.controller(Widget, reads=[ConfigMap])
    async def follow(ctx, widget):
        ctx.get(ConfigMap, "tracked", namespace=lab.namespace)
        figure = ctx.get(
            ConfigMap, "figure", namespace=lab.namespace, view=lambda c: c.data["n"], track=False
        )
        seen.append((figure, len(ctx.list(ConfigMap, namespace=lab.namespace, track=False))))

    await lab.add_widget()
    async with lab.run() as run:
        assert await passes_after(run, lab.add_config("figure", {"n": "7"})) == 0
        assert await passes_after(run, lab.add_config("tracked")) == 1
        assert await passes_after(run, lab.remove(ConfigMap, "tracked")) == 1
    assert seen == [(None, 0), ("7", 2), ("7", 1)]


async def test_g4_a_change_between_the_read_and_the_end_of_the_pass_is_not_lost(lab):
    seen, gate = [], asyncio.Event()

    @lab.operator.controller(Widget, reads=[ConfigMap])
    async def slow(ctx, widget):
        seen.append(ctx.get(ConfigMap, "c", namespace=lab.namespace) is not None)
        await gate.wait()

    await lab.add_widget()
    async with lab.run() as run:
        await eventually(lambda: seen)
        await lab.add_config("c")
        await caught_up(run)
        gate.set()
        await run.settled()
    assert seen == [False, True]


async def test_a_list_is_sorted_and_wakes_only_for_its_result(lab):
    seen = []
    tiers = LabelSelector(
        match_expressions=[LabelSelectorRequirement(key="tier", operator="In", values=["a", "b"])]
    )

    @lab.operator.singleton(reads=[ConfigMap])
    async def follow(ctx):
        seen.append(ctx.list(ConfigMap, labels=tiers, view=lambda c: c.data["n"], keep=lambda n: n != "0"))

    await lab.add_config("z", {"n": "1"}, labels={"tier": "a"})
    await lab.add_config("y", {"n": "2"}, labels={"tier": "b"})
    async with lab.run() as run:
        assert await passes_after(run, lab.add_config("x", {"n": "3"}, labels={"tier": "c"})) == 0
        assert await passes_after(run, lab.add_config("w", {"n": "0"}, labels={"tier": "a"})) == 0
        assert await passes_after(run, lab.edit(ConfigMap, "z", metadata={"labels": {"tier": "b"}})) == 0
        assert await passes_after(run, lab.edit(ConfigMap, "x", metadata={"labels": {"tier": "a"}})) == 1
        assert await passes_after(run, lab.edit(ConfigMap, "y", data={"n": "0"})) == 1
    assert seen == [("2", "1"), ("3", "2", "1"), ("3", "1")]


async def test_an_index_wakes_the_readers_of_the_old_and_the_new_value(lab):
    members = {}

    @lab.operator.controller(Scope(ConfigMap, namespace=lab.namespace), reads=[Widget])
    async def group(ctx, config):
        name = config.metadata.name
        members[name] = ctx.list(Widget, index=(notes, name), view=lambda widget: widget.metadata.name)

    for name in "abc":
        await lab.add_config(name)
    async with lab.run() as run:
        assert await passes_after(run, lab.add_widget(note="a")) == 1
        assert await passes_after(run, lab.edit(Widget, "w", spec={"note": "b"})) == 2
    assert members == {"a": (), "b": ("w",), "c": ()}


async def test_a_scope_narrows_the_cache(lab):
    seen = []
    scopes = [Scope(ConfigMap, namespace=lab.namespace, labels={"tier": tier}) for tier in "ab"]

    @lab.operator.singleton(reads=scopes)
    async def follow(ctx):
        found = ctx.get(ConfigMap, "y", namespace=lab.namespace)
        seen.append((found is not None, ctx.list(ConfigMap, view=lambda config: config.metadata.name)))

    await lab.add_config("y")
    await lab.add_config("z", labels={"tier": "a"})
    async with lab.run() as run:
        await passes_after(run, lab.edit(ConfigMap, "y", metadata={"labels": {"tier": "b"}}))
    assert seen == [(False, ("z",)), (True, ("y", "z"))]


async def test_g5_readers_share_objects_and_none_can_change_them(lab):
    got, results = [], []

    @lab.operator.controller(Widget)
    async def meddle(ctx, widget):
        got.append(ctx.get(Widget, "a", namespace=lab.namespace))
        for result in (
            ctx.get(Widget, "a", namespace=lab.namespace, view=notes),
            ctx.list(Widget, view=notes)[0],
        ):
            results.append(list(result))
            result.append("mine")  # a view's mutable result is the reader's own copy

    await lab.add_widget("a", extra={"weights": [{"n": 1}]})
    await lab.add_widget("b")
    async with lab.run() as run:
        await run.settled()
    assert got[0] is got[1]
    assert results == [[None]] * 4
    with pytest.raises(TypeError, match="immutable"):
        got[0].spec.extra["weights"][0]["n"] = 2
    with pytest.raises(AttributeError):
        got[0].spec.extra["weights"].append({})
    with pytest.raises(AttributeError):
        got[0].spec.size = 1


async def test_g9_a_misfit_harms_only_the_passes_that_would_have_read_it(lab, caplog):
    own, outcomes = [], {}
    reads = {
        "get": lambda ctx: ctx.get(Widget, "bad", namespace=lab.namespace),
        "view": lambda ctx: ctx.get(Widget, "bad", namespace=lab.namespace, view=notes),
        "list": lambda ctx: ctx.list(Widget, labels={"tier": "b"}),
        "index": lambda ctx: ctx.list(Widget, index=(notes, "any")),
        "spared-get": lambda ctx: ctx.get(Widget, "good", namespace=lab.namespace),
        "spared-labels": lambda ctx: ctx.list(Widget, labels={"tier": "a"}, index=(notes, "any")),
        "spared-namespace": lambda ctx: ctx.list(Widget, namespace="elsewhere"),
        "spared-model": lambda ctx: ctx.list(RawWidget),
    }

    @lab.operator.controller(Widget)
    async def itself(ctx, widget):
        own.append(widget.metadata.name)

    @lab.operator.controller(Scope(ConfigMap, namespace=lab.namespace), reads=[Widget])
    async def reader(ctx, config):
        try:
            reads[config.metadata.name](ctx)
            outcomes[config.metadata.name] = "fine"
        except DecodeError as error:
            outcomes[config.metadata.name] = str(error)

    await lab.add_widget("good")
    await lab.client.create(
        RawWidget(metadata=lab.meta("bad", labels={"tier": "b"}), body={"spec": {"size": "x"}})
    )
    for name in reads:
        await lab.add_config(name)
    async with lab.run() as run:
        await run.settled()
        problem = (
            f"Widget {lab.namespace}/bad does not fit the model Widget: spec.size: Expected `int`, got `str`"
        )
        assert outcomes == {name: "fine" if name.startswith("spared") else problem for name in reads}
        assert own == ["good"] and caplog.text.count(problem) == 1
        await lab.edit(RawWidget, "bad", spec={"size": 1})
        await run.settled()
    assert (set(outcomes.values()), own) == ({"fine"}, ["good", "bad"])


class Cell:
    """A view pins a copy of a list that it captures, but not of this."""


@pytest.mark.parametrize("indexed", [False, True])
async def test_a_slow_first_list_lets_the_loop_turn(lab, monkeypatch, indexed):
    monkeypatch.setattr(warming, "READ_SECONDS", 0.002)
    monkeypatch.setattr(warming, "SLICE_SECONDS", 0.002)
    turns, decoded_in, found = Cell(), Cell(), []
    turns.value, decoded_in.value = 0, []

    def slow(config):
        decoded_in.value.append(turns.value)
        time.sleep(0.001)
        return "all"

    async def count_turns():
        while True:
            turns.value += 1
            await asyncio.sleep(0)

    @lab.operator.singleton(reads=[Scope(ConfigMap, namespace=lab.namespace)])
    async def count(ctx):
        found.append(len(ctx.list(ConfigMap, **({"index": (slow, "all")} if indexed else {"view": slow}))))

    await asyncio.gather(*(lab.add_config(f"n{number}") for number in range(40)))
    counting = asyncio.create_task(count_turns())
    async with lab.run() as run:
        await eventually(lambda: found)
        await run.settled()
        assert (found, len(decoded_in.value), run.errors()) == ([40], 40, 0)
    counting.cancel()
    assert max(map(decoded_in.value.count, decoded_in.value)) < 20
