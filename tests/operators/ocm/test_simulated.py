"""The manager and helloworld under crashes, stale caches and lost answers."""

import asyncio
import json
from itertools import pairwise

from setpoint import ObjectMeta, Operator, find_condition, from_dict, replace, with_condition
from setpoint._demo.ocm_hub import Hub, agent_namespace, progressive, work_agents
from setpoint.kinds.core_v1 import Namespace
from setpoint.operators.ocm import api, helloworld
from setpoint.operators.ocm.api import (
    AddOnDeploymentConfig,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
    Placement,
    PlacementDecision,
)
from setpoint.operators.ocm.common import controller_reference, hashes_by_name, status_of
from setpoint.operators.ocm.manager.controller import operator as manager
from setpoint.testing import simulate
from tests.operators.ocm import kit
from tests.seeds import seed_count

SEEDS = seed_count(3)
NAME = "helloworld"


def fleet(*groups):
    """The clusters, a placement with these decision groups, and configs named like their namespaces."""
    objects = [Placement(metadata=ObjectMeta(name="fleet", namespace="hub"))]
    for index, group in enumerate(groups):
        labels = {api.PLACEMENT: "fleet", api.GROUP_INDEX: str(index)}
        meta = {"name": f"fleet-{index}", "namespace": "hub", "labels": labels}
        status = {"decisions": [{"clusterName": name} for name in group]}
        objects.append(from_dict(PlacementDecision, {"metadata": meta, "status": status}))
        objects += [
            kind(metadata=ObjectMeta(name=name)) for name in group for kind in (Namespace, ManagedCluster)
        ]
    for name in ("old", "new", "own"):
        spec = api.DeploymentConfigSpec(agent_install_namespace=name)
        objects.append(AddOnDeploymentConfig(metadata=ObjectMeta(name=name, namespace="hub"), spec=spec))
    return objects


def addons(world):
    return {each.metadata.namespace: each for each in world.list(ManagedClusterAddOn)}


def deployed(world):
    works = world.list(ManifestWork)
    return {each.metadata.namespace: agent_namespace(each) for each in works if each.spec.workload.manifests}


def config_of(addon):
    return next((each.desired_config.name for each in addon.status.config_references), None)


def is_under_way(addon):
    return any(each.last_applied_config != each.desired_config for each in addon.status.config_references)


def entry(world):
    cma = world.get(ClusterManagementAddOn, NAME)
    return next(iter(cma.status.install_progressions), None) if cma else None


def never_the_default_namespace(world):
    chosen = {each.status.namespace for each in addons(world).values()} | set(deployed(world).values())
    assert chosen <= {None, "old", "new", "own"}


def configured_means_complete(world):
    for addon in addons(world).values():
        assert config_of(addon) or status_of(addon.status.conditions, "Configured") != "True"


def known_good_means_applied_everywhere(world):
    for reference in entry(world).config_references if entry(world) else ():
        if good := reference.last_known_good_config:
            for addon in addons(world).values():
                assert addon.spec.configs or config_of(addon) != good.name or not is_under_way(addon)


def test_together_they_roll_out_a_canary_first_and_one_cluster_at_a_time():
    strategy = progressive(1, mandatoryDecisionGroups=[{"groupIndex": 1}])

    async def script(world):
        hub = Hub(world.client)
        await hub.roll_out("old", strategy)
        await world.settled()
        assert deployed(world) == dict.fromkeys(["c1", "c2", "canary"], "old")
        await hub.roll_out("new", strategy)

    def one_at_a_time_after_the_canary(world):
        order = [addons(world).get(name) for name in ("canary", "c1", "c2")]
        for earlier, later in pairwise(order):
            if later and config_of(later) and is_under_way(later):
                assert earlier and config_of(earlier) == config_of(later) and not is_under_way(earlier)

    def works_never_run_ahead(world):
        assert all(
            config_of(addons(world)[name]) == "new" for name, ns in deployed(world).items() if ns == "new"
        )

    def applied_means_running(world):
        for name, addon in addons(world).items():
            if config_of(addon) and not is_under_way(addon):
                work = world.get(ManifestWork, f"addon-{NAME}-deploy-0", namespace=name)
                assert agent_namespace(work) == config_of(addon)
                assert (
                    find_condition(work.status.conditions, "Available").observed_generation
                    == work.metadata.generation
                )

    def all_is_new_and_available(world):
        assert deployed(world) == dict.fromkeys(["c1", "c2", "canary"], "new")
        assert {status_of(each.status.conditions, "Available") for each in addons(world).values()} == {"True"}
        assert entry(world).config_references[0].last_known_good_config.name == "new"

    simulate(
        manager,
        helloworld.operator,
        work_agents(),
        objects=fleet(["c1", "c2"], ["canary"]),
        script=script,
        always=[
            never_the_default_namespace,
            configured_means_complete,
            known_good_means_applied_everywhere,
            one_at_a_time_after_the_canary,
            works_never_run_ahead,
            applied_means_running,
        ],
        at_rest=[all_is_new_and_available],
        seeds=SEEDS,
    )


