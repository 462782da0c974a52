"""`addon`, as the cluster-manager operator's Deployments start it."""

import asyncio
import os
import re
import socket
import ssl
import subprocess
import sys
from http.client import HTTPSConnection
from pathlib import Path

from setpoint import from_dict
from setpoint._codegen.rbac import rules_for
from setpoint.kinds.coordination_v1 import Lease
from setpoint.operators.ocm.manager.controller import operator
from setpoint.testing import eventually
from tests.operators.ocm import kit

ADDON = Path(sys.executable).with_name("addon")


def get(port, path):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as the kubelet does
    connection = HTTPSConnection("127.0.0.1", port, context=context, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except ConnectionError:
        return None
    finally:
        connection.close()


async def test_the_manager_waits_for_gos_lease_and_answers_its_probes(cluster, hub, client, namespace):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [
        f"--kubeconfig={cluster.kubeconfig}",
        f"--listen=127.0.0.1:{port}",
        "--tls-min-version=VersionTLS12",
        "--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "--leader-election-retry-period=200ms",
        "-v=0",
    ]
    of_go = {
        "metadata": {"name": "manager-lock", "namespace": namespace},
        "spec": {"holderIdentity": "go_1", "leaseDurationSeconds": 137},
    }
    held = await client.create(from_dict(Lease, of_go))
    await hub.define(defaultConfigs=[kit.config("site")])

    async def has_led():
        return bool((await hub.management()).status.default_config_references)

    async def is_healthy():
        return await asyncio.to_thread(get, port, "/healthz") == 200

    async def holders():
        leases = await client.list(Lease, namespace=namespace)
        return {each.metadata.name: each.spec.holder_identity for each in leases if each.spec.holder_identity}

    async def holds_both():
        return set(await holders()) == {"manager-lock", "addon-manager"}

    with subprocess.Popen(
        [ADDON, "manager", *flags], env={**os.environ, "POD_NAMESPACE": namespace}
    ) as process:
        try:
            await eventually(is_healthy, timeout=60)
            await asyncio.sleep(0.5)  # a few tries for the Lease
            assert (await holders())["manager-lock"] == "go_1" and not await has_led()
            await client.patch(held, {"spec": {"holderIdentity": ""}})
            await eventually(has_led)
            assert await holds_both()
            lease = (await client.get(Lease, "manager-lock", namespace=namespace)).spec
            assert re.fullmatch(rf"{socket.gethostname()}_[-0-9a-f]{{36}}", lease.holder_identity)
            assert lease.lease_duration_seconds == 137
            assert [await asyncio.to_thread(get, port, path) for path in ("/healthz", "/metrics")] == [
                200,
                401,
            ]
            process.terminate()
            assert await asyncio.to_thread(process.wait, 30) == 0
            assert await holders() == {}
        finally:
            process.kill()


def test_every_other_command_goes_to_gos_program(tmp_path):
    upstream = tmp_path / "upstream"

    def run():
        command, env = (
            [ADDON, "webhook-server", "--port=9443"],
            {**os.environ, "ADDON_UPSTREAM": str(upstream)},
        )
        return subprocess.run(command, env=env, capture_output=True, text=True)

    missing = run()
    assert missing.returncode == 2 and f"{upstream} cannot be run" in missing.stderr
    upstream.write_text('#!/bin/sh\necho "$@"\n')
    upstream.chmod(0o755)
    assert run().stdout == "webhook-server --port=9443\n"


def test_the_manager_asks_for_no_right_that_the_hub_withholds():
    rules = [rule for held in rules_for(operator, "hub").values() for rule in held]
    rights = {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}
    assert {resource for resource, verb in rights if verb == "patch"} <= {
        "clustermanagementaddons",
        "clustermanagementaddons/status",
        "managedclusteraddons/status",
        "manifestworks",
        "manifestworks/status",
        "events",
    }
    assert not {resource for resource, _ in rights} & {
        "secrets",
        "namespaces",
        "clusterroles",
        "clusterrolebindings",
    }
    assert {("certificatesigningrequests/approval", "update"), ("signers", "sign")} <= rights
