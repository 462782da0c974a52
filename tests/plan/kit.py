"""Plans in this process, and holds a plan against what the operator then really does."""

from setpoint import Condition, Model, NotFound, ObjectMeta, Resource, to_dict, untyped
from setpoint._journal.differences import between_values
from setpoint._journal.secrets import without_secrets
from setpoint._plan.changes import _shown
from setpoint._plan.planning import make_plan, storing_nothing
from setpoint._spec.options import Options
from setpoint.testing import running


class ShelfSpec(Model):
    size: int = 1


class ShelfStatus(Model):
    size: int | None = None
    note: str | None = None
    conditions: tuple[Condition, ...] = ()


class Shelf(
    Resource, api_version="plan.example.test/v1", plural="shelves", scale=(".spec.size", ".status.size")
):
    spec: ShelfSpec = ShelfSpec()
    status: ShelfStatus | None = None


async def plan_of(operator, cluster, **options):
    with storing_nothing() as overlays:
        run = Options(kubeconfig=cluster.kubeconfig, **options)
        return await make_plan(operator._spec, run, overlays, lambda *_: None)


def actions(plan):
    return [f"{change.action} {change.kind} {change.place.name}" for change in plan.changes]


def steady(data):
    """Without what differs from run to run."""
    if isinstance(data, dict):
        varying = ("lastTransitionTime", "uid", "clusterIP", "clusterIPs")
        return {key: steady(value) for key, value in data.items() if key not in varying}
    return [steady(each) for each in data] if isinstance(data, list) else data


class Planner:
    def __init__(self, cluster, client, namespace):
        self.cluster, self.client, self.namespace = cluster, client, namespace

    def meta(self, name, **rest):
        return ObjectMeta(name=name, namespace=self.namespace, **rest)

    async def shelf(self, name="a", size=1, **meta):
        return await self.client.apply(Shelf(metadata=self.meta(name, **meta), spec=ShelfSpec(size=size)))

    async def plan(self, operator):
        return await plan_of(operator, self.cluster, watch_namespaces=[self.namespace])

    async def run(self, operator):
        async with running(operator, self.client, watch_namespaces=[self.namespace]) as run:
            await run.settled()

    async def stored(self, change):
        place = change.place
        kind = untyped(place.api_version, change.kind, namespaced=bool(place.namespace))
        try:
            found = await self.client.get(kind, place.name, namespace=place.namespace or None)
        except NotFound:
            return None
        return without_secrets(change.before, _shown(to_dict(found), digests=False))[1]

    async def plan_and_run(self, operator):
        """The plan, once it is known to have stored nothing and to have foretold the run."""
        plan = await self.plan(operator)
        assert (plan.failed, plan.pending) == ([], [])
        assert [await self.stored(each) for each in plan.changes] == [each.before for each in plan.changes]
        await self.run(operator)
        for change in plan.changes:
            wrong = between_values(steady(change.after), steady(await self.stored(change)))
            assert not wrong, wrong
        return plan
