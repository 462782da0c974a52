"""The operator as it is installed, on a real API server: its rights, its Lease and its webhook."""

import asyncio
import json
import logging
import socket
import urllib.request
from base64 import b64encode
from contextlib import asynccontextmanager, suppress

import pytest
import yaml

from setpoint import Client, Forbidden, ObjectMeta, from_dict, to_dict, untyped
from setpoint._cli.main import main
from setpoint._demo._machine_config import Pool, fresh_cluster, stand_in
from setpoint.kinds.admissionregistration_v1 import ValidatingWebhookConfiguration
from setpoint.kinds.apps_v1 import DaemonSet
from setpoint.kinds.batch_v1 import Job
from setpoint.kinds.coordination_v1 import Lease, LeaseSpec
from setpoint.kinds.core_v1 import ConfigMap, Event, Namespace, Secret
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.kinds.rbac_v1 import ClusterRole, ClusterRoleBinding, PolicyRule, RoleRef, Subject
from setpoint.operators.kata import api, controller, monitor
from setpoint.operators.kata.api import NAMESPACE, CredentialsRequest, KataConfig, PeerPodConfig
from setpoint.operators.kata.controller import LEASE, assemble
from setpoint.operators.kata.controllers.admission import DUPLICATE
from setpoint.operators.kata.peer_pods import adaptor, jobs, names
from setpoint.operators.kata.status import condition_of
from setpoint.testing import LocalCluster, eventually, install_crds, running
from setpoint.testing._certificates import Authority
from tests.codegen.installed import Installed
from tests.operators.kata import openshift
from tests.operators.kata.openshift import ENV, GRANTED, PEER_POD_OBJECTS, config_map, kata_config, ours

KINDS = (
    *(KataConfig, PeerPodConfig, Pool, api.MachineConfig, api.ContainerRuntimeConfig, CredentialsRequest),
    *(api.SecurityContextConstraints, api.Infrastructure, api.ClusterVersion),
    *(untyped("monitoring.coreos.com/v1", kind) for kind in ("ServiceMonitor", "PrometheusRule")),
)
ALL = "get list watch create update patch delete"
UPSTREAM_RIGHTS = {
    "kataconfigs machineconfigs machineconfigpools containerruntimeconfigs securitycontextconstraints": ALL,
    "runtimeclasses peerpodconfigs nodes pods services configmaps secrets events daemonsets deployments": ALL,
    "leases": ALL,
    "mutatingwebhookconfigurations": "get list watch create update delete",
    "jobs": "get list watch create delete",
    "infrastructures clusterversions": "get list watch",
    "kataconfigs/status peerpodconfigs/status": "get update patch",
    "kataconfigs/finalizers peerpodconfigs/finalizers secrets/finalizers": "update",
    "nodes/status": "patch",
    "namespaces": "get update",
    "credentialsrequests": "create delete",
}


