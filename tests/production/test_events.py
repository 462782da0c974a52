"""Events are counted, limited, and never in a pass's way."""

import asyncio
import time

import pytest

from setpoint import ObjectMeta, Operator, Scope
from setpoint._client.api import Api
from setpoint._client.environment import Environment
from setpoint._cluster import events
from setpoint._manager import manager
from setpoint.kinds.core_v1 import ConfigMap, Event
from setpoint.testing import eventually, running
from tests.production.proxy import answer, hang, lose_the_response, status


class Recorder:
    def __init__(self, client, proxied, namespace):
        self._client, self._namespace, self.pushed = client, namespace, 0
        clock = Environment(monotonic=lambda: time.monotonic() + self.pushed)
        self.events = events.EventRecorder(Api(proxied._api.transport, clock), "tester")

    async def say(self, *messages, on="a"):
        for message in messages:
            self.events.add(
                ConfigMap(metadata=ObjectMeta(name=on, namespace=self._namespace)), "Said", message, False
            )
        await self.events.idle.wait()

    async def stored(self):
        return await self._client.list(Event, namespace=self._namespace)

    async def counts(self):
        return sorted((event.message, event.count) for event in await self.stored())


@pytest.fixture
async def recorder(client, proxied, namespace):
    made = Recorder(client, proxied, namespace)
    sending = asyncio.create_task(made.events.run())
    yield made
    sending.cancel()
    for event in await made.stored():
        await client.delete(event)


async def test_repeats_are_counted_in_one_event(recorder, proxy):
    await recorder.say(*["same"] * 100, "other")
    await recorder.say("same")
    assert await recorder.counts() == [("other", 1), ("same", 101)]
    assert len(proxy.seen) == 3
    event = (await recorder.stored())[0]
    assert (event.source.component, event.type, event.involved_object.name) == ("tester", "Normal", "a")


async def test_a_repeat_waits_for_the_send_before_it_but_others_do_not(recorder, proxy):
    async def slow(proxy, request):
        saying.append(asyncio.create_task(recorder.say("same", "other")))
        await eventually(recorder.stored)
        assert not recorder.events.idle.is_set()
        return await proxy.forward(request)

    saying = []
    proxy.on("POST", slow)
    await recorder.say("same")
    await saying[0]
    assert await recorder.counts() == [("other", 1), ("same", 2)]
    assert [each.status for each in proxy.seen] == [201, 201, 200]


async def test_a_flood_is_limited_for_each_object(recorder):
    await recorder.say(*map(str, range(100)))
    assert (len(await recorder.stored()), recorder.events.dropped) == (25, 75)
    await recorder.say("heard", on="b")
    recorder.pushed += 300
    await recorder.say("refilled", "dropped")
    assert {message for message, _ in await recorder.counts()} == {*map(str, range(25)), "heard", "refilled"}


async def test_a_lost_response_makes_no_duplicate(recorder, proxy):
    proxy.on("POST", lose_the_response)
    await recorder.say("once")
    await recorder.say("once")
    assert await recorder.counts() == [("once", 2)]


async def test_an_event_that_has_expired_is_made_again(recorder, client):
    await recorder.say("again")
    await client.delete((await recorder.stored())[0])
    await recorder.say("again")
    assert await recorder.counts() == [("again", 2)]


async def test_long_text_and_names_are_cut_to_fit(recorder):
    await recorder.say("é" * 2000 + "\ud800", on="n" * 229 + ".a" * 12)
    assert await recorder.counts() == [("é" * 512, 1)]


async def test_a_refusal_is_logged_once(recorder, proxy, caplog):
    proxy.on("POST", answer(403, status(403, "Forbidden")), times=3)
    await recorder.say("a", "b", "c")
    assert (caplog.text.count("cannot record Events"), recorder.events.dropped) == (1, 3)


async def test_a_server_that_takes_no_events_slows_no_pass(proxy, proxied, desk, monkeypatch):
    monkeypatch.setattr(manager, "_EVENT_SECONDS", 0)
    monkeypatch.setattr(events, "_MAX_WAITING", 10)
    rule = proxy.on("POST .*/events", hang, times=100)
    operator = Operator("chatty")

    @operator.controller(Scope(ConfigMap, namespace=desk.namespace))
    async def chat(ctx, config):
        for number in range(5):
            ctx.event("Said", str(number))

    async with running(operator, proxied) as run:
        for number in range(6):
            await desk.ask("", name=f"job-{number}")
            await eventually(lambda: rule.hits == 4)
        await eventually(lambda: run.passes() == 6)
        assert run._manager.cluster.events.dropped == 6 * 5 - 4 - 10  # four on their way, and a bounded queue
