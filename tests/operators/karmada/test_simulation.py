"""The scheduler under lagging watches, lost answers, conflicts and crashes."""

import asyncio
import json
import random
from functools import partial

from setpoint import Condition, replace, with_condition
from setpoint.operators.karmada.api import (
    APPLIED_PLACEMENT,
    BindingStatus,
    Cluster,
    ClusterResourceBinding,
    ResourceBinding,
)
from setpoint.operators.karmada.controller import operator
from setpoint.operators.karmada.request import result_in
from setpoint.testing import outside, simulate
from tests.operators.karmada.objects import AGGREGATED, DYNAMIC, EVEN, binding, cluster, spread, static, term
from tests.seeds import seed_count

SEEDS = seed_count(3)
PROD = {"env": "prod"}
ON_PROD = {"labelSelector": {"matchLabels": PROD}}
FOREIGN = binding(3, EVEN, meta={"name": "foreign"}, spec={"schedulerName": "other"})


def member(name, pods=100, **more):
    made = cluster(name, pods, **more)
    return replace(made, metadata=replace(made.metadata, finalizers=["karmada.io/cluster-controller"]))


def ours(world):
    every = (*world.list(ResourceBinding), *world.list(ClusterResourceBinding))
    return [each for each in every if each.metadata.name != "foreign"]


def web(world):
    return world.get(ResourceBinding, "web", namespace="default")


def scheduled(stored):
    return next(
        (each for each in (stored.status or BindingStatus()).conditions if each.type == "Scheduled"), None
    )


async def beat(world, name, pods):
    await world.client.set_status(world.get(Cluster, name), cluster(name, pods).status)


async def report_applied(world, stored):
    """As Karmada's status controller does, at any moment."""
    status = stored.status or BindingStatus()
    applied = Condition(type="FullyApplied", status="True", message=str(random.random()))
    conditions = with_condition(status.conditions, applied, world.now())
    await world.client.set_status(stored, replace(status, conditions=conditions))


def keeps_to_its_own(starting):
    placements = {each.metadata.name: each.spec.placement for each in starting}

    def nothing_leaks(world):
        for each in ours(world):
            wanted = placements[each.metadata.name]
            assert each.spec.placement == wanted
            if applied := each.metadata.annotations.get(APPLIED_PLACEMENT):
                assert json.loads(applied) == json.loads(json.dumps(wanted))
            assert "tainted" not in result_in(each.spec)
        foreign = world.get(ResourceBinding, "foreign", namespace="default")
        assert not foreign.spec.clusters and not scheduled(foreign)

    return nothing_leaks


CLUSTERS = [
    member("a", labels=PROD),
    member("b", labels=PROD),
    member("c", labels=PROD),
    member("tainted", labels=PROD, taints=[{"key": "repair", "effect": "NoSchedule"}]),
]


def test_divided_workloads_add_up_and_leave_a_deleted_cluster():
    bindings = [
        binding(4, EVEN),
        binding(7, DYNAMIC, meta={"name": "dynamic"}, spreadConstraints=spread(cluster=(1, 2))),
        binding(5, AGGREGATED, meta={"name": "aggregated"}, clusterAffinity=ON_PROD),
        binding(6, static(a=2, b=1), meta={"name": "static"}, kind=ClusterResourceBinding),
    ]

    async def script(world):
        doomed = random.choice("abc")
        for step in random.sample(["scale"] * 3 + ["beat", "status"] * 2 + ["delete", "trigger"], 9):
            stored = random.choice(ours(world))
            if step == "scale":
                await world.client.patch(stored, {"spec": {"replicas": random.randint(1, 30)}})
            elif step == "trigger":
                await world.client.patch(stored, {"spec": {"rescheduleTriggeredAt": f"{world.now():%FT%TZ}"}})
            elif step == "status":
                await report_applied(world, stored)
            elif step == "beat":
                await beat(world, random.choice("abc"), random.randint(40, 100))
            else:
                await world.client.delete(world.get(Cluster, doomed))
            await asyncio.sleep(random.choice([0, 0, 1.5]))

    def fails_only_to_write_and_is_never_emptied(world):
        for each in ours(world):
            said = scheduled(each)
            assert (
                not said
                or said.status == "True"
                or said.message.startswith("the result could not be written")
            )
            assert bool(each.spec.clusters) == (APPLIED_PLACEMENT in each.metadata.annotations)

    def all_are_placed(world):
        for each in ours(world):
            result = result_in(each.spec)
            assert sum(result.values()) == each.spec.replicas
            assert not any(world.get(Cluster, name).metadata.deletion_timestamp for name in result)
            assert each.status.scheduler_observed_generation == each.metadata.generation
            assert scheduled(each).status == "True"

    simulate(
        operator,
        objects=[*CLUSTERS, *bindings, FOREIGN],
        script=script,
        always=[keeps_to_its_own(bindings), fails_only_to_write_and_is_never_emptied],
        at_rest=[all_are_placed],
        seeds=SEEDS,
    )


def test_a_duplicated_workload_follows_labels():
    wanted = binding(2, clusterAffinity=ON_PROD)

    async def script(world):
        for _ in range(6):
            labels = {"env": random.choice(["prod", "dev"])}
            await world.client.patch(
                world.get(Cluster, random.choice("abc")), {"metadata": {"labels": labels}}
            )
            await report_applied(world, web(world))
        await world.client.patch(web(world), {"spec": {"replicas": 3}})

    def is_on_every_match(world):
        names = [each.metadata.name for each in world.list(Cluster, labels=PROD) if not each.spec.taints]
        assert result_in(web(world).spec) == dict.fromkeys(names, 3)
        assert scheduled(web(world)).reason == ("Success" if names else "NoClusterFit")
        assert "FullyApplied" in [each.type for each in web(world).status.conditions]

    simulate(
        operator,
        objects=[*CLUSTERS, wanted, FOREIGN],
        script=script,
        always=[keeps_to_its_own([wanted])],
        at_rest=[is_on_every_match],
        seeds=SEEDS,
        periodic=["bindings"],  # each pass over a Duplicated binding moves lastScheduledTime
    )


