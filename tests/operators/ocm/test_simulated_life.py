"""Templates, hooks, hosts and tokens under crashes, stale caches and lost answers."""

import json

from setpoint import ObjectMeta, from_dict, replace
from setpoint._demo.ocm_hub import TEMPLATE, Hub, progressive, work_agents
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.kinds.core_v1 import Secret, ServiceAccount
from setpoint.kinds.rbac_v1 import Role, RoleBinding
from setpoint.operators.ocm import helloworld
from setpoint.operators.ocm.addon._values import VALUES
from setpoint.operators.ocm.api import HOSTING_CLUSTER, ManagedClusterAddOn, ManifestWork, PlacementDecision
from setpoint.operators.ocm.common import controller_reference, status_of
from setpoint.operators.ocm.manager.controller import operator as manager
from setpoint.testing import simulate
from tests.operators.ocm import keys, kit
from tests.operators.ocm.kit import OWN, SHARED, custom_signer, hook, kube_client, manifest
from tests.operators.ocm.test_simulated import SEEDS, addons, fleet

HOSTING = {"hosted-manifest-location": "hosting"}


def works(world, cluster):
    return {each.metadata.name.split("-", 2)[2]: each for each in world.list(ManifestWork, namespace=cluster)}


class Hooks:
    """Follows the hook works of one run."""

    def __init__(self):
        self.world = None

    def run_at_deletion_and_hold_the_addon(self, world):
        if world is not self.world:
            self.world, self.started, self.ended = world, {}, set()
        for work in world.list(ManifestWork):
            is_hook = "-pre-delete" in work.metadata.name
            assert all((each["kind"] == "Job") is is_hook for each in work.spec.workload.manifests)
            if is_hook:
                self.started.setdefault(work.metadata.namespace, set()).add(work.metadata.uid)
                if status_of(work.status.conditions, "Available") == "True":
                    self.ended.add(work.metadata.namespace)
        if self.started:
            addon = addons(world).get("c1")
            assert addon.metadata.deletion_timestamp if addon else set(self.started) == self.ended


def test_the_manager_rolls_out_a_template_and_uninstalls_it_with_its_hook():
    hooks, (certificate, key) = Hooks(), keys.authority()
    signer = custom_signer("example.com/own")
    signer["customSigner"]["signingCA"]["namespace"] = "hub"
    authority = Secret(
        metadata=ObjectMeta(name="authority", namespace="hub"), data={"tls.crt": certificate, "tls.key": key}
    )
    requests = [
        keys.csr("addon-hub", agent="demo-agent"),
        keys.csr("addon-own", signer_name="example.com/own"),
        keys.csr("addon-stranger", agent="demo-agent", username="someone"),
    ]

    async def script(world):
        client, hub = world.client, Hub(world.client, "demo")

        async def roll_out(version):
            agent = manifest("Deployment", spec={"version": version})
            await hub.write_template(version, agent, hook(), registration=[kube_client(OWN, SHARED), signer])
            configs = [{**TEMPLATE, "name": version}]
            entry = {
                "namespace": "hub",
                "name": "fleet",
                "configs": configs,
                "rolloutStrategy": progressive(1),
            }
            await hub.define(
                defaultConfigs=[{**TEMPLATE, "name": "__reserved_no_default__"}],
                installStrategy={"type": "Placements", "placements": [entry]},
            )

        await roll_out("v1")
        await world.settled()
        answers = [each.status for each in world.list(CertificateSigningRequest)]
        assert [bool(each and each.conditions) for each in answers] == [True, True, False]
        assert [bool(each and each.certificate) for each in answers] == [False, True, False]
        for cluster in ("c1", "c2"):
            addon = addons(world)[cluster]
            entry = {"type": "kubeClient", "kubeClient": {"driver": "token", "subject": {"user": cluster}}}
            given = kit.addon(registrations=[entry]).status.registrations
            await client.set_status(addon, replace(addon.status, registrations=given))
        await roll_out("v2")
        await client.delete(world.get(PlacementDecision, "fleet-0", namespace="hub"))

    def only_the_second_cluster_is_left(world):
        (addon,) = addons(world).values()
        assert hooks.ended == {"c1"} and status_of(addon.status.conditions, "Available") == "True"
        assert works(world, "c2")["deploy-0"].spec.workload.manifests[0]["spec"]["version"] == "v2"
        (account,) = world.list(ServiceAccount)
        assert account.metadata.uid in kit.words(addon.status, "TokenInfrastructureReady")[2]
        assert [each.metadata.namespace for each in (*world.list(ManifestWork), *world.list(Role))] == [
            "c2",
            "c2",
        ]
        (shared,) = world.list(RoleBinding, namespace="hub")
        assert [each.name for each in shared.subjects] == ["c2"]

    simulate(
        manager,
        work_agents(),
        objects=[*fleet(["c1"], ["c2"]), authority, *requests],
        script=script,
        always=[hooks.run_at_deletion_and_hold_the_addon],
        at_rest=[only_the_second_cluster_is_left],
        seeds=SEEDS,
    )


def test_helloworld_changes_its_host_and_leaves_nothing_behind():
    hooks = Hooks()
    extras = {"ExtraManifests": [manifest(), hook(), hook("far", **HOSTING)]}

    async def script(world):
        client = world.client
        meta = {
            "name": "helloworld",
            "namespace": "c1",
            "ownerReferences": [controller_reference(await Hub(client).define())],
            "annotations": {HOSTING_CLUSTER: "old", VALUES: json.dumps(extras)},
        }
        await client.create(from_dict(ManagedClusterAddOn, {"metadata": meta}))
        await world.settled()
        addon = addons(world)["c1"]
        conditions = [*addon.status.conditions, *kit.addon(conditions=kit.CONFIGURED).status.conditions]
        await client.set_status(addon, replace(addon.status, conditions=conditions))
        await world.settled()
        assert status_of(addons(world)["c1"].status.conditions, "Available") == "True"
        await client.patch(addon, {"metadata": {"annotations": {HOSTING_CLUSTER: "new"}}})
        await client.delete(addon)

    def each_hook_ran_once_and_all_is_gone(world):
        assert {cluster: len(uids) for cluster, uids in hooks.started.items()} == {"c1": 1, "new": 1}
        assert not (addons(world) or world.list(ManifestWork) or world.list(Role))

    simulate(
        helloworld.operator,
        work_agents(),
        objects=fleet(["c1", "old", "new"]),
        script=script,
        always=[hooks.run_at_deletion_and_hold_the_addon],
        at_rest=[each_hook_ran_once_and_all_is_gone],
        seeds=SEEDS,
    )
