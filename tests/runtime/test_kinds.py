"""Kinds that may be missing or unlisted, and the ways to narrow a Scope."""

import secrets

import pytest

from setpoint import AnyKind, Client, NoSuchKind, ObjectMeta, Operator, Scope, from_dict, replace, untyped
from setpoint._cache import cache
from setpoint._client import polling
from setpoint._client.api import Api
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret, ServiceAccount
from setpoint.testing import eventually, install_crds, running
from tests.runtime.kit import Widget, WidgetStatus, passes_after, troubles

Definition = untyped("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)


def fresh_kind():
    return untyped(f"g{secrets.token_hex(4)}.example.test/v1", "Extra")


async def test_an_optional_kind_comes_and_goes(lab):
    extra, seen = fresh_kind(), []

    @lab.operator.singleton(writes=[Scope(extra, optional=True)])
    async def keep(ctx):
        seen.append((ctx.served(extra), len(ctx.list(extra))))
        if len(seen) < 3:
            await ctx.apply(extra(metadata=lab.meta("a")))

    async with lab.run() as run:
        await run.settled()
        assert seen == [(False, 0)]
        assert "pending: the server has no kind Extra yet" in troubles(run)
        await install_crds(lab.client, extra)
        await run.settled()
        assert (seen[1:], await lab.names(extra)) == ([(True, 0)], ["a"])
        await lab.client.delete(Definition(metadata=ObjectMeta(name=f"extras.{extra.api_version[:-3]}")))
        await eventually(lambda: seen[-1] == (False, 0), timeout=60)
        assert run.errors() == 0


async def test_an_aggregated_api_that_is_down_is_not_absent(lab):
    extra, seen = fresh_kind(), []
    group = extra.api_version[:-3]
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec.update(service={"namespace": lab.namespace, "name": "nothing"}, insecureSkipTLSVerify=True)
    service = untyped("apiregistration.k8s.io/v1", "APIService", namespaced=False)
    await lab.client.create(service(metadata=ObjectMeta(name=f"v1.{group}"), body={"spec": spec}))

    async def is_down():
        with pytest.raises(Exception) as refusal:
            await lab.client.list(extra)
        return refusal.value.code == 503

    @lab.operator.singleton(reads=[Scope(extra, optional=True)])
    async def look(ctx):
        seen.append(ctx.list(extra))

    await eventually(is_down)
    async with lab.run() as run:
        await run.settled()
        assert not seen and "pending: Extra cannot be listed for now" in troubles(run)


async def test_unlisted_kinds_are_cached_while_used_and_pruned_after_a_restart(lab, monkeypatch):
    monkeypatch.setattr(cache, "LINGER_SECONDS", 0.05)

    @lab.operator.controller(
        Scope(Widget, namespace=lab.namespace), writes=[Scope(AnyKind, namespace=lab.namespace)]
    )
    async def keep(ctx, widget):
        for kind in widget.spec.extra or ():
            meta = {"name": "child", "namespace": lab.namespace}
            await ctx.apply(from_dict(AnyKind, {"apiVersion": "v1", "kind": kind, "metadata": meta}))
        await ctx.prune()

    await lab.add_widget(extra=["ConfigMap", "ServiceAccount"])
    async with lab.run() as run:
        await run.settled()
        assert (await lab.names(ConfigMap), await lab.names(ServiceAccount)) == (["child"], ["child"])
        assert await passes_after(run, lab.remove(ConfigMap, "child")) == 1
    await lab.edit(Widget, "w", spec={"extra": ["ConfigMap"]})
    async with lab.run() as run:
        await run.settled()
        assert (await lab.names(ConfigMap), await lab.names(ServiceAccount)) == (["child"], [])
        assert list((await lab.get(Widget, "w")).metadata.annotations.values()) == ["v1 ConfigMap"]
        await lab.remove(Widget, "w")
        await eventually(lambda: len(run._manager.cluster.cache.informers) == 1)
    await lab.remove(ConfigMap, "child")


async def test_an_unknown_kind_fails_only_its_readers(lab):
    extra, seen = fresh_kind(), {}

    @lab.operator.controller(Scope(Widget, namespace=lab.namespace), reads=[AnyKind])
    async def look(ctx, widget):
        try:
            kind = extra if widget.spec.size else Namespace
            seen[widget.metadata.name] = bool(ctx.list(kind))
        except NoSuchKind:
            seen[widget.metadata.name] = "unknown"

    await lab.add_widget("good")
    await lab.add_widget("bad", size=1)
    async with lab.run() as run:
        await run.settled()
        assert seen == {"good": True, "bad": "unknown"}
        await install_crds(lab.client, extra)
        await eventually(lambda: seen["bad"] is False)


async def test_watched_namespaces_limit_what_names_none(lab, client):
    other, outside = (f"{lab.namespace}-{suffix}" for suffix in "ab")
    for name in (lab.namespace, other, outside):
        await client.apply(Namespace(metadata=ObjectMeta(name=name)))
        await client.create(Widget(metadata=ObjectMeta(name="w", namespace=name)))
    seen = {}

    @lab.operator.controller(Widget, reads=[ConfigMap])
    async def look(ctx, widget):
        seen[widget.metadata.namespace] = len(ctx.list(Widget))
        with pytest.raises(ValueError, match="is outside --watch-namespace"):
            ctx.get(ConfigMap, "a", namespace=outside)

    async with running(lab.operator, client, watch_namespaces=[lab.namespace, other]) as run:
        await run.settled()
    assert seen == {lab.namespace: 2, other: 2}


async def test_a_field_selector_hides_also_what_the_pass_wrote(lab):
    seen = []

    @lab.operator.singleton(
        writes=[Scope(Secret, namespace=lab.namespace, fields={"type": "example.test/a"})]
    )
    async def look(ctx):
        if not seen:
            for name in "ab":
                await ctx.create(Secret(metadata=lab.meta(name), type=f"example.test/{name}"))
        seen.append([each.metadata.name for each in ctx.list(Secret, labels="!old, tier notin (x, y)")])
        seen.append(ctx.exists(Secret, "b", namespace=lab.namespace))

    async with lab.run() as run:
        await run.settled()
    assert seen[:2] == [["a"], False]


async def test_without_patch_and_watch_it_puts_and_polls(lab, monkeypatch):
    monkeypatch.setattr(polling, "POLL_SECONDS", 0.05)
    watches, stream = [], lab.tap.stream
    lab.tap.stream = lambda *request: watches.append(request) or stream(*request)

    @lab.operator.controller(Scope(Widget, namespace=lab.namespace, verbs=("get", "list", "update")))
    async def keep(ctx, widget):
        widget = await ctx.update(widget, replace(widget, spec=replace(widget.spec, note="seen")))
        await ctx.set_status(widget, WidgetStatus(size=widget.spec.size))
        with pytest.raises(ValueError, match=r"apply of Widget \S+ needs the verb patch"):
            await ctx.apply(widget)

    await lab.add_widget()
    await lab.edit(Widget, "w", spec={"undeclared": 1})
    async with lab.run() as run:
        await passes_after(run, lab.edit(Widget, "w", spec={"size": 2}))
    stored = (await lab.get(untyped(Widget.api_version, "Widget"), "w")).body
    assert (stored["spec"], stored["status"]) == ({"note": "seen", "size": 2, "undeclared": 1}, {"size": 2})
    assert ({method for method, _, _ in lab.tap.writes}, watches) == ({"PUT"}, [])


async def test_the_client_keeps_to_the_verbs_too(lab):
    limited = Client._over(Api(lab.tap), lambda kind, writing: frozenset({"get", "update"}))
    patched = await limited.patch(await lab.add_config("a", {"old": "1"}), {"data": {"new": "2"}})
    assert (patched.data, lab.tap.writes[0][0]) == ({"old": "1", "new": "2"}, "PUT")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Scope(ConfigMap, verbs=("get", "read")), "has the verb 'read'"),
        (lambda: Scope(ConfigMap, verbs=("get",)), "cannot be cached without the verb list"),
        (lambda: Scope(ConfigMap, namespace=()), "got no namespace"),
        (lambda: Scope(ConfigMap, labels="a in b"), "is not a label selector"),
        (lambda: Scope(ConfigMap, subresources="log"), "pass a tuple of names"),
        (lambda: from_dict(AnyKind, {"kind": "A"}), "this manifest's apiVersion is None"),
        (lambda: Operator("a", rules=[{"verbs": ["get"]}]), "rules= takes a list of rbac_v1.PolicyRule"),
    ],
)
def test_a_wrong_declaration_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