@pytest.fixture(scope="module")
def cluster():
    """As strict about owner references as OpenShift is."""

    async def prepare():
        async with own.client() as client:
            await install_crds(client, *KINDS)
            for namespace in openshift.namespaces():
                await client.create(namespace)

    with LocalCluster(
        apiserver_flags=["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    ) as own:
        asyncio.run(prepare())
        yield own


async def grant(cluster, client, user, rights):
    """A kubeconfig with just those rights, once they hold."""
    rules = [PolicyRule(api_groups=["*"], resources=r.split(), verbs=v.split()) for r, v in rights.items()]
    await client.apply(ClusterRole(metadata=ObjectMeta(name=user), rules=rules))
    role = RoleRef(api_group="rbac.authorization.k8s.io", kind="ClusterRole", name=user)
    subjects = [Subject(kind="User", name=user)]
    await client.apply(ClusterRoleBinding(metadata=ObjectMeta(name=user), role_ref=role, subjects=subjects))
    kubeconfig = cluster._kubeconfig_for(user)
    async with Client(kubeconfig=kubeconfig) as limited:

        async def holds():
            with suppress(Forbidden):
                return await limited.get(Namespace, NAMESPACE)
            return False

        await eventually(holds)
    return kubeconfig


def printed(capsys, *flags):
    assert main(["manifests", "kata", "--deploy-image=example.test/operator:1", *flags]) == 0
    return capsys.readouterr().out


async def create_all(client, objects):
    for obj in objects:
        made = await client.create(obj)
        if isinstance(obj, (Pool, api.Infrastructure)):
            await client.set_status(made, obj.status)


async def find(client, kind, name, namespace=None):
    return next((o for o in await client.list(kind, namespace=namespace) if o.metadata.name == name), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@asynccontextmanager
async def in_background(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def fetch(port, path):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as reply:
        return reply.read().decode()
    return None


async def clear(client):
    """What the operator's own account made, and a garbage collector would remove."""
    for kind in (Job, Secret, ConfigMap, DaemonSet, Event, Lease, RuntimeClass):
        for obj in await client.list(kind, namespace=NAMESPACE if kind.namespaced else None):
            await client.delete(obj)
    await client.delete(monitor.dashboard({}))
    await client.patch(Namespace(metadata=ObjectMeta(name=NAMESPACE)), {"metadata": {"labels": None}})


@pytest.mark.slow
@pytest.mark.parametrize("rights", ["upstream's", "printed"])
async def test_a_whole_life_needs_no_more_rights_and_shows_no_credentials(
    cluster, client, capsys, caplog, rights
):
    if rights == "printed":
        installed = await Installed(cluster, printed(capsys)).authorized(client)
        kubeconfig, home = installed.kubeconfig, installed.namespace
        for configuration in await client.list(ValidatingWebhookConfiguration):  # no Pod runs to answer it
            await client.delete(configuration)
        await client.delete(config_map(monitor.DASHBOARD))
    else:
        kubeconfig, home = await grant(cluster, client, "upstream", UPSTREAM_RIGHTS), NAMESPACE
    await create_all(client, [*fresh_cluster(masters=["m"], workers=["a"]), *openshift.on_platform()])
    caplog.set_level(logging.DEBUG, "setpoint")
    port, rotated = free_port(), b"rotated-key-value"

    async def offered():
        node, kata = await client.get(api.NodeWithCapacity, "a"), await client.get(KataConfig, "example")
        assert kata.status and kata.status.runtime_classes == ("kata", "kata-remote")
        assert condition_of(kata.status).reason == "" and names.VM_RESOURCE in node.status.capacity
        assert len(await client.list(DaemonSet)) == 2

    async def passed_on():
        credentials = await client.get(Secret, names.CREDENTIALS, namespace=NAMESPACE)
        return credentials.data["AWS_SECRET_ACCESS_KEY"] == rotated

    async def created():
        with suppress(Exception):  # the server may still call the webhook that was deleted
            return await client.create(kata_config(enable_peer_pods=True, log_level="debug"))
        return False

    async def removed():
        return not await client.list(KataConfig)

    async with (
        Client(kubeconfig=kubeconfig) as limited,
        running(stand_in(reboot_seconds=1), client),
        running(openshift.stand_in(job_seconds=0), client),
        in_background(
            assemble(ENV, {"lease_name": LEASE, "former_lease_name": "kata"}).run(
                client=limited, http=f"127.0.0.1:{port}", leader_elect=True, lease_namespace=home
            )
        ),
    ):
        kata = await eventually(created)
        await eventually(offered)
        granted = Secret(metadata=ours(names.GRANTED_CREDENTIALS))
        await client.patch(granted, {"stringData": {"aws_secret_access_key": rotated.decode()}})
        await eventually(passed_on)
        shown = [await asyncio.to_thread(fetch, port, "/journal?kind=KataConfig&name=example")]
        shown += [await asyncio.to_thread(fetch, port, "/journal?kind=credentials")]
        assert "peer-pods-secret" in shown[0] and "cco-secret" in shown[1]
        shown += [to_dict(each.metadata) for each in await client.list(Secret)]
        assert await find(client, api.ContainerRuntimeConfig, api.LOG_CONFIG)
        assert await find(client, ConfigMap, monitor.DASHBOARD, monitor.DASHBOARD_NAMESPACE)
        labels = (await client.get(Namespace, NAMESPACE)).metadata.labels
        assert monitor.NAMESPACE_LABELS.items() <= labels.items()
        await client.delete(kata)
        await eventually(removed)
        refused = {method for method, status in limited._api.requests if status == 403}

    assert refused == ({"GET"} if rights == "upstream's" else set())
    problems = [each.getMessage() for each in caplog.records if each.levelno >= logging.ERROR]
    problems += [line for line in caplog.messages if "forbidden" in line and "CredentialsRequest" not in line]
    assert problems == []
    assert not any([await find(client, *each) for each in PEER_POD_OBJECTS])
    assert not await client.list(CredentialsRequest)
    events = await client.list(Event)
    completed = {e.involved_object.name for e in events if e.reason == "PodVMImageJobCompleted"}
    assert jobs.CREATION in completed
    text = caplog.text + str(shown) + str(events)
    for value in (*GRANTED.values(), rotated, b"pull-password"):
        assert value.decode() not in text and b64encode(value).decode() not in text
    await clear(client)


def test_the_manifests_hold_the_bundle_and_no_right_to_make_or_delete_nodes(capsys, monkeypatch):
    monkeypatch.setenv("RELATED_IMAGE_CAA", "example.test/adaptor:1")
    objects = list(yaml.safe_load_all(printed(capsys, "--env=PEERPODS_NAMESPACE=elsewhere")))
    named = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    assert named.keys() >= {
        *(("ServiceAccount", "monitor"), ("Service", "metrics"), ("ServiceMonitor", monitor.NAME)),
        *(("Role", "monitor-role"), ("RoleBinding", "monitor-rolebinding")),
        ("PrometheusRule", "prometheus-sandboxed-containers-rules"),
    }
    (row,) = json.loads(named["ConfigMap", monitor.DASHBOARD]["data"]["kata-resources.json"])["rows"]
    assert len(row["panels"]) == 3
    (container,) = objects[-1]["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each.get("value") for each in container["env"]}
    assert (
        variables.items()
        >= {"RELATED_IMAGE_CAA": "example.test/adaptor:1", "PEERPODS_NAMESPACE": "elsewhere"}.items()
    )

    def verbs(resource, namespace=None):
        roles = [o for o in objects if "rules" in o and o["metadata"]["name"] == "setpoint:kata-system:kata"]
        rules = [rule for o in roles if o["metadata"].get("namespace") == namespace for rule in o["rules"]]
        return {verb for rule in rules if resource in rule["resources"] for verb in rule["verbs"]}

    assert verbs("nodes") == {"get", "list", "watch", "patch"}
    assert verbs("machineconfigs") == {"get", "list", "watch", "create", "delete"}
    assert verbs("secrets") == verbs("configmaps") == set()
    assert "create" in verbs("deployments", "elsewhere")


async def test_only_named_secrets_and_config_maps_are_cached(client):
    async with running(assemble(ENV), client, webhooks=False) as run:
        stores = [informer.store for informer in run._manager.cluster.cache.informers.values()]
    selections = [each.selection for each in stores if each.kind.kind in ("Secret", "ConfigMap")]
    assert len(selections) == 12 and all(each.namespace and each.name for each in selections)


async def test_a_subscription_in_a_new_recipe_shows_in_no_log(client, caplog):
    gates = config_map("osc-feature-gates", confidential="true")
    objects = [*fresh_cluster(masters=["m"], workers=["a"]), *openshift.on_platform("None"), gates]
    await create_all(client, [*objects, kata_config(enable_peer_pods=True)])
    async with running(assemble(ENV), client, webhooks=False) as run:
        await run.settled()
        edit = {"data": {"ACTIVATION_KEY": "subscription-key", "BASE_OS_VERSION": "9.6"}}
        await client.patch(config_map("libvirt-podvm-image-cm"), edit)
        await run.settled()
    assert '"9.6"' in caplog.text and "subscription-key" not in caplog.text


async def test_a_refused_adaptor_waits_for_an_edit_and_holds_up_no_capacity(client):
    await create_all(client, fresh_cluster(masters=[], workers=["a"])[-1:])
    spec = api.PeerPodConfigSpec(
        limit="1000", node_selector={api.WORKER_LABEL: ""}, config_map_name="Not a name"
    )
    config = await client.create(PeerPodConfig(metadata=ours("mine"), spec=spec))
    async with running(assemble(ENV), client, webhooks=False) as run:
        await run.settled()
        passes = run.passes(controller="adaptor")
        await create_all(client, fresh_cluster(masters=[], workers=["b"])[-1:])
        await run.settled()
        nodes = await client.list(api.NodeWithCapacity)
        assert [node.status.capacity[names.VM_RESOURCE].value for node in nodes] == [1000, 1000]
        assert (run.passes(controller="adaptor"), await client.list(DaemonSet)) == (passes, ())
        await client.patch(config, {"spec": {"configMapName": "mended", "limit": "0.5"}})
        await run.settled()
        assert await client.get(DaemonSet, adaptor.NAME, namespace=NAMESPACE)
        await client.patch(config, {"spec": {"limit": "many"}})
        await run.settled()
        assert (run.errors(), run.writes(controller="capacity")) == (0, 2)
        messages = [each.message for each in await client.list(Event, namespace=NAMESPACE)]
        assert sum("spec.limit" in each for each in messages) >= 2


@pytest.mark.parametrize("held", [LEASE, "kata"])
async def test_a_standby_answers_the_webhook_with_a_certificate_that_is_replaced(
    cluster, client, tmp_path, monkeypatch, held
):
    """It stands by for upstream's Lease, and for that of release db8b15e."""
    folder, port, http = tmp_path / "serving-certs", free_port(), free_port()
    monkeypatch.setattr(controller, "SERVING_CERTIFICATE", folder)
    monkeypatch.setattr(controller, "WEBHOOK_ADDRESS", f"127.0.0.1:{port}")

    async def issue(name):
        """As OLM and the kubelet do. The new authority alone is trusted from here on."""
        (tmp_path / name).mkdir()
        authority = Authority(tmp_path / name)
        authority.issue("tls", "webhook")
        (tmp_path / "next").symlink_to(tmp_path / name)
        (tmp_path / "next").rename(folder)
        url = f"https://127.0.0.1:{port}/validate-kataconfiguration-openshift-io-v1-kataconfig"
        rule = {
            "apiGroups": ["*"],
            "apiVersions": ["v1"],
            "resources": ["kataconfigs"],
            "operations": ["CREATE"],
        }
        hook = {
            "name": f"{name}.vkataconfig.kb.io",
            "clientConfig": {"url": url, "caBundle": b64encode(authority.certificate.read_bytes()).decode()},
            "rules": [rule],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        body = {"metadata": {"name": "from-olm"}, "webhooks": [hook]}
        await client.apply(from_dict(ValidatingWebhookConfiguration, body))

    async def is_refused(words):
        try:
            await client.create(kata_config())  # even one of the same name
        except Exception as error:
            return isinstance(error, Forbidden) and words in str(error)
        return False

    await issue("first")
    holder = LeaseSpec(holder_identity="another", lease_duration_seconds=3600)
    await client.create(Lease(metadata=ours(held), spec=holder))
    kubeconfig = await grant(cluster, client, "standby", UPSTREAM_RIGHTS)
    operator = controller.operator(metrics_bind_address=f"127.0.0.1:{http}")
    async with in_background(
        operator.run(kubeconfig=kubeconfig, leader_elect=True, lease_namespace=NAMESPACE)
    ):
        await eventually(lambda: asyncio.to_thread(fetch, http, "/readyz"))
        await client.create(kata_config())
        await eventually(lambda: is_refused(f'"first.vkataconfig.kb.io" denied the request: {DUPLICATE}'))
        await issue("second")
        await eventually(lambda: is_refused(f'"second.vkataconfig.kb.io" denied the request: {DUPLICATE}'))
        assert not (await client.get(KataConfig, "example")).metadata.finalizers
        await grant(cluster, client, "standby", {"namespaces leases": ALL})
        await eventually(lambda: is_refused("Failed to list the KataConfigs"))
    await clear(client)
