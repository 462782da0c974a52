"""Scale, eviction, dry runs, managedFields and field selectors, on the simulator and the real server."""

import json

import pytest

from setpoint import ApiError, Model, ObjectMeta, Operator, Resource, Scope, from_dict, untyped
from setpoint._client.api import APPLY, MERGE
from setpoint._codegen.crds import crds_for
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Pod
from setpoint.kinds.policy_v1 import PodDisruptionBudget
from setpoint.testing import eventually, install_crds, running, simulate
from setpoint.testing._simulator.server.selection import SELECTABLE
from setpoint.testing._simulator.server.shapes import builtin_table
from tests.testing.simulator.kit import idle, operator_of

POD = {"containers": [{"name": "main", "image": "a"}]}


class Size(Model):
    count: int = 0
    pods: str | None = None


class Herd(Resource, api_version="scaled.test/v1", scale=(".spec.count", ".status.count", ".status.pods")):
    spec: Size
    status: Size = Size()


@pytest.fixture
def on_both(client, namespace):
    """What `act(client)` returns, which must be the same on the real server and in the simulator."""

    async def on_both(act, **options):
        found = []

        async def script(world):
            found.append(await act(world.client))

        home = Namespace(metadata=ObjectMeta(name=namespace))
        simulate(operator_of(idle), objects=[home], script=script, seeds=1, faults=False, **options)
        assert found == [await act(client)]
        return found[0]

    return on_both


async def outcome(call):
    try:
        await call
    except ApiError as error:
        return error.code
    return "ok"


def made(kind, namespace, name="a", labels=None, **body):
    return from_dict(kind, {"metadata": {"name": name, "namespace": namespace, "labels": labels}, **body})


async def raw(client, obj, suffix=""):
    return json.loads(await client._api.send("GET", await client._path(obj, "get") + suffix))


@pytest.mark.parametrize("crds", [[], [Herd]], ids=["known by its model", "known by its CRD"])
async def test_scale(on_both, client, namespace, crds):
    await install_crds(client, Herd)
    labels = {"a": "b"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": POD}}

    async def act(client):
        herd = await client.apply(made(Herd, namespace, spec={"count": 1}))
        herd = await client.set_status(herd, Size(count=2, pods="a=b"))
        seen = []
        for obj in (herd, await client.apply(made(Deployment, namespace, spec={**spec, "replicas": 1}))):
            for replicas in (3, 0, -1):
                seen.append(
                    await outcome(client.patch(obj, {"spec": {"replicas": replicas}}, subresource="scale"))
                )
                scale, meta = await raw(client, obj, "/scale"), (await raw(client, obj))["metadata"]
                assert scale["metadata"]["resourceVersion"] == meta["resourceVersion"]
                parts = sorted(each.get("subresource", "") for each in meta["managedFields"])
                seen.append((scale["spec"], scale["status"], meta["generation"], replicas > 0 and parts))
            stale = {"metadata": {"resourceVersion": obj.metadata.resource_version}, "spec": {"replicas": 1}}
            seen.append(await outcome(client.patch(obj, stale, subresource="scale")))
        return seen

    seen = await on_both(act, crds=crds)
    assert seen[:2] == [
        "ok",
        ({"replicas": 3}, {"replicas": 2, "selector": "a=b"}, 2, ["scale", "status"]),
    ]


async def test_eviction(on_both, namespace):
    async def act(client):
        async def add_pod(name, phase, ready):
            pod = await client.create(made(Pod, namespace, name, {"a": "b"}, spec=POD))
            status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
            return await client.patch(pod, {"status": status}, subresource="status")

        async def add_budget(name):
            return await client.create(
                made(PodDisruptionBudget, namespace, name, spec={"minAvailable": 1, "selector": {}})
            )

        pending, sick = await add_pod("a", "Pending", False), await add_pod("b", "Running", False)
        one, two = await add_pod("c", "Running", True), await add_pod("d", "Running", True)
        budget = await add_budget("a")
        seen = [await outcome(client.evict(each)) for each in (pending, sick, one)]
        status = {"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 2, "desiredHealthy": 1}
        await client.patch(budget, {"status": status}, subresource="status")
        seen += [await outcome(client.evict(each)) for each in (sick, one, two, one)]
        await add_budget("b")
        seen.append(await outcome(client.evict(two)))
        return seen, [each.metadata.name for each in await client.list(Pod, namespace=namespace)]

    assert await on_both(act) == (["ok", 429, 429, "ok", "ok", 429, "ok", 500], ["d"])


async def test_a_dry_run_stores_nothing(on_both, namespace):
    async def act(client):
        config = await client.create(made(ConfigMap, namespace, data={"a": "1"}))
        path, seen = await client._path(config, "get"), []
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "2"}}
        for method, target, content_type, changes in [
            ("PATCH", f"{path}?", MERGE, {}),
            ("PATCH", f"{path}?", MERGE, {"metadata": {"labels": {"not valid": "a"}}}),
            ("PATCH", f"{path}?fieldManager=a&force=true&", APPLY, {}),
            ("POST", f"{path[:-2]}?", "application/json", {}),
            ("POST", f"{path[:-2]}?", "application/json", {"metadata": {"name": "b"}}),
        ]:
            sent = json.dumps({**body, **changes}).encode()
            seen.append(await outcome(client._api.send(method, f"{target}dryRun=All", sent, content_type)))
        await client._api.send("DELETE", f"{path}?dryRun=All")
        assert await client.list(ConfigMap, namespace=namespace) == (config,)
        return seen

    assert await on_both(act) == ["ok", 422, "ok", 409, "ok"]


