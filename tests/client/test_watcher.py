"""No server can make the watcher wait for ever in silence. These run in virtual time."""

import asyncio
import json
from contextlib import aclosing
from urllib.parse import parse_qs, urlsplit

import pytest

from setpoint import ApiError
from setpoint._client.api import Api
from setpoint._client.connection import Response
from setpoint._client.environment import Environment
from setpoint._client.errors import Unreachable
from setpoint._client.listing import Selection
from setpoint._client.watcher import Failed, Listed, Received, list_and_watch
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing._simulator.loop import VirtualLoop


class Server:
    """Its lists are sound. Its watches are `async def watch(server, seconds)`, which gives lines."""

    where = "a test"

    def __init__(self, watch):
        self.version, self._watch = 100, watch
        self.lists, self.steps = [], []

    async def request(self, method, path, *rest):
        answer = {"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": True}]}
        if path != "/api/v1":
            self.lists.append(path)
            answer = {"metadata": {"resourceVersion": str(self.version)}}
        return Response(200, json.dumps(answer).encode())

    def stream(self, path, timeout):
        return self._watch(self, int(parse_qs(urlsplit(path).query)["timeoutSeconds"][0]))

    def followed_for(self, seconds):
        loop = VirtualLoop(lambda _: False, pytest.fail)

        async def follow():
            api = Api(self, Environment(monotonic=loop.time))
            async with aclosing(list_and_watch(api, Selection(ConfigMap))) as steps:
                async for step in steps:
                    if loop.time() > seconds:
                        return
                    self.steps.append((loop.time(), step))

        loop.run_until_complete(follow())
        loop.close()
        return self

    def listed(self):
        return [(at, step.snapshot.version) for at, step in self.steps if isinstance(step, Listed)]


@pytest.mark.parametrize("ending", ["reset", "clean"])
def test_a_server_restored_from_a_backup_is_listed_again_within_seconds(ending):
    async def watch(server, seconds):
        yield []
        if server.version == 100:
            await asyncio.sleep(2)
            yield [b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"101"}}}']
            server.version = 40
            if ending == "reset":
                raise Unreachable("reset", sent=True)
        else:
            await asyncio.sleep(seconds)

    (_, before), (at, after) = Server(watch).followed_for(200).listed()
    assert (before, after) == (100, 40) and at < 10


def test_a_quiet_watch_with_bookmarks_costs_no_request():
    async def watch(server, seconds):
        yield []
        await asyncio.sleep(seconds)
        yield [b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"100"}}}']

    assert len(Server(watch).followed_for(300).lists) == 1


@pytest.mark.parametrize(
    ("error", "opens", "lists_again"),
    [
        (ApiError("broken", code=500), True, True),
        (ApiError("no watch for you", code=403), False, True),
        (Unreachable("reset", sent=True), False, True),
        (None, True, True),
        (ApiError("warming up", code=429), False, False),
        (Unreachable("refused"), False, False),
    ],
)
def test_a_watch_that_keeps_failing_gives_way_to_lists_with_back_off(error, opens, lists_again):
    async def watch(server, seconds):
        if opens:
            yield []
        if error:
            raise error

    times = [at for at, _ in Server(watch).followed_for(300).listed()]
    assert (5 < len(times) < 15 and times[1] < 20) if lists_again else len(times) == 1


def test_a_kind_with_no_watch_is_polled_and_that_is_no_failure():
    async def watch(server, seconds):
        raise ApiError("not allowed", code=405)
        yield

    server = Server(watch).followed_for(300)
    assert 20 < len(server.listed()) < 40
    assert not [step for _, step in server.steps if isinstance(step, Failed)]


def test_an_event_that_python_cannot_hold_arrives_as_it_was_sent():
    rough = rb'{"metadata":{"name":"a","resourceVersion":"101"},"a":"\ud800","b":%b}' % (
        b"[" * 5000 + b"]" * 5000
    )

    async def watch(server, seconds):
        yield [b'{"type":"ADDED","object":%b}' % rough]
        await asyncio.sleep(seconds)

    (step,) = [step for _, step in Server(watch).followed_for(1).steps if isinstance(step, Received)]
    assert step.events[0][1].raw == rough
