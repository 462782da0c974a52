"""What the page is told, and who may ask."""

import asyncio
import json
import urllib.request
from urllib.parse import urlencode

from setpoint import Scope, untyped
from setpoint._admin.page import keys
from setpoint._cache.causes import Change, Changed, GroupKind
from setpoint._client.entry import entry_from
from setpoint._journal.wording import cause_text
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import eventually
from tests.production.process import fetch


async def ask(shop, what, **query):
    _, body = await asyncio.to_thread(fetch, shop.port, f"/ui/api/{what}?{urlencode(query)}")
    return json.loads(body)


def names(side):
    return [(each["name"] or each["controller"], each["how"]) for each in side["nodes"]]


async def test_only_loopback_callers_get_it_and_only_its_own_files(shop):
    async with shop.open() as url:
        for path in ("/ui", "/ui/main.js", "/ui/api/overview"):
            assert (await asyncio.to_thread(fetch, shop.port, path))[0] == 200
            for headers in ({"Host": "shop.example.test"}, {"X-Forwarded-For": "192.0.2.1"}):
                assert (await asyncio.to_thread(fetch, shop.port, path, headers=headers))[0] == 403
        for path in ("/ui/../answers.py", "/ui/api/nothing", "/uix"):
            assert (await asyncio.to_thread(fetch, shop.port, path))[0] == 404
        with await asyncio.to_thread(
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open, url
        ) as page:
            policy = page.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


async def test_keys_come_a_page_at_a_time_with_trouble_first(shop, monkeypatch):
    monkeypatch.setattr(keys, "PAGE_SIZE", 2)
    await shop.price(tea="1")
    await shop.order(a="tea", b="milk", c="<", d="tea")

    async def found(**query):
        return [key["name"] for key in (await ask(shop, "keys", **query))["keys"]]

    async with shop.open():
        assert [await found(page=page) for page in (1, 2, 3)] == [["c", "b"], ["", "a"], ["d"]]
        assert [await found(page=page) for page in ("x", "0", "9" * 5000)] == [["c", "b"], ["c", "b"], ["d"]]
        assert await found(q="ORDER Milk") == await found(state="pending") == ["b"]
        assert await found(controller="bill", state="ok") == ["a", "d"]


async def test_what_would_wake(shop):
    await shop.price(tea="1")
    await shop.order(a="tea")
    await shop.client.apply(ConfigMap(metadata=shop.meta("old", labels={"archive": "yes"})))

    async def of(name, kind="ConfigMap", group=""):
        return await ask(shop, "object", group=group, kind=kind, namespace=shop.namespace, name=name)

    async with shop.open():
        assert names((await of("prices"))["readers"]) == [("a", "through a view")]
        assert names((await of("bill-a"))["writers"]) == [("a", "the applied fields")]
        assert names((await of("old"))["readers"]) == [("archive", "every ConfigMap with archive=yes")]
        assert names((await of("a", "Order", "shop.example.test"))["readers"]) == [("a", "its own object")]
        tax = await of("tax")
        assert names(tax["readers"]) == [("a", "through the source rate(<hidden>)")]
        assert (tax["exists"], tax["otherLists"]) == (False, 1)
        assert "watches no kind Pod" in (await of("a", "Pod"))["error"]
        found = (await ask(shop, "objects", q="configmap /ta"))["objects"]
        assert [(each["link"]["name"], each["exists"]) for each in found] == [("tax", False)]


async def test_a_secrets_change_shows_without_its_values(shop):
    await shop.order(a="tea")
    await shop.client.apply(Secret(metadata=shop.meta("keys"), string_data={"word": "old"}))
    async with shop.open():
        await shop.client.apply(Secret(metadata=shop.meta("keys"), string_data={"word": "new"}))

        async def is_shown():
            key = await ask(shop, "key", controller="bill", namespace=shop.namespace, name="a")
            return key["passes"][0]["causes"][0]["fields"] == [
                {"field": "data.word", "old": "<hidden>", "new": "<hidden>"}
            ]

        await eventually(is_shown)


def test_nor_do_those_of_a_secret_in_a_manifest():
    def work(word):
        secret = {"apiVersion": "v1", "kind": "Secret", "data": {"word": word}}
        return entry_from(json.dumps({"metadata": {"name": "a"}, "manifests": [secret]}).encode())

    text = cause_text(Changed(Change(GroupKind("", "example.test", "Work"), work("one"), work("two"), 1)))
    assert text == "Work a changed (manifests[0].data.word: <hidden> -> <hidden, changed>)"


async def test_the_overview_has_watches_sources_clusters_and_shards(shop, cluster):
    absent = untyped("nowhere.example.test/v1", "Absent")

    @shop.operator.singleton(
        reads=[Scope(absent, optional=True), Scope(ConfigMap, namespace=shop.namespace, remote=True)]
    )
    async def reach(ctx):
        ctx.cluster(cluster.kubeconfig.read_text(), name="edge").list(ConfigMap)

    await shop.order(a="tea")
    async with shop.open(leader_elect=True, lease_namespace=shop.namespace, shards=2):

        async def is_whole():
            seen = await ask(shop, "overview")
            assert [each["ours"] for each in seen["shards"]] == [True, True]
            assert seen["clusters"] == [{"name": "edge", "objects": 0, "error": ""}]
            assert seen["sources"] == [{"name": "rate", "values": 1, "failing": 0, "calls": 1}]
            states = {each["kind"]: each["state"] for each in seen["watches"]}
            assert (states["Order"], states["Absent"], seen["problems"]) == ("watching", "not served", [])
            assert seen["controllers"][0]["keys"] == {"failing": 0, "pending": 1, "queued": 0, "ok": 0}

        await eventually(is_whole)
