"""What `setpoint manifests` prints, run as two replicas behind a Service with only the generated rights."""

import asyncio
import itertools
from base64 import b64decode
from contextlib import AsyncExitStack, suppress

import pytest

from setpoint import Client, Denied, Invalid, ObjectMeta, Operator, Scope, replace
from setpoint._admin.probes import unready
from setpoint._cli.run import flag_parser
from setpoint._codegen.deployment import Installation, manifests_for
from setpoint._manager.manager import Hooks, Manager
from setpoint._spec.options import Options, RunOptions
from setpoint._webhooks import by_service, certificates, webhooks
from setpoint._webhooks.configurations import Definition
from setpoint._yaml.writing import to_yaml
from setpoint.kinds.coordination_v1 import Lease
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import eventually, running
from tests.codegen.installed import Installed
from tests.codegen.kubectl import kubectl
from tests.webhooks.kit import configurations
from tests.webhooks.shelves import OldSpec, shelves


def guarded_shelves():
    kit = shelves()
    operator = kit.operator

    @operator.controller(kit.New)
    async def look(ctx, shelf): ...

    @operator.validate(kit.New)
    async def not_pink(ctx, new, old):
        if new.spec.colour == "pink":
            raise Denied("not pink")

    @operator.mutate(kit.New)
    async def light(ctx, new, old):
        return replace(new, spec=replace(new.spec, lit=True))

    return kit


