"""What controllers of one operator can share: a queue, observers, and the source of their Events."""

import asyncio

import pytest

from setpoint import Operator, Scope
from setpoint._model.errors import DefinitionError
from setpoint.kinds.core_v1 import ConfigMap, Event, Secret
from tests.runtime.kit import RawWidget, Widget


async def test_one_queue_orders_two_kinds_and_bounds_their_passes(lab):
    for name in "135":
        await lab.add_widget(f"n{name}")
    for name in "246":
        await lab.add_config(f"n{name}")
    steps = []

    async def note(ctx, obj):
        steps.append(obj.metadata.name[1])
        await asyncio.sleep(0.001)
        steps.append(obj.metadata.name[1])

    for kind in (Widget, ConfigMap):
        own, shared = Scope(kind, namespace=lab.namespace), {"queue": "both", "workers": 1}
        lab.operator.controller(own, name=kind.kind, priority=lambda obj: obj.metadata.name, **shared)(note)
    async with lab.run() as run:
        await run.settled()
        assert "".join(steps) == "665544332211"
        await lab.add_config("n7")
        await run.settled()
        assert (run.passes(controller="Widget"), run.passes(controller="ConfigMap")) == (3, 4)


def test_controllers_that_share_a_queue_must_agree():
    async def rest(ctx, obj): ...

    operator = Operator("x")
    operator.controller(Widget, name="a", queue="q")(rest)
    with pytest.raises(DefinitionError, match="a and b share the queue q; give them the same workers="):
        operator.controller(ConfigMap, name="b", queue="q", workers=2)(rest)


async def test_an_observer_sees_each_change_that_wakes_nobody(lab, caplog):
    await lab.add_widget(size=1)
    seen = []

    @lab.operator.controller(Scope(Widget, namespace=lab.namespace), wake_on=lambda widget: None)
    async def rest(ctx, widget):
        assert seen

    @lab.operator.observer(Widget)
    def note(old, new):
        seen.append((old and old.spec.size, new and new.spec.size))
        if len(seen) == 2:
            raise ValueError("a mistake")

    async with lab.run() as run:
        await run.settled()
        for size in (2, 3):
            await lab.edit(Widget, "w", spec={"size": size})
        await run.settled()
        assert (run.passes(), run.errors()) == (1, 0)
        for size in ("unfit", 4):
            await lab.client.patch(await lab.get(RawWidget, "w"), {"spec": {"size": size}})
        await lab.remove(Widget, "w")
        await run.settled()
    assert seen == [(None, 1), (1, 2), (2, 3), (None, 4), (4, None)]
    assert "note failed on a change of a Widget" in caplog.text


async def test_an_observer_needs_a_cached_kind(lab):
    @lab.operator.singleton()
    async def rest(ctx): ...

    lab.operator.observer(Secret)(print)
    with pytest.raises(DefinitionError, match="print observes Secret, which no controller caches"):
        await lab.operator.run(client=lab.client)


async def test_events_may_have_a_source_that_could_not_name_an_operator(lab):
    operator = Operator("lab", event_source="The Lab")

    @operator.controller(Scope(Widget, namespace=lab.namespace))
    async def greet(ctx, widget):
        ctx.event("Seen", "hello")

    await lab.add_widget()
    async with lab.run(operator) as run:
        await run.settled()
    [event] = await lab.client.list(Event, namespace=lab.namespace)
    assert event.source.component == "The Lab"
