"""Is it well? The state of each part, and counters from which the page works out its plots."""

import time
from collections import Counter
from collections.abc import Iterator

from setpoint._admin.page.nodes import STATES, Json, key_json, state_of
from setpoint._admin.view import OperatorView
from setpoint._admin.watchdog import Watchdog
from setpoint._cache.availability import State
from setpoint._cache.informer import Informer
from setpoint._cluster.cluster import Cluster
from setpoint._controller.controller import Controller
from setpoint._controller.sources import SourceRunner
from setpoint._journal.wording import address_text
from setpoint._reconcile.keys import KeyState

_MOST_REASONS = 6


def overview(operator: OperatorView, watchdog: Watchdog) -> Json:
    keys = {each: list(each.keys.values()) for each in operator.controllers}
    shards, clusters = operator.sharder, operator.fleet.clusters
    informers = [each for cluster in (operator.cluster, *clusters) for each in _informers(cluster)]
    return {
        "clock": operator.cluster.environment.monotonic(),
        "standby": not (operator.leading or (shards and shards.served) or operator.entering),
        "problems": list(_problems(operator, watchdog, informers, keys)),
        "reasons": _reasons([state for states in keys.values() for state in states if state.problem]),
        "controllers": [_controller(each, states) for each, states in keys.items()],
        "watches": [_watch(each) for each in informers if not each.is_remote or each.is_broken],
        "webhooks": [
            {"path": path, "calls": sum(route.seconds.counts), "failed": route.statuses[500]}
            for path, route in (operator.webhooks.routes if operator.webhooks else {}).items()
        ],
        "sources": [_source(each) for each in operator.sources],
        "clusters": sorted(map(_cluster, clusters), key=lambda each: (not each["error"], each["name"])),
        "leases": [{"name": name, "held": held} for name, held in operator.leases.items()],
        "shards": _shards(operator),
    }


def _informers(cluster: Cluster) -> list[Informer]:
    return list(cluster.cache.informers.values())


def _problems(
    operator: OperatorView,
    watchdog: Watchdog,
    informers: list[Informer],
    keys: dict[Controller, list[KeyState]],
) -> Iterator[Json]:
    """What is wrong with the process, and not with one key's last pass."""
    if blocked := watchdog.blocked:
        seconds = time.monotonic() - blocked[0]
        yield {
            "state": "failing",
            "text": f"The event loop has been blocked for {seconds:.0f} s by {blocked[1]}",
        }
    if lifespan := operator.entering:
        yield {"state": "pending", "text": f"The lifespan {lifespan} has not yielded yet"}
    for informer in informers:
        if informer.is_broken:
            yield {"state": "failing", "text": f"{informer} is not being watched: {informer.error}"}
        elif informer.required and not informer.synced.is_set():
            yield {"state": "pending", "text": f"{informer} has not been listed yet"}
    if operator.webhooks is not None and (problem := operator.webhooks.problem):
        yield {"state": "pending", "text": problem.capitalize()}
    for name in sorted({name for each in operator.controllers for name in list(each.services.warned)}):
        yield {"state": "pending", "text": f"No controller will remove the finalizer {name}"}
    fighting = [state for states in keys.values() for state in states if state.fights]
    for state in fighting[:_MOST_REASONS]:
        for address, fight in dict(state.fights or {}).items():
            if fight.rival:
                text = f"{state} fights {fight.rival} over {fight.field} of {address_text(address)}"
                yield {"state": "pending", "text": text}


def _reasons(troubled: list[KeyState]) -> list[Json]:
    """The commonest, failures first, each with one of its keys."""
    groups: dict[object, list[KeyState]] = {}
    for state in troubled:
        groups.setdefault((state.controller, state.problem), []).append(state)
    ranked = sorted(groups.values(), key=lambda group: (state_of(group[0]) != "failing", -len(group)))
    return [{**key_json(group[0]), "count": len(group)} for group in ranked[:_MOST_REASONS]]


def _controller(controller: Controller, keys: list[KeyState]) -> Json:
    stats, counts = controller.stats, Counter(map(state_of, keys))
    return {
        "name": controller.name,
        "kind": controller.kind.kind if controller.kind else "",
        "started": controller.started,
        "workers": controller.spec.workers,
        "running": len(controller.active),
        "keys": {state: counts[state] for state in STATES},
        "passes": sum(stats.pass_seconds.counts),
        "errors": stats.outcomes["error"],
        "passSeconds": stats.pass_seconds.sum,
        "waits": sum(stats.wait_seconds.counts),
        "waitSeconds": stats.wait_seconds.sum,
    }


def _watch(informer: Informer) -> Json:
    if informer.is_broken:
        state = "broken"
    elif informer.availability.state is State.ABSENT:
        state = "not served"
    elif not informer.synced.is_set():
        state = "listing"
    else:
        state = "watching" if "watch" in informer.verbs else "polling"
    kind = informer.store.group_kind
    return {
        "kind": kind.kind,
        "cluster": kind.cluster,
        "scope": informer.scope,
        "state": state,
        "objects": len(informer.store.entries),
    }


def _source(source: SourceRunner) -> Json:
    errors = [each.error for each in list(source.values.values())]
    return {
        "name": source.name,
        "values": len(errors),
        "failing": sum(isinstance(each, Exception) for each in errors),
        "calls": sum(source.call_seconds.counts),
    }


def _cluster(cluster: Cluster) -> Json:
    informers = _informers(cluster)
    return {
        "name": cluster.name,
        "objects": sum(len(each.store.entries) for each in informers),
        "error": next((str(each.error) for each in informers if each.is_broken), ""),
    }


def _shards(operator: OperatorView) -> list[Json]:
    if (shards := operator.sharder) is None:
        return []
    served = set(shards.served)
    return [{"holder": shards.holder_of(shard), "ours": shard in served} for shard in range(shards.count)]
