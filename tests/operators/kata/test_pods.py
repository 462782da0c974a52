from setpoint import ObjectMeta
from setpoint.kinds.core_v1 import Container, Pod, PodSpec
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.operators.kata.pods import PodFinder


async def test_the_whole_cluster_is_listed_only_when_the_last_namespace_is_clear(
    client, namespace, monkeypatch
):
    async def add_pod(where):
        spec = PodSpec(runtime_class_name="kata", containers=[Container(name="c", image="app")])
        return await client.create(Pod(metadata=ObjectMeta(name="sandboxed", namespace=where), spec=spec))

    async def found_in():
        asked.clear()
        pod = await finder.using(client, ["kata"])
        return pod and pod.metadata.namespace, asked

    def spy(kind, namespace):
        asked.append(namespace)
        return real(kind, namespace=namespace)

    finder, asked, real = PodFinder(), [], client.list
    monkeypatch.setattr(client, "list", spy)
    await client.create(RuntimeClass(metadata=ObjectMeta(name="kata"), handler="kata"))
    first = await add_pod(namespace)
    assert await found_in() == (namespace, [None])
    second = await add_pod("default")
    assert await found_in() == (namespace, [namespace])
    await client.delete(first)
    assert await found_in() == ("default", [namespace, None])
    await client.delete(second)
    assert await found_in() == (None, ["default", None])
    assert await found_in() == (None, [None])
