"""The in-memory server against the real one: the same requests must give the same answers and events."""

import asyncio
import json
import time
from contextlib import aclosing
from urllib.parse import quote

import pytest

from setpoint import untyped
from setpoint._client.api import JSON, MERGE
from setpoint._model.wire import encode
from setpoint.testing import eventually, install_crds
from setpoint.testing._simulator.server.kinds import Kinds
from setpoint.testing._simulator.server.routes import route_of, serve, watch_of
from setpoint.testing._simulator.server.verbs import Server
from tests.seeds import seed_count
from tests.testing.simulator.builtin_table import TABLE, table_from
from tests.testing.simulator.sequences import (
    DEFINITIONS,
    LABEL_SELECTORS,
    NAMES,
    SUBJECTS,
    Maker,
    Request,
    next_request,
)

SEEDS = seed_count(6)
STEPS = 40
WATCHES = [
    *(f"labelSelector={quote(selector)}" for selector in LABEL_SELECTORS),
    "fieldSelector=metadata.name%3Done",
]


class Side:
    """One of the two servers. UIDs and versions are compared by the order in which they first show."""

    def __init__(self, subject, namespace):
        self.subject, self.collection = subject, subject.collection(namespace)
        self.seen = {name: [] for name in NAMES}
        self._numbers = {}

    async def play(self, request):
        path = f"{self.collection}{'/' if request.name else ''}{request.name}{request.suffix}"
        body = b"" if request.body is None else encode(request.body)
        response = await self.send(request.method, path, body, request.content_type)
        answer = json.loads(response.body)
        if response.status >= 400:
            self.message = answer["message"]
            return response.status, answer.get("reason", "")
        if "items" in answer:
            self.version = answer["metadata"]["resourceVersion"]
            return response.status, [self.plain(item) for item in answer["items"]]
        if answer["kind"] == "Status":
            return response.status, "gone"
        self.seen[answer["metadata"]["name"]].append(dict(answer["metadata"]))
        return response.status, self.plain(answer)

    def plain(self, obj):
        # Only the answer to an apply that ends a deletion shows empty ones, and no model tells them apart.
        meta = obj["metadata"] = {
            key: each for key, each in obj["metadata"].items() if each not in (None, {}, [])
        }
        for field in ("uid", "resourceVersion"):
            meta[field] = self._numbers.setdefault(meta[field], len(self._numbers))
        meta.update(dict.fromkeys(meta.keys() & {"creationTimestamp", "deletionTimestamp"}, "a time"))
        meta["managedFields"] = {
            f"{each['manager']} {each['operation']} {each.get('subresource')}": each["fieldsV1"]
            for each in meta.get("managedFields", ())
            if self.subject.kind != "Deployment" or each["operation"] == "Apply"  # others hold defaults too
        }
        obj = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")}
        return without_defaults(obj) if self.subject.kind == "Deployment" else obj


