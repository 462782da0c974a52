"""What the probes report. Each function gives the problems, and no problem means well."""

import time

from setpoint._admin.view import OperatorView
from setpoint._admin.watchdog import Watchdog
from setpoint._cache.informer import Informer
from setpoint._client.errors import NoSuchKind

BROKEN_SECONDS = 60.0


def _required(operator: OperatorView) -> list[Informer]:
    return [each for each in list(operator.cluster.cache.informers.values()) if each.required]


def unready(operator: OperatorView) -> list[str]:
    problems = [f"the lifespan {operator.entering} has not yielded yet"] if operator.entering else []
    if operator.webhooks is not None and (problem := operator.webhooks.problem):
        problems.append(problem)
    return problems + [
        f"{informer} has not been listed yet" + (f": {informer.error}" if informer.error else "")
        for informer in _required(operator)
        # Until a replica is ready, its Service sends it none of the conversions that such a list needs.
        if not (
            informer.synced.is_set()
            or (operator.webhooks and operator.webhooks.converts(informer.store.kind))
        )
    ]


def unhealthy(operator: OperatorView, watchdog: Watchdog) -> list[str]:
    problems, now = [], operator.cluster.environment.monotonic()
    for informer in _required(operator):
        since, error = informer.broken_since, informer.error
        awaited = isinstance(error, NoSuchKind) and not informer.synced.is_set()  # no restart installs a CRD
        if since is not None and now - since >= BROKEN_SECONDS and not awaited:
            problems.append(f"the watch of {informer} has been broken for {now - since:.0f} s: {error}")
    return problems + stuck(watchdog)


def stuck(watchdog: Watchdog) -> list[str]:
    """What a restart would cure. A broken watch is not that: its informer keeps trying."""
    if (blocked := watchdog.blocked) and (seconds := time.monotonic() - blocked[0]) >= BROKEN_SECONDS:
        return [f"the event loop has been blocked for {seconds:.0f} s by {blocked[1]}"]
    return []
