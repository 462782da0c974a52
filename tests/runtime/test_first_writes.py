"""The short ways of a new child and of a first status send just what the general ways would."""

import json

import pytest

from setpoint import Condition, from_dict, untyped
from setpoint._client import bodies
from setpoint._reconcile.writes import apply
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import eventually
from tests.runtime.kit import Widget, WidgetStatus, troubles

POD = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
CHILDREN = {
    "plain": (ConfigMap, {"data": {"a": "1\u2028"}}),
    "annotated": (ConfigMap, {"metadata": {"annotations": {"n": "1"}, "labels": {"a": "b"}, "uid": "old"}}),
    "secret": (Secret, {"stringData": {"a": "1"}}),
    "nested": (Deployment, {"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": POD}}),
    "untyped": (untyped("v1", "ConfigMap"), {"data": {"a": "1"}}),
}


def recording(lab):
    """The bodies of the writes, from now on."""
    sent, request = [], lab.tap.request

    async def record(method, path, body, *rest):
        sent.extend([json.loads(body)] if method == "PATCH" else [])
        return await request(method, path, body, *rest)

    lab.tap.request = record
    return sent


@pytest.mark.parametrize(("kind", "body"), CHILDREN.values(), ids=CHILDREN)
async def test_a_new_child_is_sent_alike_either_way(lab, monkeypatch, kind, body):
    meta = {**body.get("metadata", {}), "name": "child", "namespace": lab.namespace}
    child = from_dict(kind, {**body, "metadata": meta})
    sent, short, creation = recording(lab), [], apply._creation

    @lab.operator.controller(Widget, writes=[kind])
    async def keep(ctx, widget):
        ctx._access.grant(kind, True)  # as any earlier write of the kind would have
        await ctx._access.cluster.api.endpoint(kind)
        await ctx.apply(child)

    def noted(*arguments):
        short.append(patch := creation(*arguments))
        return patch

    await lab.add_widget()
    for way in (lambda *_: None, noted):
        monkeypatch.setattr(apply, "_creation", way)
        async with lab.run() as run:
            await run.settled()
        await lab.remove(kind, "child")
    assert len(sent) == 2 and sent[0] == sent[1] and any(short)


async def test_a_child_that_turns_out_to_exist_is_judged_the_general_way(lab):
    @lab.operator.controller(Widget, writes=[ConfigMap])
    async def keep(ctx, widget):
        await ctx.apply(lab.config("first"))
        lab.tap.before.append(lambda: lab.add_config("theirs", {"a": "theirs"}))
        await ctx.apply(lab.config("theirs", {"a": "ours"}), adopt=False)

    await lab.add_widget()
    async with lab.run() as run:
        await eventually(lambda: "was not made by this controller" in troubles(run))
    assert [status for _, _, status in lab.tap.writes] == [201, 409]
    assert (await lab.get(ConfigMap, "theirs")).data == {"a": "theirs"}


@pytest.mark.parametrize(
    "status",
    [WidgetStatus(), WidgetStatus(size=1, conditions=(Condition(type="Ready", status="True"),))],
    ids=["empty", "full"],
)
async def test_a_first_status_is_sent_alike_either_way(lab, monkeypatch, status):
    widget = await lab.add_widget()
    entry = await lab.client._api.fetch(Widget, (lab.namespace, "w"))
    short = bodies._first_status(status, entry, Widget)
    monkeypatch.setattr(bodies, "_first_status", lambda *_: None)
    assert short is not None and short == bodies.status_patch(widget.status, status, entry, Widget)
