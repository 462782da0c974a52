"""Keeps the monitor with its SCC and dashboard, and the labels that let it run and be scraped."""

from contextlib import suppress

from setpoint import Context, NotFound, ObjectMeta, Operator, Scope
from setpoint.kinds.apps_v1 import DaemonSet
from setpoint.kinds.core_v1 import ConfigMap, Namespace
from setpoint.operators.kata import monitor
from setpoint.operators.kata.api import NAMESPACE, SecurityContextConstraints
from setpoint.operators.kata.controllers.common import (
    CHANGE_ONLY,
    MAKE_AND_CHANGE,
    MAKE_ONLY,
    Scopes,
    Work,
    config_data,
    namespace_scope,
)
from setpoint.operators.kata.environment import MONITOR_IMAGE
from setpoint.operators.kata.monitor import CONSTRAINTS, DASHBOARD, DASHBOARD_NAMESPACE

READS: Scopes = [
    Scope(ConfigMap, namespace=NAMESPACE, name=DASHBOARD),
    namespace_scope(NAMESPACE),
    namespace_scope(DASHBOARD_NAMESPACE),
]
WRITES: Scopes = [
    Scope(SecurityContextConstraints, name=CONSTRAINTS, optional=True, verbs=MAKE_ONLY),
    Scope(DaemonSet, namespace=NAMESPACE, name=monitor.NAME),
    Scope(ConfigMap, namespace=DASHBOARD_NAMESPACE, name=DASHBOARD, verbs=MAKE_AND_CHANGE),
]


def add_to(operator: Operator) -> None:
    """These two run with or without a KataConfig."""

    @operator.singleton(writes=[Scope(Namespace, name=NAMESPACE, verbs=("get", "update"))])
    async def label_namespace(ctx: Context) -> None:
        if ctx.exists(Namespace, NAMESPACE):
            namespace = Namespace(metadata=ObjectMeta(name=NAMESPACE))
            await ctx.patch(namespace, {"metadata": {"labels": monitor.NAMESPACE_LABELS}})

    constraints = Scope(SecurityContextConstraints, name=CONSTRAINTS, optional=True, verbs=CHANGE_ONLY)

    @operator.singleton(writes=[constraints])
    async def mend_constraints(ctx: Context) -> None:
        """Upstream's release 1.2 made the SCC with a value that breaks the machine-config operator."""
        if ctx.get(SecurityContextConstraints, CONSTRAINTS, view=_is_of_old_release):
            context = {"type": "RunAsAny", "seLinuxOptions": None}
            await ctx.patch(monitor.constraints(), {"seLinuxContext": context})


def _is_of_old_release(constraints: SecurityContextConstraints) -> bool:
    return constraints.se_linux_context.type == "MustRunAs"


async def keep_monitor(work: Work, placement_label: str) -> None:
    await work.make(monitor.constraints(), owned=True)
    daemon_set = monitor.daemon_set(work.env.image(MONITOR_IMAGE), placement_label)
    if work.can_write(daemon_set, MONITOR_IMAGE):
        await work.ctx.apply(daemon_set, recreate=True)


async def remove_monitor(work: Work) -> None:
    await work.remove(DaemonSet, monitor.NAME, NAMESPACE)


async def remove_constraints(work: Work) -> None:
    await work.remove(SecurityContextConstraints, CONSTRAINTS)


async def keep_dashboard(work: Work) -> None:
    source = config_data(work.ctx, DASHBOARD)
    if source is None:
        return
    dashboard, stored = monitor.dashboard(source), config_data(work.ctx, DASHBOARD, DASHBOARD_NAMESPACE)
    if stored is None:
        await work.make(dashboard)
        return
    # No `apply`, which would leave in place a key that someone else wrote, and so show a second dashboard.
    changes = {"metadata": {"labels": dashboard.metadata.labels}, "data": {**dict.fromkeys(stored), **source}}
    with suppress(NotFound):  # its going brings another pass
        await work.ctx.patch(dashboard, changes)