def test_a_workload_that_fits_in_no_term_keeps_its_replicas_until_it_does():
    wanted = binding(
        30, DYNAMIC, previous={"a": 3}, clusterAffinities=[term("main", "a"), term("spare", "b")]
    )

    async def script(world):
        await world.settled()
        assert scheduled(web(world)).reason == "Unschedulable"
        await beat(world, "b", 50)

    simulate(
        operator,
        objects=[member("a", 5), member("b", 5), wanted],
        script=script,
        always=[lambda world: result_in(web(world).spec) in ({"a": 3}, {"b": 30})],
        at_rest=[lambda world: result_in(web(world).spec) == {"b": 30}],
        seeds=SEEDS,
    )


def test_retries_keep_their_times():
    failing = binding(3, DYNAMIC, kind=ClusterResourceBinding, spreadConstraints=spread(cluster=(1, 1)))

    async def script(world):
        await asyncio.sleep(0.5)
        passes = []
        for _ in range(36):
            passes.append(world.passes(controller="cluster-bindings"))
            await asyncio.sleep(1)
        assert [passes.index(count) for count in range(1, 8)] == [0, 1, 3, 7, 15, 25, 35]
        await beat(world, "a", 9)
        await asyncio.sleep(250)
        assert scheduled(web(world)).reason == "Unschedulable" and world.passes(controller="bindings") == 1
        await asyncio.sleep(20)
        assert scheduled(web(world)).reason == "Success"

    simulate(
        operator, objects=[member("a", 1), binding(3, DYNAMIC), failing], script=script, seeds=1, faults=False
    )


class FakeEstimators:
    """Each has a fixed answer, and takes its time."""

    def __init__(self, **answers):
        self.answers = answers

    async def start(self, ctx):
        pass

    async def ask(self, cluster, call):
        await outside(f"the estimator of {cluster}")
        return self.answers[cluster]


def test_rivals_never_share_a_cluster_nor_go_where_no_node_fits():
    def rival(number):
        spec = {"workloadAffinityGroups": {"antiAffinityGroup": "app=db"}}
        meta = {"name": f"db-{number}"}
        return binding(1, AGGREGATED, meta=meta, spec=spec, spreadConstraints=spread(cluster=(1, 1)))

    async def script(world):
        for step in random.sample(["rival", "rival", "scale", "label", "status"], 5):
            stored = random.choice(ours(world))
            if step == "rival":
                await world.client.create(rival(len(ours(world))))
            elif step == "scale":
                await world.client.patch(stored, {"spec": {"replicas": random.randint(2, 5)}})
            elif step == "label":
                await world.client.patch(world.get(Cluster, "a"), {"metadata": {"labels": PROD}})
            else:
                await report_applied(world, stored)
            await asyncio.sleep(random.choice([0, 0, 1.5]))

    def are_apart(world):
        used = [name for each in ours(world) for name in result_in(each.spec)]
        assert len(used) == len(set(used)) and "a" not in used

    def all_are_placed(world):
        for each in ours(world):
            assert (
                sum(result_in(each.spec).values()) == each.spec.replicas and scheduled(each).status == "True"
            )

    simulate(
        partial(operator, enable_scheduler_estimator=True, feature_gates={"WorkloadAffinity": True}),
        overrides={"estimators": FakeEstimators(a=0, b=9, c=8, d=7, e=6, f=5)},
        objects=[*map(member, "abcdef"), *map(rival, range(3))],
        script=script,
        always=[are_apart],
        at_rest=[all_are_placed],
        seeds=SEEDS,
    )


def test_a_cluster_that_changes_while_the_estimators_are_asked_is_not_missed():
    wanted = binding(2, clusterAffinity=ON_PROD, spreadConstraints=spread(cluster=(1, 9)))

    class Slow(FakeEstimators):
        async def ask(self, cluster, call):
            await asyncio.sleep(2)
            return 9

    async def script(world):
        await asyncio.sleep(1)
        await world.client.patch(world.get(Cluster, "b"), {"metadata": {"labels": PROD}})
        await asyncio.sleep(10)
        assert result_in(web(world).spec) == {"a": 2, "b": 2}

    simulate(
        partial(operator, enable_scheduler_estimator=True),
        overrides={"estimators": Slow()},
        objects=[member("a", labels=PROD), member("b"), wanted],
        script=script,
        seeds=1,
        faults=False,
        periodic=["bindings"],
    )


def test_a_claim_lasts_five_minutes():
    async def script(world):
        await asyncio.sleep(100)
        await world.client.create(binding(4, DYNAMIC))
        await asyncio.sleep(250)
        assert scheduled(web(world)).reason == "Unschedulable"  # the end of a claim wakes nobody
        await asyncio.sleep(60)
        assert scheduled(web(world)).reason == "Success"

    simulate(
        partial(operator, feature_gates={"SchedulingOvercommitProtection": True}),
        objects=[member("a", 5), binding(4, DYNAMIC, meta={"name": "first"})],
        script=script,
        seeds=1,
        faults=False,
    )