def without_defaults(value):
    """A Deployment less the defaults that are not modelled."""
    if isinstance(value, list):
        return [without_defaults(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {key: without_defaults(each) for key, each in value.items() if key not in DEFAULTED}


DEFAULTED = {
    *(
        "strategy",
        "revisionHistoryLimit",
        "progressDeadlineSeconds",
        "restartPolicy",
        "dnsPolicy",
        "resources",
    ),
    *("terminationGracePeriodSeconds", "securityContext", "schedulerName", "imagePullPolicy"),
    *("terminationMessagePath", "terminationMessagePolicy"),
}


class Real(Side):
    def __init__(self, subject, namespace, client):
        super().__init__(subject, namespace)
        self._transport = client._api.transport

    async def send(self, method, path, body, content_type):
        while (
            response := await self._transport.request(method, path, body, content_type, 60, None)
        ).retry_after:
            await asyncio.sleep(0.05)  # the cache of a new CRD is warming up
        return response

    async def lines(self, query, count):
        lines = []
        async with aclosing(self._transport.stream(f"{self.collection}?{query}", 30)) as batches:
            async for batch in batches:
                lines += batch
                if len(lines) >= count:
                    return lines
        return lines


class Simulated(Side):
    def __init__(self, subject, namespace):
        super().__init__(subject, namespace)
        self._server = Server(Kinds(DEFINITIONS), time.time)
        self._server.kinds.learn(untyped(subject.api_version, subject.kind, namespaced=subject.namespaced))
        self._server.load([(self._server.kinds.namespace, {"metadata": {"name": namespace}})])

    async def send(self, method, path, body, content_type):
        return serve(self._server, method, route_of(self._server, path), body, content_type)

    def lines(self, query):
        selection, version = watch_of(route_of(self._server, f"{self.collection}?{query}"))
        return list(filter(None, map(selection.event, self._server.storage.since(version))))


def endings(subject):
    """Leaves nothing behind, and gives every watch a last event, so that one too many cannot hide."""
    maker = Maker(0)
    for name in NAMES:
        yield Request("PATCH", name, "?fieldManager=end", {"metadata": {"finalizers": None}}, MERGE)
        yield Request("DELETE", name, "")
    for labels in ({"x": "a"}, {"y": "a"}):
        body = {"apiVersion": subject.api_version, "kind": subject.kind}
        body |= maker.deployment() if subject.kind == "Deployment" else {}
        yield Request(
            "POST", "", "?fieldManager=end", {**body, "metadata": {"name": "one", "labels": labels}}, JSON
        )
        yield Request("DELETE", "one", "")


async def compare(subject, seed, client, namespace):
    real, simulated = sides = Real(subject, namespace, client), Simulated(subject, namespace)
    makers = {side: Maker(f"{subject.kind} {seed}") for side in sides}
    log = []

    async def both(requests):
        expected, got = [await side.play(request) for side, request in zip(sides, requests, strict=True)]
        log.append(f"{requests[0]} -> {expected[0]} {real.message if expected[0] >= 400 else ''}")
        assert got == expected, f"seed {seed}, after\n" + "\n".join(log)

    await both([Request("GET", "", "")] * 2)
    starts = {side: side.version for side in sides}
    try:
        for step in range(STEPS):
            name = NAMES[step % 5 == 0]
            await both([next_request(makers[side], subject, name, side.seen[name]) for side in sides])
        for request in endings(subject):
            await both([request] * 2)
    except AssertionError:
        for request in endings(subject):
            await real.play(request)
        raise
    for watch in WATCHES:
        got = simulated.lines(f"watch=true&{watch}&resourceVersion={starts[simulated]}")
        expected = await real.lines(f"watch=true&{watch}&resourceVersion={starts[real]}", len(got))
        assert events(simulated, got) == events(real, expected), f"seed {seed}, watching {watch}"


def events(side, lines):
    return [(event["type"], side.plain(event["object"])) for event in map(json.loads, lines)]


@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.kind)
async def test_random_requests_give_the_same_answers_and_events(subject, cluster, namespace, tmp_path):
    (tmp_path / "crds.yaml").write_text("\n---\n".join(map(json.dumps, DEFINITIONS)))
    async with cluster.client() as client:
        await install_crds(client, tmp_path)
        for seed in range(SEEDS):
            await compare(subject, seed, client, namespace)


async def test_the_table_of_built_in_kinds_is_the_servers(client):
    async def is_published():
        return b"lookalike.test.k8s.io" in await client._api.send("GET", "/openapi/v3")

    await install_crds(client, untyped("lookalike.test.k8s.io/v1", "Lookalike"))
    await eventually(is_published)
    served, table = await table_from(client), json.loads(TABLE.read_text())
    assert not [name for name in served["kinds"] if "Lookalike" in name]
    if served["kinds"].keys() != table["kinds"].keys():
        pytest.skip("this server is of another Kubernetes release than the table")
    assert served == table
