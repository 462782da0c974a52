"""What a script can do, and what `simulate` refuses."""

import asyncio
import json
import logging
import socket
from datetime import UTC, datetime
from typing import Annotated

import pytest
from msgspec import Meta

from setpoint import Invalid, ObjectMeta, Operator, Pending, Resource, replace, untyped
from setpoint._client.api import APPLY, JSON, JSON_PATCH
from setpoint._model.errors import UsageError
from setpoint.kinds.certificates_v1 import CertificateSigningRequest, CertificateSigningRequestSpec
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually, simulate
from tests.testing.simulator.kit import (
    Thing,
    ThingStatus,
    config,
    failure_of,
    meta,
    operator_of,
    stored,
    thing,
)
from tests.testing.simulator.sequences import DEFINITIONS, GROUP


async def copies(ctx, obj):
    await ctx.apply(config(obj.metadata.name, **obj.spec))


def play(script, function=copies, **options):
    simulate(
        operator_of(function), script=script, **{"objects": [thing()], "seeds": 3, "faults": False, **options}
    )


def test_a_month_passes_in_virtual_time():
    month = 30 * 86400

    async def expires(ctx, obj):
        left = month - (ctx.now() - obj.metadata.creation_timestamp).total_seconds()
        if left > 0:
            raise Pending("it is too young", after=left)
        await ctx.delete(obj)

    async def script(world):
        await asyncio.sleep(month - 2)
        await world.settled()
        assert stored(world, Thing, "a")
        await asyncio.sleep(3)
        assert not stored(world, Thing, "a")
        assert world.now().date() == datetime(2026, 1, 31, tzinfo=UTC).date()
        assert world.passes() == 2
        assert world._network.loop.turns < 200

    play(script, expires)


def test_a_stopped_operator_catches_up_and_rewrites_nothing():
    async def script(world):
        await world.settled()
        async with world.stopped():
            await world.client.create(thing("b"))
            await world.settled()
            assert not stored(world, ConfigMap, "b")
        await world.settled()
        assert stored(world, ConfigMap, "b")
        assert (world.passes(), world.writes(controller="copies"), world.errors()) == (3, 2, 0)

    play(script)


def test_a_killed_pass_cannot_clean_up():
    async def tidy(ctx, obj):
        if obj.status is None:
            try:
                await asyncio.sleep(100)
            finally:
                await ctx.client.create(config("tidied"))

    async def script(world):
        await asyncio.sleep(1)
        async with world.stopped(operator="test"):
            await world.client.set_status(stored(world, Thing, "a"), ThingStatus(phase="done"))

    play(script, tidy, at_rest=[lambda world: not world.list(ConfigMap)])


def test_starting_objects_keep_what_a_server_would_set():
    born = datetime(2020, 1, 1, tzinfo=UTC)
    given = Thing(
        metadata=meta("a", uid="1", generation=7, creation_timestamp=born), status=ThingStatus(count=3)
    )

    async def script(world):
        held = stored(world, Thing, "a")
        assert replace(held, metadata=replace(held.metadata, resource_version=None)) == given

    play(script, objects=[given])


def test_a_script_can_watch_wait_and_use_threads():
    async def script(world):
        seen = []

        async def follow():
            async for what, each in world.client.watch(ConfigMap):
                seen.append((what, each.metadata.name))

        task = asyncio.create_task(follow())
        await eventually(lambda: seen)
        await world.client.delete(thing())
        await asyncio.sleep(await asyncio.to_thread(float, "100"))
        assert seen == [("ADDED", "a"), ("DELETED", "a")] and not task.done()

    play(script)


async def test_it_can_be_called_from_an_async_test():
    loop = asyncio.get_running_loop()
    failure = failure_of(
        operator_of(copies), objects=[thing()], always=[lambda world: not world.list(ConfigMap)]
    )
    assert failure.seed == 0 and asyncio.get_running_loop() is loop


def test_only_the_run_that_is_reported_logs(caplog):
    async def talks(ctx, obj):
        ctx.log.warning("hello")

    failure_of(operator_of(talks), objects=[thing()], at_rest=[lambda world: False])
    assert [record.getMessage() for record in caplog.records] == ["[talks Thing apps/a] hello"]
    assert logging.root.manager.disable == logging.NOTSET


def test_a_given_crd_prunes_defaults_and_validates(tmp_path):
    (tmp_path / "widgets.json").write_text(json.dumps(DEFINITIONS[0]))
    widget = untyped(f"{GROUP}/v1", "Widget")

    async def script(world):
        made = await world.client.create(widget(metadata=meta("w"), body={"spec": {"size": 1, "typo": 2}}))
        assert made.body["spec"] == {"size": 1, "mode": "a"}
        with pytest.raises(Invalid, match=r"spec\.mode"):
            await world.client.patch(made, {"spec": {"mode": "c"}})

    play(script, crds=[tmp_path])


