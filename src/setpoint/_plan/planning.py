"""Runs an operator's manager as a dry run until every key has had its pass."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast
from urllib.parse import urlsplit

from setpoint._client.client import Client
from setpoint._client.errors import NoSuchKind
from setpoint._controller.once import OnePassController
from setpoint._manager.manager import Hooks, Manager
from setpoint._model.errors import SetpointError
from setpoint._plan.changes import Plan, Problem, changes_in
from setpoint._plan.transport import Overlays
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import Options
from setpoint._spec.signatures import name_of

Progress = Callable[[int, int | None], None]
"""Told how many keys have had their pass, and how many there are once that is known."""

_LOOK_SECONDS, _UNLISTED_SECONDS = 0.05, 20.0


def ways_outside(spec: OperatorSpec) -> list[str]:
    """The parts that are meant to reach beyond Kubernetes, where no dry run holds them back."""
    return [
        *(f"the lifespan {name_of(each)}" for each in spec.lifespans),
        *(f"the source {each._name}" for each in spec.sources),
        *(f"finalize= of {each.name}" for each in spec.controllers if each.finalize),
    ]


@contextmanager
def storing_nothing() -> Iterator[Overlays]:
    """Within the block every new Client only dry-runs, also one that the operator's code opens itself."""
    overlays, usual = Overlays(), Client._transport_for
    Client._transport_for = overlays.connect
    try:
        yield overlays
    finally:
        Client._transport_for = usual


async def make_plan(spec: OperatorSpec, run: Options, overlays: Overlays, progress: Progress) -> Plan:
    """Call it within `storing_nothing`. Of `run`, only what chooses the cluster and the objects counts."""
    options = Options(
        qps=run.qps,
        burst=run.burst,
        watch_namespaces=run.watch_namespaces,
        watch_label_selector=run.watch_label_selector,
    )
    async with Client._connect(run.kubeconfig, run.context, run.server) as client:
        hooks = Hooks(watchdog=False, connect=overlays.connect, webhooks="elsewhere", dry_run=True)
        manager = Manager(spec, client, options, hooks)
        running = asyncio.create_task(manager.run())
        try:
            while not _has_ended(manager, progress):
                if (await asyncio.wait([running], timeout=_LOOK_SECONDS))[0]:
                    running.result()
            return _plan_of(manager, overlays)
        finally:
            if running.cancel():
                with suppress(asyncio.CancelledError):
                    await running


def _controllers(manager: Manager) -> list[OnePassController]:
    return cast(list[OnePassController], manager.controllers)


def _has_ended(manager: Manager, progress: Progress) -> bool:
    """Raises for a kind that cannot be listed. An operator would wait for it, and a plan must end."""
    now = manager.cluster.environment.monotonic()
    for informer in manager.cluster.cache.informers.values():
        if informer.required and informer.error and not informer.synced.is_set():
            waited = now - (informer.broken_since or now)
            if isinstance(informer.error, NoSuchKind) or waited > _UNLISTED_SECONDS:
                raise SetpointError(f"cannot list {informer}: {informer.error}")
    controllers = _controllers(manager)
    done, remaining = sum(len(each.endings) for each in controllers), sum(c.remaining for c in controllers)
    progress(done, done + remaining if all(each.started for each in controllers) else None)
    return not remaining and all(each.idle for each in controllers)


def _plan_of(manager: Manager, overlays: Overlays) -> Plan:
    names = {each.api.transport.where: each.name for each in (*manager.fleet.clusters, manager.cluster)}
    changes = [
        change
        for where, overlay in overlays.items()
        for change in changes_in(overlay, names.get(where, urlsplit(where.split()[0]).netloc))
    ]
    changes.sort(key=lambda each: (each.cluster, each.place.namespace, each.kind, each.place.name))
    endings = sorted(
        ((str(state), ending) for each in _controllers(manager) for state, ending in each.endings.values()),
        key=lambda pair: pair[0],
    )
    pending = [Problem(key, ending.reason) for key, ending in endings if ending.outcome == "pending"]
    failed = [Problem(key, ending.reason) for key, ending in endings if ending.failed]
    return Plan(manager.name, len(endings), changes, pending, failed)
