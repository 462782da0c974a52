"""Every part at once on a real API server, with only the rights that `setpoint manifests ingress` prints."""

import asyncio
import logging
from base64 import b64encode

import pytest
import yaml

from setpoint import Client, from_dict
from setpoint._admin.report import gather, spell_out
from setpoint._cli.main import main
from setpoint._demo.ingress import KINDS, rolled_out
from setpoint.kinds import rbac_v1
from setpoint.kinds.apps_v1 import DaemonSet, Deployment
from setpoint.kinds.authorization_v1 import SubjectAccessReview
from setpoint.kinds.core_v1 import ConfigMap, Event, Namespace, Secret, Service
from setpoint.operators.ingress import shared
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.config_api import DNS, APIServer, Infrastructure, Network, Proxy
from setpoint.operators.ingress.controller import operator
from setpoint.operators.ingress.facts import is_true
from setpoint.operators.ingress.names import CANARY_NAMESPACE, CONFIG_NAMESPACE, ROUTER_NAMESPACE
from setpoint.operators.ingress.operand_api import DNSRecord, Route, ServiceMonitor
from setpoint.testing import LocalCluster, eventually, install_crds, running
from tests.operators.ingress.builders import (
    IMAGE,
    NAMESPACE,
    FakeNetwork,
    admission_by,
    balanced,
    edited,
    ingress_controller,
    make,
)
from tests.operators.ingress.test_cluster import CONFIG, MUTUAL

USER = f"system:serviceaccount:{NAMESPACE}:ingress"


@pytest.fixture(scope="module")
def cluster():
    """As strict about owner references as OpenShift is, and without the other tests' CRDs."""
    with LocalCluster(
        apiserver_flags=["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    ) as own:
        yield own


async def install(client, capsys):
    flags = [f"--image={IMAGE}", "--canary-image=c", "--deploy-image=o", f"--deploy-namespace={NAMESPACE}"]
    assert main(["manifests", "ingress", *flags]) == 0
    for data in yaml.safe_load_all(capsys.readouterr().out):
        if kind := Namespace if data["kind"] == "Namespace" else getattr(rbac_v1, data["kind"], None):
            await client.apply(from_dict(kind, data))

    async def may_read_secrets(namespace):
        asked = {
            "user": USER,
            "resourceAttributes": {"namespace": namespace, "resource": "secrets", "verb": "list"},
        }
        return (await client.create(make(SubjectAccessReview, "", spec=asked))).status.allowed

    for namespace in (ROUTER_NAMESPACE, CONFIG_NAMESPACE, CANARY_NAMESPACE):
        await eventually(lambda namespace=namespace: may_read_secrets(namespace))
    assert not await may_read_secrets("kube-system")


async def create(client, obj):
    made = await client.create(obj)
    return await client.set_status(made, obj.status) if getattr(obj, "status", None) else made


@pytest.mark.slow
async def test_the_printed_rights_are_enough_and_no_key_shows(cluster, client, capsys, caplog):
    caplog.set_level(logging.DEBUG, "setpoint")
    await install_crds(client, *KINDS)
    await install(client, capsys)
    hosted = {"type": "GCP", "gcp": {"cloudLoadBalancerConfig": {"dnsType": "ClusterHosted"}}}
    rested = {"conditions": [{"type": "Available", "status": "True"}]}
    everything = {"clientTLS": MUTUAL, "httpErrorCodePages": {"name": "clients"}, "haproxyVersion": "3.2"}
    everything["logging"] = {"access": {"destination": {"type": "Container"}}}
    for each in (
        CONFIG,
        make(Infrastructure, "cluster", status={"platformStatus": hosted}),
        make(KINDS[-1], "machine-config", status=rested),
        make(ConfigMap, "clients", CONFIG_NAMESPACE, data={"ca-bundle.pem": "a"}),
        ingress_controller("default", balanced("Internal", ["10.0.0.0/8"]), **everything),
    ):
        await create(client, each)

    def started():
        return running(operator(image=IMAGE, canary_image="c"), limited, overrides={"network": FakeNetwork()})

    async def ours(kind, name="router-default"):
        return await client.get(kind, name, namespace=ROUTER_NAMESPACE)

    async def default():
        return await client.get(IngressController, "default", namespace=NAMESPACE)

    async with Client(kubeconfig=cluster._kubeconfig_for(USER)) as limited:
        async with started() as run:
            await run.settled()
            await client.set_status(await ours(Deployment), rolled_out(await ours(Deployment)))
            address = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
            await client.set_status(await ours(Service), edited(await ours(Service), address).status)

            # The optional kinds come late.
            await install_crds(client, APIServer, DNS, Network, Proxy, DNSRecord, Route, ServiceMonitor)
            await client.create(make(DNS, "cluster", spec={"baseDomain": "test", "publicZone": {"id": "z"}}))
            canary = await eventually(lambda: client.get(Route, "canary", namespace=CANARY_NAMESPACE))
            await client.set_status(canary, admission_by("default"))
            await eventually(lambda: ours(ServiceMonitor))

            async def all_is_known():
                [record] = await client.list(DNSRecord) or [None]
                return (
                    record
                    and record.status
                    and is_true((await default()).conditions, "CanaryChecksSucceeding")
                )

            await eventually(all_is_known)
            await run.settled()
            assert (await client.get(rbac_v1.ClusterRole, shared.ROUTER_ROLE)).rules == shared.ROUTER_RULES
            assert await client.get(DaemonSet, "ingress-canary", namespace=CANARY_NAMESPACE)
            assert "192.0.2.1" in repr((await client.get(Infrastructure, "cluster")).status)

        async with started() as run:
            await run.settled()
            assert run.writes() == 0
            secrets = await client.list(Secret)
            await client.delete(await ours(Secret, "router-certs-default"))
            await run.settled()
            secrets += await client.list(Secret)
            shown = journal_of(run)
            await client.delete(await default())
            await eventually(lambda: no_entries(client))
            await run.settled()
        assert [method for method, status in limited._api.requests if status == 403] == []

    shown += caplog.text + repr(await client.list(Event))
    hidden = [
        value for each in secrets for name, value in each.data.items() if name in ("tls.key", "statsPassword")
    ]
    assert len(hidden) == 8 and "router-certs-default" in shown
    for value in hidden:
        assert (
            value[-120:].splitlines()[-2:][0].decode() not in shown
            and b64encode(value)[-60:].decode() not in shown
        )


def journal_of(run):
    """All that `setpoint why` can say."""
    manager, loop = run._manager, asyncio.get_running_loop()
    asked = [
        ("IngressController", f"{NAMESPACE}/default"),
        ("authority", ""),
        ("publish", ""),
        ("canary", ""),
    ]
    return repr([spell_out(gather(manager, loop, *each)) for each in asked])


async def no_entries(client):
    return not (await client.get(Route, "canary", namespace=CANARY_NAMESPACE)).status.ingress
