"""After each fault the operator comes to the exact right state, with no restart."""

import asyncio
import json
import random
from itertools import pairwise

import pytest

from setpoint import Client, ObjectMeta, Resource, untyped
from setpoint._client import listing, transport, watcher
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually, install_crds, running
from tests.production.proxy import (
    LIST,
    WATCH,
    WRITE,
    answer,
    error_event,
    hang,
    lose_the_response,
    reset,
    status,
)
from tests.production.shop import Customer, OrderSpec, OrderStatus, shop

ORDER_WATCH, ORDER_LIST = r"GET .*/orders\?watch=true", r"GET .*/orders\?limit="
FOR_EVER = float("inf")
Role, Binding = (untyped("rbac.authorization.k8s.io/v1", kind) for kind in ("Role", "RoleBinding"))
Definition = untyped("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr(watcher, "_FIRST_DELAY", 0.02)
    monkeypatch.setattr(watcher, "_LONGEST_DELAY", 0.2)
    monkeypatch.setattr(watcher, "_CRD_POLL", 0.1)


@pytest.fixture
async def run(customer, proxied):
    await customer.order("a", "b", "c")
    async with running(shop(customer.namespace), proxied) as started:
        await customer.served()
        await started.settled()
        yield started


@pytest.mark.slow
async def test_an_api_server_restart(cluster, customer):
    await customer.order("a", "b", "c")
    async with cluster.client() as direct, running(shop(customer.namespace), direct) as run:
        await customer.served()
        cluster._kill("kube-apiserver")
        try:
            await eventually(lambda: "is not being watched" in "".join(run._troubles()))
        finally:
            await asyncio.to_thread(cluster._start_apiserver)
        await customer.shuffle()
        await customer.served()
        await eventually(lambda: not run._troubles(), timeout=60)


@pytest.mark.parametrize(
    "gone", [answer(410, status(410, "Gone")), error_event(status(410, "Expired"))], ids=["status", "event"]
)
async def test_a_410_brings_a_list_that_finds_missed_deletions_and_namesakes(
    run, proxy, customer, gone, caplog
):
    proxy.cut()
    await customer.shuffle()
    lists = len(proxy.requests(ORDER_LIST))
    proxy.mend()
    caplog.clear()
    proxy.on(ORDER_WATCH, gone)
    await customer.served()
    assert len(proxy.requests(ORDER_LIST)) == lists + 1
    assert "Gone" not in caplog.text and "Expired" not in caplog.text  # it is routine


async def test_a_version_that_the_server_has_not_reached(run, proxy, customer):
    too_large = status(504, "Timeout", details={"causes": [{"reason": "ResourceVersionTooLarge"}]})
    lists = len(proxy.requests(ORDER_LIST))
    proxy.on(ORDER_WATCH, error_event(too_large))
    proxy.reset_all()
    await customer.shuffle()
    await customer.served()
    assert len(proxy.requests(ORDER_LIST)) == lists + 1


async def test_an_expired_continue_token_drops_the_pages_so_far(proxy, proxied, customer, monkeypatch):
    async def expire(proxy, request):
        await customer.cancel("a")  # which the first page has shown
        return await answer(410, status(410, "Expired", metadata={"continue": "inconsistent"}))(
            proxy, request
        )

    monkeypatch.setattr(listing, "FIRST_PAGE", 2)
    await customer.order(*"abcde")
    rule = proxy.on(r"GET .*/orders\?.*continue=", expire)
    async with running(shop(customer.namespace), proxied):
        await eventually(lambda: rule.hits)
        await customer.served()
    assert not proxy.requests(".*inconsistent")
    assert len(proxy.requests("POST")) == 4  # none for the Order that went


async def test_a_reset_resumes_the_watch_with_no_list(run, proxy, customer):
    lists = len(proxy.requests(LIST))
    cut = proxy.cut()
    await customer.shuffle()
    await eventually(lambda: cut.hits >= 2)
    proxy.mend()
    await customer.served()
    assert len(proxy.requests(LIST)) == lists


async def test_a_connection_that_goes_silent(proxy, proxied, customer, monkeypatch, caplog):
    assert max(watcher.WATCH_SECONDS) + watcher.GRACE_SECONDS < 45
    monkeypatch.setattr(watcher, "WATCH_SECONDS", (2, 2))
    monkeypatch.setattr(watcher, "GRACE_SECONDS", 0.5)
    await customer.order("a", "b", "c")
    async with running(shop(customer.namespace), proxied) as run:
        await customer.served()
        await run.settled()
        proxy.silence()
        await customer.shuffle()
        await customer.served(timeout=30)  # less than a write would wait on a silent pooled connection
    assert "no answer within" in caplog.text


REFUSALS = {
    "429": answer(429, status(429, "TooManyRequests")),
    "429 with Retry-After": answer(429, status(429, "TooManyRequests"), Retry_After=0),
    "500": answer(500, status(500, "InternalError")),
    "503 with Retry-After": answer(503, status(503, "ServiceUnavailable"), Retry_After=0),
    "a page of HTML": answer(502, "<html><h1>Bad Gateway</h1></html>"),
    "a gateway's 404": answer(404, "<html>no healthy upstream</html>"),
    "no text at all": answer(503, b"\xff\xfe\x00", Retry_After="Fri, 31 Dec 1999 23:59:59 GMT"),
    "reset": reset,
}


@pytest.mark.parametrize("refusal", REFUSALS)
async def test_refusals_of_every_sort_of_request(proxy, proxied, customer, refusal):
    await customer.order("a", "b", "c")
    rules = [proxy.on(each, REFUSALS[refusal], times=3) for each in (LIST, WATCH, "POST", "PATCH", "DELETE")]
    async with running(shop(customer.namespace), proxied):
        await customer.served()
        await customer.shuffle()
        await customer.served()
    assert [rule.hits for rule in rules] == [3] * 5


@pytest.mark.parametrize("pattern", [ORDER_LIST, ORDER_WATCH, "POST"], ids=["list", "watch", "write"])
async def test_retry_after_is_waited_out_and_is_no_failure(proxy, proxied, customer, pattern):
    await customer.order("a")
    proxy.on(pattern, answer(429, status(429, "TooManyRequests"), Retry_After=1))
    async with running(shop(customer.namespace), proxied) as run:
        await customer.served()
        first, second, *_ = await eventually(lambda: proxy.requests(pattern)[1:] and proxy.requests(pattern))
        assert second.at - first.at >= 0.95
        assert run.errors() == 0


async def test_a_watch_that_ends_at_once_is_retried_ever_more_slowly(run, proxy, customer):
    before = len(proxy.requests(ORDER_WATCH))
    rule = proxy.on(ORDER_WATCH, answer(200, ""), times=FOR_EVER)
    proxy.reset_all()
    await eventually(lambda: rule.hits >= 7)
    assert "ended as soon as it began" in "".join(run._troubles())
    assert [b.at - a.at for a, b in pairwise(proxy.requests(ORDER_WATCH)[before:])][5] >= 0.15
    proxy.mend()
    await customer.shuffle()
    await customer.served()


@pytest.mark.parametrize("body", ["<html>Log in to use this network</html>\n", b'{"type": "\xff"}\n'])
async def test_a_watch_or_list_that_is_not_json(run, proxy, customer, body):
    rules = [proxy.on(pattern, answer(200, body)) for pattern in (ORDER_WATCH, ORDER_LIST)]
    proxy.reset_all()
    await customer.shuffle()
    await customer.served()
    assert [rule.hits for rule in rules] == [1, 1]


async def test_a_create_whose_response_is_lost_is_not_repeated(run, proxy, customer):
    proxy.on(r"GET .*/configmaps\?watch", hang, times=FOR_EVER)  # so that no event gives the answer away
    proxy.reset_all()
    rule = proxy.on("POST", lose_the_response)
    await customer.order("d")
    await customer.served()
    assert rule.hits == 1
    assert [each.status for each in proxy.requests("POST")] == [201] * 4


@pytest.mark.parametrize("seed", range(3))
async def test_a_storm_of_faults(run, proxy, customer, seed):
    chance = random.Random(seed)
    faults = [*REFUSALS.values(), lose_the_response, lose_the_response]
    for _ in range(25):
        name = chance.choice("abcde")
        proxy.on(WRITE, chance.choice(faults))
        if chance.random() < 0.3:
            proxy.on(WATCH, chance.choice([reset, error_event(status(410, "Expired"))]))
            # Not while a create is on its way: no client can know whether that is yet to be stored.
            await eventually(lambda: not proxy.forwarding and (proxy.reset_all() or True))
        await (
            customer.cancel(name)
            if chance.random() < 0.3
            else customer.order(name, item=str(chance.random()))
        )
    await customer.served()


async def test_rights_revoked_and_granted_again(proxy, customer, client, tmp_path, caplog):
    meta, everything = ObjectMeta(name="shop", namespace=customer.namespace), ["*"]
    rules = [{"apiGroups": everything, "resources": everything, "verbs": everything}]
    await client.create(Role(metadata=meta, body={"rules": rules}))
    binding = Binding(
        metadata=meta,
        body={"roleRef": {"kind": "Role", "name": "shop"}, "subjects": [{"kind": "User", "name": "clerk"}]},
    )
    await client.create(binding)
    await customer.order("a", "b", "c")
    async with (
        Client(kubeconfig=proxy.kubeconfig(tmp_path / "clerk", **{"as": "clerk"})) as clerk,
        running(shop(customer.namespace), clerk) as run,
    ):
        await customer.served()
        await client.delete(binding)
        await eventually(lambda: proxy.reset_all() or 'cannot watch resource "orders"' in caplog.text)
        await customer.shuffle()
        await client.create(binding)
        await customer.served()
        await eventually(lambda: not run._troubles())


async def test_a_crd_installed_late_then_deleted_and_installed_again(
    proxy, proxied, customer, client, caplog
):
    class Order(Resource, api_version="late.example.test/v1"):
        spec: OrderSpec
        status: OrderStatus | None = None

    async def uninstall():
        await client.delete(Definition(metadata=ObjectMeta(name="orders.late.example.test")))
        await eventually(is_gone)
        client._api.forget(Order)

    async def is_gone():
        return all(each.metadata.name != "orders.late.example.test" for each in await client.list(Definition))

    late = Customer(client, customer.namespace, Order)
    async with running(shop(customer.namespace, Order), proxied) as run:
        await eventually(lambda: "waiting for Order" in caplog.text)
        assert run.passes() == 0
        for unseen in (False, True, None):
            await install_crds(client, Order)
            proxy.mend()
            await late.order("a", f"only-{unseen}".lower())
            await late.served()
            caplog.clear()
            if unseen:
                proxy.cut()
            await uninstall()
            if unseen is False:
                await eventually(lambda: "waiting for Order" in caplog.text)


async def test_an_object_of_1_mib(run, proxy, customer):
    await customer.order("big", item="x" * ((1 << 20) - 100))
    await customer.served()
    proxy.on(WATCH, error_event(status(410, "Expired")), times=2)
    proxy.reset_all()
    await customer.order("big", item="\u0085é\u2028" * 100_000)  # two of these end a line for splitlines()
    await customer.served()


async def test_a_watch_line_past_the_limit_is_refused_and_the_operator_goes_on(run, proxy, customer, caplog):
    line = json.dumps({"type": "ADDED", "object": {"data": "x" * transport.MAX_LINE}})
    proxy.on(ORDER_WATCH, answer(200, line + "\n"))
    proxy.reset_all()
    await customer.shuffle()
    await customer.served()
    [warning] = [line for line in caplog.messages if "over the limit of 16 MiB" in line]
    assert "cannot watch Order" in warning


async def test_a_new_process_finishes_after_sigkill_at_any_write(proxy, customer, start, tmp_path):
    chance, kubeconfig = random.Random(3), proxy.kubeconfig(tmp_path / "config")
    arguments = "tests.production.shop:shop", "--namespace", customer.namespace

    async def kill(proxy, request):
        if chance.random() < 0.7:
            await proxy.forward(request)  # stored, and never acknowledged
        process.kill()
        return await reset(proxy, request)

    for turn in range(6):
        await customer.order(*(f"order-{turn}-{number}" for number in range(4)))
        await customer.cancel(f"order-{turn - 1}-0")
        proxy.mend()
        proxy.on(WRITE, lambda proxy, request: proxy.forward(request), times=chance.randrange(8))
        proxy.on(WRITE, kill)
        process = start(*arguments, kubeconfig=kubeconfig)
        assert await process.ends() == -9
        await eventually(lambda: not proxy.forwarding)
    start(*arguments, kubeconfig=kubeconfig)
    await customer.served()
    assert len(await customer.client.list(ConfigMap, namespace=customer.namespace)) == 6 * 4 - 5 + 1