class Share(Resource, api_version="simulator.test/v1"):
    percent: Annotated[int, Meta(gt=0, lt=100)]


def test_an_exclusive_bound_is_itself_refused():
    async def script(world):
        share = await world.client.create(Share(metadata=meta("s"), percent=1))
        await world.client.patch(share, {"percent": 99})
        for bound in (0, 100):
            with pytest.raises(Invalid, match="percent"):
                await world.client.patch(share, {"percent": bound})

    play(script, crds=[Share])


ITEM = "/api/v1/namespaces/apps/configmaps/a"


@pytest.mark.parametrize(
    ("method", "path", "body", "content_type"),
    [
        ("PUT", ITEM.removesuffix("/a"), {}, JSON),
        ("PATCH", ITEM, {}, "application/strategic-merge-patch+json"),
        ("PATCH", ITEM, [{"op": "test", "path": "/data", "value": 1}], JSON_PATCH),
        ("PATCH", f"{ITEM}?fieldValidation=Strict", {}, APPLY),
        ("DELETE", ITEM, {"gracePeriodSeconds": 5}, JSON),
        ("DELETE", "/api/v1/namespaces/apps/configmaps", {}, JSON),
        ("GET", f"{ITEM}/scale", {}, JSON),
        ("GET", "/api/v1/configmaps?fieldSelector=metadata.name!%3Da", {}, JSON),
        ("GET", "/version", {}, JSON),
    ],
)
def test_a_request_that_is_not_modelled_raises_even_if_the_operator_catches_it(
    method, path, body, content_type
):
    async def asks(ctx, obj):
        await copies(ctx, obj)
        try:
            await ctx.client._api.send(method, path, json.dumps(body).encode(), content_type)
        except Exception:
            ctx.log.info("never mind")

    with pytest.raises(NotImplementedError, match="the simulator does not model"):
        play(None, asks)


class NewThing(Resource, api_version="simulator.test/v2", kind="Thing"):
    pass


@pytest.mark.parametrize(
    ("act", "what"),
    [
        (lambda client: client.list(NewThing), "conversion of Thing"),
        (lambda client: client.list(untyped("authorization.k8s.io/v1", "SubjectAccessReview")), "the kind"),
        (lambda client: client.exec(untyped("v1", "Pod")(metadata=meta("a")), ["ls"]), "commands"),
        (lambda client: client.create(config("big", data="x" * 2**20)), "the size limits"),
    ],
)
def test_what_a_script_cannot_do(act, what):
    with pytest.raises(NotImplementedError, match=what):
        play(lambda world: act(world.client))


def test_no_connection_leaves_a_simulation():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(NotImplementedError, match="sockets"):
            play(lambda world: asyncio.open_connection(*listener.getsockname()))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


async def not_an_invariant(world):
    pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 0}, "a count above 0"),
        ({"seeds": "5"}, r"seeds=\[17\]"),
        ({"always": lambda world: True}, r"always=\[function\]"),
        ({"at_rest": [True]}, r"at_rest=\[function\]"),
        ({"at_rest": [not_an_invariant]}, "cannot be async"),
        ({"script": "script"}, "async def script"),
        ({"script": lambda world: None}, "async def script"),
        ({"objects": thing()}, "objects= takes a list"),
        ({"objects": [Thing]}, "not the class Thing"),
        ({"objects": [Thing(metadata=ObjectMeta(name="a"))]}, "no namespace"),
        ({"objects": [thing(), thing()]}, "already exists"),
        ({"objects": [thing("Not_Valid")]}, "metadata.name"),
        ({"periodic": ["typo"]}, "no controller is named typo; there are copies"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(UsageError, match=message):
        simulate(operator_of(copies), **options)


def test_it_needs_an_operator_with_a_controller():
    with pytest.raises(UsageError, match="needs an operator"):
        simulate()
    with pytest.raises(UsageError, match="not a list"):
        simulate([operator_of(copies)])
    with pytest.raises(TypeError, match="has no controllers"):
        simulate(Operator("empty"))


def test_a_certificate_signing_request_is_approved_through_its_approval_only():
    spec = CertificateSigningRequestSpec(request=b"", signer_name="example.com/own")
    approved = {"status": {"conditions": [{"type": "Approved", "status": "True"}]}}

    async def script(world):
        made = await world.client.create(CertificateSigningRequest(metadata=ObjectMeta(name="a"), spec=spec))
        with pytest.raises(Invalid):
            await world.client.patch(made, approved, subresource="status")
        assert (await world.client.patch(made, approved, subresource="approval")).status.conditions

    async def idle(ctx, thing):
        pass

    simulate(operator_of(idle), script=script, seeds=1)
