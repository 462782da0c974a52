"""The short way of an apply spares only writes that the general way would not send either (G4, G7)."""

import random

import pytest

from setpoint import ObjectMeta, from_dict
from setpoint._reconcile import context
from setpoint.kinds.core_v1 import ConfigMap, Service
from tests.runtime.kit import Widget, WidgetSpec
from tests.seeds import seed_count

METADATA = {"labels": {"a": "1", "b": "2"}, "annotations": {"note": "n"}}
PORTS = [{"name": "one", "port": 80}, {"name": "two", "port": 81}]
BODIES = {
    ConfigMap: {"data": {"a": "1", "b": "2"}},
    Service: {"spec": {"clusterIP": "None", "ports": PORTS, "selector": {"a": "b", "c": "d"}}},
}
EDITS = [
    (None, {}),
    (None, {"metadata": {"labels": {"a": None}}}),
    (None, {"metadata": {"labels": {"a": "other"}}}),
    (None, {"metadata": {"labels": {"theirs": "1"}}}),
    (None, {"metadata": {"labels": None}}),
    (None, {"metadata": {"annotations": {"note": None}}}),
    (None, {"metadata": {"annotations": None}}),
    (None, {"metadata": {"ownerReferences": None}}),
    (None, {"metadata": {"managedFields": [{}]}}),
    (ConfigMap, {"data": {"a": None}}),
    (ConfigMap, {"data": {"b": "other"}}),
    (ConfigMap, {"data": None}),
    (Service, {"spec": {"ports": PORTS[:1]}}),
    (Service, {"spec": {"ports": PORTS[::-1]}}),
    (Service, {"spec": {"selector": {"a": None}}}),
]


@pytest.mark.parametrize("kind", BODIES, ids=lambda kind: kind.kind)
@pytest.mark.parametrize("seed", range(seed_count(2)))
async def test_what_the_short_way_skips_the_general_way_skips_too(lab, monkeypatch, kind, seed):
    chance, edits = random.Random(seed), [patch for only, patch in EDITS if only in (None, kind)]
    chosen = [[each] for each in edits] if seed == 0 else [chance.sample(edits, 2) for _ in range(12)]
    skipped, sent, skip_apply = set(), set(), context.skip_apply

    def only_ask(pass_, *arguments):
        pass_.state.controller.access.grant(kind, True)
        if skip_apply(pass_, *arguments) is not None:
            skipped.add(pass_.obj.metadata.name)

    @lab.operator.controller(Widget, writes=[kind])
    async def keep(ctx, widget):
        meta = {**METADATA, "name": widget.metadata.name, "namespace": lab.namespace}
        await ctx.apply(from_dict(kind, {"metadata": meta, **BODIES[kind]}))
        if ctx._pass.sent:
            sent.add(widget.metadata.name)

    names = [f"w{number}" for number in range(len(chosen))]
    for name in names:
        await lab.client.create(
            Widget(metadata=ObjectMeta(name=name, namespace=lab.namespace), spec=WidgetSpec())
        )
    async with lab.run() as run:
        await run.settled()
    for name, patches in zip(names, chosen, strict=True):
        for patch in patches:
            await lab.client.patch(await lab.get(kind, name), patch)
    sent.clear()
    monkeypatch.setattr(context, "skip_apply", only_ask)
    async with lab.run() as run:
        await run.settled()
        assert run.errors() == 0
    assert sent and not sent & skipped
    assert seed or "w0" in skipped