async def test_managed_fields_can_be_written(on_both, namespace):
    async def act(client):
        config = await client.apply(
            made(ConfigMap, namespace, data={"a": "1", "b": "2", "c": "3"}), field_manager="old"
        )
        [record] = (await raw(client, config))["metadata"]["managedFields"]
        del record["fieldsV1"]["f:data"]["f:b"]
        await client.patch(
            config, {"metadata": {"managedFields": [{**record, "manager": "new"}]}, "data": {"d": "4"}}
        )
        left = await client.apply(made(ConfigMap, namespace, data={"a": "1"}), field_manager="new")
        records = {
            each["manager"]: each["fieldsV1"]
            for each in (await raw(client, config))["metadata"]["managedFields"]
        }
        await client.patch(config, {"metadata": {"managedFields": [{}]}})
        return dict(left.data), records, "managedFields" in (await raw(client, config))["metadata"]

    data, records, has_records = await on_both(act)
    assert (data, list(records), has_records) == ({"a": "1", "b": "2", "d": "4"}, ["new", "setpoint"], False)


async def test_the_same_fields_can_be_selected(on_both, client):
    await install_crds(client, Herd)
    names = [name.split() for name in builtin_table()["kinds"] if "events.k8s.io" not in name]
    kinds = [
        untyped(version, name, namespaced=builtin_table()["kinds"][f"{version} {name}"][1])
        for version, name in names
        if name in (*SELECTABLE, "ConfigMap", "ReplicaSet")
    ]

    async def act(client):
        seen = {}
        for kind in (*kinds, Herd):
            await client.list(kind)
            path = (await client._api.endpoint(kind)).collection(None)
            for field in (*SELECTABLE.get(kind.kind, ()), "metadata.name", "spec.count"):
                seen[kind.kind, field] = await outcome(
                    client._api.send("GET", f"{path}?fieldSelector={field}%3D0")
                )
        return seen

    seen = await on_both(act, crds=[Herd])
    assert {field for (_, field), result in seen.items() if result != "ok"} == {"spec.count"}


async def test_the_generated_crd_lets_a_scope_select(client, namespace, tmp_path):
    class Flock(Resource, api_version="scaled.test/v1"):
        spec: Size

    operator, seen = Operator("shepherd"), set()

    @operator.controller(Scope(Flock, fields={"spec.count": 2}))
    async def count(ctx, flock):
        seen.add(flock.metadata.name)

    flocks = [made(Flock, namespace, f"of-{size}", spec={"count": size}) for size in (1, 2)]
    with pytest.raises(ApiError, match=r"field label not supported: spec\.count"):
        simulate(operator, objects=flocks, crds=[Flock], seeds=1)
    (tmp_path / "crds.json").write_text(json.dumps(crds_for(operator)[0]))
    simulate(operator, objects=flocks, crds=[tmp_path], seeds=1)
    assert seen == {"of-2"}
    seen.clear()
    await install_crds(client, tmp_path)
    for each in flocks:
        await client.create(each)
    async with running(operator, client) as run:
        await eventually(lambda: seen)
        await run.settled()
    assert seen == {"of-2"}


def test_a_log_is_what_the_script_says():
    async def script(world):
        spec = {**POD, "initContainers": [{"name": "first", "image": "a"}]}
        pod = await world.client.create(made(Pod, "default", spec=spec))
        assert await world.client.logs(pod) == ""
        world.set_log(pod, "one\ntwo\n")
        world.set_log(pod, "before\n", container="first", previous=True)
        assert await world.client.logs(pod, container="main", tail=1) == "two\n"
        assert await world.client.logs(pod, container="first", previous=True) == "before\n"
        assert await outcome(world.client.logs(pod, container="other")) == 400
        with pytest.raises(ValueError, match="container other is not valid"):
            world.set_log(pod, "", container="other")

    simulate(operator_of(idle), script=script, seeds=1)