def test_together_they_converge_when_everything_changes_at_once():
    async def script(world):
        client, hub = world.client, Hub(world.client)
        await hub.roll_out("old", progressive(1))
        await world.settled()
        await hub.roll_out("new", progressive(1))
        await client.patch(addons(world)["c1"], {"spec": {"configs": [kit.config("own")]}})
        await client.delete(addons(world)["c2"])
        await client.delete(world.get(PlacementDecision, "fleet-1", namespace="hub"))
        own = world.get(AddOnDeploymentConfig, "own", namespace="hub")
        await client.patch(own, {"spec": {"registries": [{"mirror": "mirror.example"}]}})

    def each_has_its_config(world):
        assert deployed(world) == {"c1": "own", "c2": "new"}
        assert "2/2 completed" in entry(world).conditions[0].message
        for work in world.list(ManifestWork):
            addon = addons(world)[work.metadata.namespace]
            assert work.metadata.owner_references == (controller_reference(addon),)
            hashes = json.loads(work.metadata.annotations[api.CONFIG_SPEC_HASH])
            assert hashes == hashes_by_name(addon.status.config_references) and not is_under_way(addon)
            assert ("mirror.example" in str(work.spec)) == (config_of(addon) == "own")

    simulate(
        manager,
        helloworld.operator,
        work_agents(),
        objects=fleet(["c1", "c2"], ["c3"]),
        script=script,
        always=[never_the_default_namespace, configured_means_complete],
        at_rest=[each_has_its_config],
        seeds=SEEDS,
    )


def test_the_manager_waits_out_each_deadline_and_halts_past_max_failures():
    # Installed beforehand: one whose creation is delayed would rightly start out of order.
    clusters, stuck = ["c1", "c2", "c3"], Operator("stuck-addon")
    installed = [ManagedClusterAddOn(metadata=ObjectMeta(name=NAME, namespace=each)) for each in clusters]

    @stuck.controller(ManagedClusterAddOn)
    async def never_finish(ctx, addon):
        if config_of(addon):
            (applied,) = kit.addon(conditions=[kit.condition("ManifestApplied")]).status.conditions
            conditions = with_condition(addon.status.conditions, applied, ctx.now())
            await ctx.set_status(addon, replace(addon.status, conditions=conditions))

    async def script(world):
        await Hub(world.client).roll_out("old", progressive(1, progressDeadline="10m", maxFailures=1))
        await asyncio.sleep(300)
        async with world.stopped(operator="addon-manager"):
            await asyncio.sleep(10)

    def none_starts_early(world):
        started = [name for name, each in addons(world).items() if config_of(each)]
        assert started in ([], ["c1"], ["c1", "c2"])
        if "c2" in started:
            since = find_condition(addons(world)["c1"].status.conditions, "Progressing").last_transition_time
            assert (world.now() - since).total_seconds() >= 600

    def two_have_timed_out(world):
        assert entry(world).conditions[0].message.endswith("0/3 progressing..., 0 failed 2 timeout.")

    simulate(
        manager,
        stuck,
        objects=[*fleet(clusters), *installed],
        script=script,
        always=[none_starts_early, configured_means_complete],
        at_rest=[two_have_timed_out],
        seeds=SEEDS,
    )


def test_helloworld_waits_for_a_late_manager_and_repairs_its_work():
    async def script(world):
        client = world.client
        owners = (controller_reference(await Hub(client).define()),)
        await client.create(
            ManagedClusterAddOn(metadata=ObjectMeta(name=NAME, namespace="c1", owner_references=owners))
        )
        for name, spec_hash, configured in (
            ("old", "h1", "False"),
            ("late", "h2", "True"),
            ("new", "", "True"),
            ("new", "h3", "True"),
        ):
            await asyncio.sleep(1)
            given = kit.addon(
                references=[kit.reference(name, spec_hash)],
                conditions=[kit.condition("Configured", configured)],
            ).status
            addon = addons(world)["c1"]
            conditions = with_condition(addon.status.conditions, given.conditions[0], world.now())
            await client.set_status(
                addon, replace(addon.status, config_references=given.config_references, conditions=conditions)
            )
        await world.settled()
        (work,) = world.list(ManifestWork)
        await client.patch(work, {"metadata": {"labels": None}, "spec": {"workload": None}})
        await world.settled()
        assert deployed(world) == {"c1": "new"}
        await client.patch(work, {"metadata": {"labels": None}})
        await client.delete(work)

    def only_the_resolved_config_is_used(world):
        assert {each.status.namespace for each in addons(world).values()} <= {None, "new"}
        for work in world.list(ManifestWork):
            assert '"h3"' in work.metadata.annotations[api.CONFIG_SPEC_HASH]

    def the_work_is_back(world):
        assert deployed(world) == {"c1": "new"} and world.list(ManifestWork, labels={api.ADDON_NAME: NAME})

    simulate(
        helloworld.operator,
        objects=fleet(["c1"]),
        script=script,
        always=[never_the_default_namespace, only_the_resolved_config_is_used],
        at_rest=[the_work_is_back],
        seeds=SEEDS,
    )
