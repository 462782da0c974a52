"""`ctx.cluster`: what a kubeconfig may do, and that a slow cluster holds no worker."""

import asyncio
import json

import pytest

from setpoint import Operator, Scope
from setpoint._client.kubeconfig import config_from
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually, running
from tests.production.proxy import fault_proxy, hang
from tests.runtime.kit import Widget, troubles


def kubeconfig(cluster=None, user=None):
    entries = {
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1", **(cluster or {})}}],
        "users": [{"name": "a", "user": user}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    }
    return json.dumps(entries).encode()


@pytest.mark.parametrize(
    ("place", "key"),
    [
        ("cluster", "certificate-authority"),
        *(
            ("user", key)
            for key in ("tokenFile", "client-certificate", "client-key", "exec", "auth-provider")
        ),
    ],
)
def test_an_untrusted_kubeconfig_names_nothing_local(tmp_path, place, key):
    with pytest.raises(Exception, match=f"has {key}, which would use this machine's files or commands"):
        config_from(kubeconfig(**{place: {key: str(tmp_path / "file")}}), trusted=False)


def test_a_trusted_one_may_and_none_borrows_the_operators_own(tmp_path, monkeypatch, cluster):
    assert config_from(kubeconfig(user={"tokenFile": str(tmp_path)}), trusted=True).token_file == tmp_path
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    config = config_from(kubeconfig(), trusted=True)
    assert (config.token, config.token_file, config.certificate, config.plugin) == (None,) * 4
    with pytest.raises(Exception, match="has no context chosen"):
        config_from(b"", trusted=False)


async def test_a_slow_cluster_holds_no_worker(lab, cluster, tmp_path):
    operator, done = Operator("lab"), []
    async with fault_proxy(cluster) as proxy:
        slow = proxy.kubeconfig(tmp_path / "slow").read_text()
        rule = proxy.on("PATCH", hang, times=100)

        @operator.controller(
            Scope(Widget, namespace=lab.namespace),
            writes=[Scope(ConfigMap, namespace=lab.namespace, remote=True)],
            workers=1,
        )
        async def keep(ctx, widget):
            if widget.spec.size:
                await ctx.cluster(slow, name="slow", trusted=True).apply(lab.config(widget.metadata.name))
            done.append(widget.metadata.name)

        await asyncio.gather(*(lab.add_widget(f"slow-{number}", size=1) for number in range(3)))
        async with running(operator, lab.client) as run:
            await eventually(lambda: rule.hits == 3)
            await lab.add_widget("quick")
            await eventually(lambda: done == ["quick"])
            rule.left = 0
            proxy.reset_all()
            await eventually(lambda: len(set(done)) == 4)
            await run.settled()
            assert len(run._manager.controllers[0]._workers._tasks) == 1
    for name in await lab.names(ConfigMap):
        await lab.remove(ConfigMap, name)


async def test_a_remote_kind_must_be_listed_as_one(lab, cluster):
    @lab.operator.singleton(reads=[ConfigMap])
    async def look(ctx):
        ctx.cluster(cluster.kubeconfig.read_bytes()).list(ConfigMap)

    async with lab.run() as run:
        await eventually(lambda: "add Scope(ConfigMap, remote=True) to its reads" in troubles(run))
