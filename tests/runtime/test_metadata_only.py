"""A kind that is read only through models with nothing but metadata is listed, watched and held as such."""

import pytest

from setpoint import Resource, Scope, replace
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import running
from tests.runtime.kit import passes_after


class Bare(Resource, api_version="v1", kind="ConfigMap"):
    pass


def held(run):
    (informer,) = run._manager.cluster.cache.informers.values()
    return b"".join(each.raw for each in informer.store.entries.values())


async def test_the_server_sends_no_data_and_every_change_still_wakes(lab):
    seen = []

    @lab.operator.singleton(reads=[Scope(Bare, namespace=lab.namespace)])
    async def look(ctx):
        seen.append([dict(each.metadata.labels) for each in ctx.list(Bare)])

    await lab.add_config("a", {"key": "a large value"}, labels={"x": "1"})
    async with running(lab.operator, lab.client) as run:
        assert await passes_after(run, lab.edit(ConfigMap, "a", data={"key": "a larger value"})) == 1
        assert seen[-1] == [{"x": "1"}] and b"large" not in held(run)
    api = lab.client._api.for_metadata()
    assert b"large" not in await api.send("GET", f"/api/v1/namespaces/{lab.namespace}/configmaps")


async def test_its_metadata_is_written_with_no_loss(lab):
    async def let_go(ctx, config):
        pass

    @lab.operator.controller(Scope(Bare, namespace=lab.namespace), finalize=let_go)
    async def label(ctx, config):
        await ctx.update(config, replace(config, metadata=replace(config.metadata, labels={"seen": "yes"})))

    await lab.add_config("a", {"key": "value"})
    async with running(lab.operator, lab.client) as run:
        await run.settled()
        stored = await lab.get(ConfigMap, "a")
        assert (stored.data, stored.metadata.labels, b"value" in held(run)) == (
            {"key": "value"},
            {"seen": "yes"},
            False,
        )
        await lab.remove(ConfigMap, "a")
        await run.settled()
    assert await lab.names(ConfigMap) == []


@pytest.mark.parametrize("how", ["read", "patch"])
async def test_it_is_listed_again_whole_when_a_pass_needs_more(lab, how):
    seen = []

    @lab.operator.controller(Scope(Bare, namespace=lab.namespace))
    async def look(ctx, config):
        if config.metadata.name == "bystander":
            seen.append("bystander")
        elif how == "read":
            seen.append(ctx.get(ConfigMap, "a", namespace=lab.namespace).data)
        else:
            await ctx.patch(config, {"data": {"key": None}})

    await lab.add_config("bystander", {"other": "1"})
    async with running(lab.operator, lab.client) as run:
        await run.settled()
        await lab.add_config("a", {"key": "value"})
        await run.settled()
        if how == "read":
            assert seen == ["bystander", {"key": "value"}]
        else:
            assert (seen, (await lab.get(ConfigMap, "a")).data) == (["bystander"], {})


async def test_a_put_has_the_whole_object_to_start_from(lab):
    @lab.operator.controller(Scope(Bare, namespace=lab.namespace, verbs=("get", "list", "watch", "update")))
    async def label(ctx, config):
        await ctx.patch(config, {"metadata": {"labels": {"seen": "yes"}}})

    await lab.add_config("a", {"key": "value"})
    async with running(lab.operator, lab.client) as run:
        await run.settled()
    stored = await lab.get(ConfigMap, "a")
    assert (stored.data, stored.metadata.labels) == ({"key": "value"}, {"seen": "yes"})
