"""Whole processes with --shards, through joins, signals, and changes of their number."""

import asyncio
import signal
from collections import Counter
from hashlib import sha256

import pytest

from setpoint import ObjectMeta
from setpoint._codegen.rbac import rules_for
from setpoint._controller.shards import shard_of
from setpoint._spec.options import Options
from setpoint.kinds.coordination_v1 import Lease
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually
from tests.production import sharded
from tests.production.proxy import fault_proxy, hang


class Replicas:
    def __init__(self, start, client, namespace, record):
        self._start, self._client, self._namespace, self._record = start, client, namespace, record
        self._asked, self.excused = 0, set()

    def start(self, shards, *more):
        flags = ["--namespace", self._namespace, "--record", self._record, "--http", "127.0.0.1:0", *more]
        flags += [
            "--leader-elect",
            "--lease-namespace",
            self._namespace,
            *(["--shards", shards] if shards else []),
        ]
        return self._start("tests.production.sharded:operator", *flags)

    async def ask(self):
        self._asked += 1
        for number in range(8):
            meta = ObjectMeta(name=f"k{number}", namespace=self._namespace, labels={"half": str(number % 2)})
            await self._client.apply(ConfigMap(metadata=meta, data={"ask": str(self._asked)}))

    async def seen(self):
        found = await self._client.list(ConfigMap, namespace=self._namespace)
        return [each.data.get("seen") == str(self._asked) for each in found]

    async def serve_all(self):
        async def all_seen():
            return all(await self.seen())

        await self.ask()
        await eventually(all_seen, timeout=90)

    async def share(self, *wanted):
        async def shares():
            leases = await self._client.list(Lease, namespace=self._namespace)
            held = Counter(each.spec.holder_identity for each in leases if "-shard-" in each.metadata.name)
            return sorted(count for holder, count in held.items() if holder) == sorted(wanted)

        await self.ask()
        await eventually(shares, timeout=90)
        await self.serve_all()

    def check(self):
        """A killed or frozen process cannot note the end of its pass, so only its writes are checked."""
        inside, written = {}, {}
        for pid, _, name, what, number in (line.split() for line in self._record.read_text().splitlines()):
            if what == "begin":
                assert inside.get(name) in (None, *self.excused) or pid in self.excused, (
                    f"passes of {name} overlap"
                )
                assert int(number) >= written.get(name, 0) or pid in self.excused, f"{name} was read stale"
                inside[name] = pid
            elif what == "wrote":
                assert int(number) > written.get(name, 0) or pid in self.excused
                written[name] = max(int(number), written.get(name, 0))
            elif inside.get(name) == pid:
                del inside[name]
        assert len(written) == 8


@pytest.fixture
def replicas(start, client, namespace, tmp_path):
    return Replicas(start, client, namespace, tmp_path / "record")


@pytest.mark.slow
async def test_replicas_share_the_keys_whatever_befalls_one(replicas):
    first = replicas.start(6)
    await replicas.share(6)
    second, third = replicas.start(6), replicas.start(6)
    await replicas.share(2, 2, 2)
    assert (await second.get("/metrics"))[1].count("setpoint_shard_held{") == 6
    first.child.terminate()  # which also holds the operator's Lease
    await replicas.share(3, 3)
    assert await first.ends() == 0
    replicas.check()

    frozen, other = (third, second) if "leading" in second.log else (second, third)
    replicas.excused.add(str(frozen.child.pid))
    await replicas.ask()
    frozen.child.send_signal(signal.SIGSTOP)
    await replicas.share(6)
    frozen.child.send_signal(signal.SIGCONT)
    await replicas.share(3, 3)
    replicas.excused.add(str(other.child.pid))
    other.kill()
    await replicas.share(6)
    replicas.check()
    assert "Traceback" not in frozen.log


@pytest.mark.slow
async def test_sharding_is_switched_on_resized_and_switched_off(replicas):
    old = [replicas.start(None)]
    await replicas.share()
    for shards, shares in ((4, (2, 2)), (3, (3,)), (None, ())):
        new = [replicas.start(shards) for _ in shares or [0]]
        await asyncio.gather(*(each.says("standing by") for each in new))
        await replicas.ask()
        assert not any("serving the shards" in each.log for each in new)
        for each in old:
            each.child.terminate()
        await replicas.share(*shares)
        old = new
    replicas.check()


async def test_a_label_selector_narrows_the_controllers_own_kind(replicas):
    await replicas.start(None, "--watch-label-selector", "half=1", "--lease-name", "odd").says("is running")
    await replicas.ask()

    async def odd_ones_are_seen():
        return await replicas.seen() == [False, True] * 4

    await eventually(odd_ones_are_seen)


def test_a_keys_shard_never_changes():
    for key, text in ((("shop", "a"), b"shop/a"), (("", "node"), b"/node")):
        assert shard_of(key, 64) == int(sha256(text).hexdigest(), 16) % 64


def test_shards_get_the_rights_for_their_leases(tmp_path):
    rules = rules_for(sharded.operator("shop", tmp_path), "home", (), Options(leader_elect=True, shards=4))
    verbs = ("get", "list", "watch", "create", "update", "delete")
    assert rules["home"] == [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs}]


async def test_a_lease_is_not_released_while_a_write_may_yet_be_stored(client, cluster, namespace, tmp_path):
    await client.create(ConfigMap(metadata=ObjectMeta(name="k", namespace=namespace), data={"ask": "1"}))
    async with fault_proxy(cluster) as proxy:
        rule, operator = (
            proxy.on("PATCH .*configmaps", hang),
            sharded.operator(namespace, tmp_path / "record"),
        )
        kubeconfig = proxy.kubeconfig(tmp_path / "kubeconfig")
        task = asyncio.create_task(
            operator.run(kubeconfig=kubeconfig, leader_elect=True, lease_namespace=namespace)
        )
        await eventually(lambda: rule.hits)
        task.cancel()
        await asyncio.wait([task])
    assert (await client.get(Lease, "sharded", namespace=namespace)).spec.holder_identity
