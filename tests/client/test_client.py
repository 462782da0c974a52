import json
import tracemalloc
from contextlib import aclosing

import pytest

from setpoint import (
    AlreadyExists,
    ApiError,
    Client,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    ObjectMeta,
    Resource,
    replace,
    untyped,
)
from setpoint._client import listing
from setpoint._client.connection import Connection
from setpoint.kinds.core_v1 import ConfigMap, Namespace


@pytest.fixture
def config(namespace):
    return lambda name, **data: ConfigMap(metadata=ObjectMeta(name=name, namespace=namespace), data=data)


async def test_an_objects_life(client, namespace, config):
    made = await client.create(config("c", a="1"))
    applied = await client.apply(config("c", b="2"))
    patched = await client.patch(made, {"data": {"a": None}})
    updated = await client.update(patched, replace(patched, data={**patched.data, "c": "3"}))
    assert [each.data for each in (applied, patched, updated)] == [
        {"a": "1", "b": "2"},
        {"b": "2"},
        {"b": "2", "c": "3"},
    ]
    assert await client.get(ConfigMap, "c", namespace=namespace) == updated
    for _ in range(2):
        await client.delete(made)
    successor = await client.create(config("c"))
    await client.delete(made)
    assert await client.list(ConfigMap, namespace=namespace) == (successor,)


@pytest.mark.parametrize("disabled", [False, True])
async def test_a_large_list_is_compressed(
    client, cluster, namespace, config, tmp_path, monkeypatch, disabled
):
    made = await client.create(config("large", text="x" * 500_000))
    settings = json.loads(cluster.kubeconfig.read_text())
    settings["clusters"][0]["cluster"]["disable-compression"] = disabled
    (tmp_path / "config").write_text(json.dumps(settings))
    received, receive = [], Connection.buffer_updated
    monkeypatch.setattr(
        Connection, "buffer_updated", lambda to, size: (received.append(size), receive(to, size))
    )
    async with Client(kubeconfig=tmp_path / "config") as other:
        assert await other.list(ConfigMap, namespace=namespace) == (made,)
    assert (sum(received) > 500_000) == disabled


async def test_a_small_answer_takes_no_large_block_of_memory(client, namespace, config):
    await client.create(config("small", a="1"))
    await client.get(ConfigMap, "small", namespace=namespace)
    tracemalloc.start()
    try:
        await client.get(ConfigMap, "small", namespace=namespace)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 128 << 10


async def test_update_through_a_partial_model_keeps_the_rest(client, namespace, config):
    class Bare(Resource, api_version="v1", kind="ConfigMap"):
        pass

    await client.create(config("c", a="1"))
    bare = await client.get(Bare, "c", namespace=namespace)
    await client.update(bare, replace(bare, metadata=replace(bare.metadata, labels={"x": "y"})))
    stored = await client.get(ConfigMap, "c", namespace=namespace)
    assert (stored.data, stored.metadata.labels) == ({"a": "1"}, {"x": "y"})


async def test_refusals_carry_the_servers_message(cluster, client, namespace, config):
    made = await client.create(config("c"))
    await client.patch(made, {"data": {"a": "1"}})
    with pytest.raises(NotFound, match='configmaps "none" not found'):
        await client.get(ConfigMap, "none", namespace=namespace)
    with pytest.raises(AlreadyExists, match='"c" already exists'):
        await client.create(config("c"))
    with pytest.raises(Conflict):
        await client.update(made, replace(made, data={"a": "2"}))
    with pytest.raises(Invalid, match=r"metadata\.name"):
        await client.create(config("Bad_Name"))
    async with Client(kubeconfig=cluster._kubeconfig_for("nobody")) as stranger:
        with pytest.raises(Forbidden, match='cannot list resource "configmaps"'):
            await stranger.list(ConfigMap)


async def test_a_kind_that_the_server_lacks_is_not_an_absent_object(client):
    with pytest.raises(ApiError, match="install its CRD") as raised:
        await client.get(untyped("none.example.test/v1", "Thing"), "x", namespace="default")
    assert not isinstance(raised.value, NotFound)
    with pytest.raises(TypeError, match="namespaced=False"):
        await client.list(untyped("v1", "Namespace"))
    with pytest.raises(ValueError, match="cluster-scoped"):
        await client.get(Namespace, "default", namespace="default")


async def test_a_list_comes_in_pages(client, namespace, config, monkeypatch):
    monkeypatch.setattr(listing, "FIRST_PAGE", 2)
    monkeypatch.setattr(listing, "_LARGEST_PAGE_BYTES", 1)
    made = [await client.create(config(name)) for name in "abcde"]
    before = sum(client._api.requests.values())
    assert await client.list(ConfigMap, namespace=namespace) == tuple(made)
    assert sum(client._api.requests.values()) - before == 3


async def test_a_watch_gives_what_exists_and_then_every_change(client, namespace, config):
    first = await client.create(config("a"))
    async with aclosing(client.watch(ConfigMap, namespace=namespace)) as events:
        assert await anext(events) == ("ADDED", first)
        changed = await client.patch(first, {"data": {"k": "line\x85\u2028breaks" + "x" * 300_000}})
        await client.delete(first)
        assert await anext(events) == ("MODIFIED", changed)
        assert (await anext(events))[0] == "DELETED"


async def test_the_servers_warnings_are_shown(client, namespace, caplog):
    meta = ObjectMeta(name="c", namespace=namespace)
    await client.create(untyped("v1", "ConfigMap")(metadata=meta, body={"dtaa": {}}))
    assert 'unknown field "dtaa"' in caplog.text


async def test_an_apply_with_an_unknown_field_is_refused(client, namespace):
    misspelt = untyped("v1", "ConfigMap")(
        metadata=ObjectMeta(name="c", namespace=namespace), body={"dtaa": {}}
    )
    with pytest.raises(ApiError, match="dtaa"):
        await client.apply(misspelt, field_manager="test")