class Deployment:
    """Stands in for the kubelet and kube-proxy: each connection goes to the next ready replica."""

    def __init__(self, cluster, client, operator, home):
        self.cluster, self.client, self.operator, self.home = cluster, client, operator, home
        self.replicas, self._turn, self._stack, self._relays = {}, itertools.count(), AsyncExitStack(), set()

    async def __aenter__(self):
        listener = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self._stack.callback(listener.close)
        self.port = listener.sockets[0].getsockname()[1]
        self.installed = await (await asyncio.to_thread(Installed, self.cluster, self.text())).authorized(
            self.client
        )
        self.limited = await self._stack.enter_async_context(Client(kubeconfig=self.installed.kubeconfig))
        return self

    async def __aexit__(self, *exception):
        await asyncio.gather(*map(self.stop, list(self.replicas)))
        await self.installed.without_its_service(self.client)
        for relay in self._relays:
            relay.cancel()
        await self._stack.aclose()

    def text(self):
        objects = manifests_for(self.operator, Installation("a", self.home, ["a.py"]))
        for each in objects:
            if each["kind"] == "Service":
                each["spec"] = {"type": "ExternalName", "externalName": "localhost"}
        return to_yaml(objects).replace("port: 443", f"port: {self.port}")

    def start(self):
        flags = vars(flag_parser().parse_args(self.installed.pod["containers"][0]["args"][1:]))
        given = {name: value for name, value in flags.items() if name in RunOptions.__annotations__ and value}
        options = Options(**{**given, "http": None, "webhooks": "127.0.0.1:0"})
        manager = Manager(self.operator._spec, self.limited, options, Hooks(watchdog=False))
        self.replicas[manager] = asyncio.create_task(manager.run())
        return manager

    async def ready(self, manager):
        await eventually(lambda: self.replicas[manager].done() or not unready(manager))
        assert not self.replicas[manager].done(), self.replicas[manager].exception()
        return manager

    async def stop(self, manager):
        self.replicas[manager].cancel()
        with suppress(asyncio.CancelledError):
            await self.replicas[manager]
        del self.replicas[manager]

    async def _relay(self, reader, writer):
        async def pump(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
            sink.close()

        self._relays.add(asyncio.current_task())
        with suppress(asyncio.CancelledError):
            if ready := [each for each in self.replicas if not unready(each)]:
                back, forth = await asyncio.open_connection(
                    *ready[next(self._turn) % len(ready)].webhooks.address
                )
                await asyncio.gather(pump(reader, forth), pump(back, writer))
        writer.close()

    async def bundles(self, crd):
        ours = await configurations(self.client, self.operator.name)
        entries = [entry for each in ours for entry in each.body["webhooks"]]
        entries.append((await self.client.get(Definition, crd)).body["spec"]["conversion"]["webhook"])
        held = (b64decode(each["clientConfig"].get("caBundle", "")) for each in entries)
        return {frozenset(certificates.authorities_in(each, 0)) for each in held}


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(by_service, "SWITCH_SECONDS", 1.0)
    monkeypatch.setattr(by_service, "OVERLAP_SECONDS", 2.0)
    monkeypatch.setattr(webhooks, "DRAIN_SECONDS", 1.0)


@pytest.mark.slow
async def test_renewals_and_a_rolling_restart_refuse_no_valid_write(cluster, client, namespace, quickly):
    kit, home, written = guarded_shelves(), f"{namespace}-system", []
    crd, secret_name = f"shelves.{kit.group}", "shelves-webhooks-tls"

    def shelf(name, colour=None):
        return kit.Old(
            metadata=ObjectMeta(name=name, namespace=namespace), spec=OldSpec(maker="f/s", colour=colour)
        )

    async def write(name):
        for number in itertools.count():
            written.append(await client.apply(shelf(name, str(number))))
            await asyncio.sleep(0.05)

    async def renewed(former):
        secret = await client.get(Secret, secret_name, namespace=home)
        assert secret.data["ca.crt"] != former.data["ca.crt"]
        assert await deployment.bundles(crd) == {frozenset([secret.data["ca.crt"]])}
        return secret

    async with Deployment(cluster, client, kit.operator, home) as deployment:
        first = await asyncio.gather(*(deployment.ready(deployment.start()) for _ in range(2)))
        secret = await client.get(Secret, secret_name, namespace=home)
        async with asyncio.TaskGroup() as group:
            writers = [group.create_task(write(name)) for name in "abc"]
            await client.delete(secret)
            secret = await eventually(lambda: renewed(secret))
            for old in first:  # each new replica finds objects that only a ready one can convert
                await deployment.ready(deployment.start())
                await deployment.stop(old)
            await asyncio.to_thread(
                kubectl, cluster, "apply", "--server-side", "-f", "-", stdin=deployment.text()
            )
            now = client._api.environment.wall()
            aged = certificates.issue(
                f"shelves-webhooks.{home}.svc", now - 0.7 * certificates.LIFETIME_SECONDS
            )
            aged = replace(secret, data=dict(zip(("ca.crt", "tls.crt", "tls.key"), aged, strict=True)))
            await client.update(secret, aged)
            await eventually(lambda: renewed(aged))
            await deployment.stop(next(iter(deployment.replicas)))  # so that its callers connect anew
            count = len(written)
            await eventually(lambda: len(written) > count + 6)
            for each in writers:
                each.cancel()
        assert (await client.get(kit.New, "a", namespace=namespace)).spec.lit
        with pytest.raises(Invalid, match="not pink"):
            await client.apply(shelf("a", "pink"))
        assert [method for method, status in deployment.limited._api.requests if status == 403] == []

        async with running(kit.operator, client):  # someone's laptop
            assert len(await deployment.bundles(crd)) == 1
            assert len(await configurations(client, "shelves")) == 2


async def test_a_webhook_cannot_keep_its_own_operator_down(cluster, client, namespace, quickly):
    operator, home = Operator("doorman"), f"{namespace}-system"

    async def never(ctx, new, old):
        raise Denied("never")

    for kind in (Lease, Scope(Secret, namespace=home), ConfigMap):
        operator.validate(kind, name=f"v{len(operator._spec.webhooks)}")(never)

    async def is_guarded():
        try:
            await client.create(ConfigMap(metadata=ObjectMeta(generate_name="a", namespace=namespace)))
        except Exception as error:
            return "failed calling webhook" in str(error)

    async with Deployment(cluster, client, operator, home) as deployment:
        await eventually(is_guarded)
        for kind in (ConfigMap, Secret):
            await client.create(kind(metadata=ObjectMeta(name="while-it-is-down", namespace=home)))
        manager = await deployment.ready(deployment.start())
        await eventually(lambda: manager.leading)
        for kind, where in ((ConfigMap, namespace), (Lease, namespace), (Secret, home)):
            with pytest.raises(Invalid, match="never"):
                await client.create(kind(metadata=ObjectMeta(name="a", namespace=where)))
