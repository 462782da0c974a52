"""`setpoint why`, against a running operator."""

import asyncio
import base64
import json
import logging
import re
import socket

import pytest

from setpoint import ObjectMeta, Operator, OwnerReference, Pending, Scope
from setpoint._cli.main import main
from setpoint._journal import differences, journal
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import eventually
from tests.production import subjects
from tests.production.inside import observed
from tests.production.proxy import answer, serve
from tests.production.shop import Order


@pytest.fixture
def why(capsys):
    async def ask(port, *arguments, status=0):
        capsys.readouterr()
        assert await asyncio.to_thread(main, ["why", *arguments, "--http", f"127.0.0.1:{port}"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "json" in arguments else printed.out

    return ask


def price_of(prices):
    return {"tea": prices.data.get("tea")}


@pytest.fixture
async def till(client, customer):
    """An operator that bills each Order at the price that a ConfigMap gives."""
    namespace, operator = customer.namespace, Operator("till")

    @operator.controller(Scope(Order, namespace=namespace), writes=[Scope(ConfigMap, namespace=namespace)])
    async def bill(ctx, order):
        if not ctx.get(ConfigMap, "prices", namespace=namespace, view=price_of):
            raise Pending("no prices yet")
        await ctx.apply(ConfigMap(metadata=ObjectMeta(name="bill", namespace=namespace), data={"due": "yes"}))

    async def set_prices(**data):
        await client.apply(ConfigMap(metadata=ObjectMeta(name="prices", namespace=namespace), data=data))
        await run.settled()

    await customer.order("a")
    async with observed(operator, client) as run:
        await run.settled()
        run.set_prices = set_prices
        yield run


async def test_the_story_of_one_object(till, why, customer, namespace):
    assert f"waits on ConfigMap {namespace}/prices (does not exist)" in await why(till.port, "Order", "a")
    await till.set_prices()
    await till.set_prices(tea="2")
    await till.set_prices(tea="2", coffee="3")  # which the view leaves out
    await customer.order("a", item="cake")
    await till.settled()
    text = (await why(till.port, "Order", f"{namespace}/a")).replace(namespace, "ns")
    assert re.sub(r"\d{4}-\S+Z  [\d.]+ m?s", "WHEN", text).splitlines() == [
        "Order ns/a (controller bill)",
        "",
        "  WHEN  pending: no prices yet",
        "    because  the operator started",
        "",
        "  WHEN  done",
        "    because  ConfigMap ns/prices created",
        "    sent     apply ConfigMap ns/bill",
        "",
        "  WHEN  done",
        '    because  ConfigMap ns/prices changed (tea: <missing> -> "2")',
        "    skipped  apply ConfigMap ns/bill",
        "",
        "  WHEN  done",
        '    because  Order ns/a changed (metadata.generation: 1 -> 2; spec.item: "tea" -> "cake")',
        "    skipped  apply ConfigMap ns/bill",
        "",
        "  now ok",
        "    waits on the object itself",
        "    waits on ConfigMap ns/prices (through price_of)",
        "    waits on ConfigMap ns/bill (the applied fields)",
    ]
    [key] = (await why(till.port, "Order", f"{namespace}/a", "-o", "json"))["keys"]
    assert (key["controller"], key["kind"], key["name"], key["state"]) == ("bill", "Order", "a", "ok")
    [cause] = key["passes"][2]["causes"]
    assert (cause["object"], cause["change"]) == (f"ConfigMap {namespace}/prices", "changed")
    assert cause["fields"] == [{"field": "tea", "old": "<missing>", "new": "2"}]
    assert key["passes"][2]["writes"] == [
        {"verb": "apply", "object": f"ConfigMap {namespace}/bill", "result": "skipped"}
    ]


async def test_ways_to_name_an_object_and_mistakes(till, why, namespace):
    for words in (
        ["order", "a"],
        ["orders.shop.example.test", "a"],
        ["bill", "a"],
        [f"orders/{namespace}/a"],
    ):
        assert (await why(till.port, *words)).startswith(f"Order {namespace}/a ")
    assert "no controller for Pod; ask about one of: Order" in await why(till.port, "Pod", "a", status=1)
    assert "knows no Order elsewhere/a" in await why(till.port, "Order", "elsewhere/a", status=1)


async def test_it_starts_from_a_child_and_takes_short_names(till, why, client, namespace):
    await till.set_prices(tea="2")
    text = await why(till.port, "cm", f"{namespace}/bill")
    assert text.startswith(f"ConfigMap {namespace}/bill comes from Order {namespace}/a (controller bill)\n")
    assert "sent     apply ConfigMap" in text

    bill = await client.get(ConfigMap, "bill", namespace=namespace)
    owner = OwnerReference(
        api_version="v1", kind="ConfigMap", name="bill", uid=bill.metadata.uid, controller=True
    )
    await client.create(
        ConfigMap(metadata=ObjectMeta(name="stub", namespace=namespace, owner_references=(owner,)))
    )
    await till.settled()
    [key] = (await why(till.port, "configmaps/stub", "-o", "json"))["keys"]
    assert (key["name"], key["child"]) == ("a", f"ConfigMap {namespace}/stub")
    assert "no key of till writes or owns ConfigMap prices" in await why(till.port, "cm", "prices", status=1)


async def test_the_journal_is_bounded_and_works_out_no_diff_until_asked(till, why, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "setpoint")
    with monkeypatch.context() as patched:
        patched.setattr(differences, "_differences", None)
        for price in range(12):
            await till.set_prices(tea=str(price))
    [key] = (await why(till.port, "Order", "a", "-o", "json"))["keys"]
    assert len(key["passes"]) == journal.MAX_PASSES
    assert key["passes"][-1]["causes"][0]["fields"] == [{"field": "tea", "old": "10", "new": "11"}]


async def test_with_no_object_it_lists_what_is_failing_or_pending(client, desk, why):
    async with observed(subjects.operator(desk.namespace), client) as run:
        await run.settled()
        assert await why(run.port) == "No key is failing or pending.\n"
        for do in ("pend", "nothing", "fail"):
            await desk.ask(do, name=do)
        await eventually(lambda: run.passes(controller="obey") == 3)
        assert (await why(run.port)).replace(desk.namespace, "ns").splitlines() == [
            "ConfigMap ns/fail (controller obey): failing: ValueError: out of stock",
            "ConfigMap ns/pend (controller obey): pending: no courier yet",
        ]
        keys = (await why(run.port, "cm", "-o", "json"))["keys"]
        assert [(key["name"], key["state"]) for key in keys] == [("fail", "failing"), ("pend", "pending")]
        assert re.search(r"runs again in \d+\.\d s at the latest", await why(run.port, "ConfigMap", "fail"))
        assert "waits on every Secret" in await why(run.port, "bystander")


async def test_no_secret_value_shows(client, namespace, why, caplog):
    caplog.set_level(logging.DEBUG, "setpoint")
    operator, secrets = Operator("vault"), Scope(Secret, namespace=namespace)

    @operator.controller(secrets)
    async def whole(ctx, secret): ...

    @operator.controller(secrets, wake_on=lambda secret: secret.data)
    async def filtered(ctx, secret): ...

    @operator.singleton(reads=[secrets])
    async def viewing(ctx):
        ctx.get(Secret, "login", namespace=namespace, view=lambda secret: secret.data["word"].decode())
        ctx.list(Secret, view=lambda secret: {value.decode(): 1 for value in secret.data.values()})

    words = [b"swordfish", b"open-sesame"]
    async with observed(operator, client) as run:
        for word in words:
            meta = ObjectMeta(name="login", namespace=namespace, annotations={"last-applied": word.decode()})
            await client.apply(Secret(metadata=meta, data={"word": word}))
            await run.settled()
        questions = [
            [*about, *form] for about in (["Secret", "login"], ["viewing"]) for form in ([], ["-ojson"])
        ]
        texts = [await why(run.port, *question) for question in questions] + [caplog.text]
    for text in texts:
        assert "data.word: <hidden> -> <hidden>" in text
        assert not any(form.decode() in text for word in words for form in (word, base64.b64encode(word)))


async def test_text_from_the_cluster_cannot_drive_the_terminal(client, why):
    operator = Operator("loud")

    @operator.singleton()
    async def shout(ctx):
        raise Pending("\x1b[2Jgone\nfor good")

    async with observed(operator, client) as run:
        await run.settled()
        assert await why(run.port) == "controller shout: pending: \\x1b[2Jgone\\nfor good\n"


async def test_a_wrong_port(why):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        assert "kubectl port-forward" in await why(unanswered.getsockname()[1], status=1)
    async with serve(lambda request: answer(200, "<html></html>")(None, request)) as port:
        assert "is not a setpoint operator" in await why(port, status=1)
