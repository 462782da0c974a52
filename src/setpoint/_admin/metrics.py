"""The runtime's figures as Prometheus metrics, under controller-runtime's names where it has one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from urllib.parse import urlsplit

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from setpoint._admin.view import OperatorView, ShardsView
from setpoint._cluster.cluster import Cluster
from setpoint._controller.controller import Controller
from setpoint._controller.sources import SourceRunner
from setpoint._journal.stats import BUCKETS, Histogram
from setpoint._webhooks.webhooks import Webhooks

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Counter, Gauge = CounterMetricFamily, GaugeMetricFamily
Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_BOUNDS = (*(f"{bound:g}" for bound in BUCKETS), "+Inf")


def _running_for(controller: Controller) -> list[float]:
    now = controller.access.cluster.environment.monotonic()
    return [now - since for since in list(controller.active.values())]


def _keys_in(controller: Controller, *outcomes: str) -> int:
    problems = [state.problem for state in list(controller.keys.values())]
    return sum(1 for problem in problems if problem and problem[0] in outcomes)


_OF_CONTROLLERS: dict[str, tuple[Family, str, Callable[[Controller], float]]] = {
    "controller_runtime_reconcile_errors": (Counter, "Failed passes", lambda c: c.stats.outcomes["error"]),
    "controller_runtime_reconcile_timeouts": (Counter, "Passes that timed out", lambda c: c.stats.timeouts),
    "controller_runtime_max_concurrent_reconciles": (Gauge, "Workers", lambda c: c.spec.workers),
    "controller_runtime_active_workers": (Gauge, "Passes under way", lambda c: len(c.active)),
    "workqueue_depth": (Gauge, "Keys that wait for a worker", lambda c: c.depth),
    "workqueue_adds": (Counter, "Keys queued", lambda c: c.stats.adds),
    "workqueue_retries": (Counter, "Retries after a failure", lambda c: c.stats.retries),
    "workqueue_unfinished_work_seconds": (
        Gauge,
        "Age of all passes under way",
        lambda c: sum(_running_for(c)),
    ),
    "workqueue_longest_running_processor_seconds": (
        Gauge,
        "Age of the oldest pass under way",
        lambda c: max(_running_for(c), default=0),
    ),
    "setpoint_fights": (Counter, "Fights over a field that were slowed down", lambda c: c.stats.fights),
    "setpoint_pending_keys": (Gauge, "Keys whose last pass was Pending", lambda c: _keys_in(c, "pending")),
    "setpoint_failing_keys": (
        Gauge,
        "Keys whose last pass failed",
        lambda c: _keys_in(c, "error", "conflict"),
    ),
}
_DURATIONS: dict[str, tuple[str, Callable[[Controller], Histogram]]] = {
    "controller_runtime_reconcile_time_seconds": ("Length of a pass", lambda c: c.stats.pass_seconds),
    "workqueue_work_duration_seconds": ("Length of a pass", lambda c: c.stats.pass_seconds),
    "workqueue_queue_duration_seconds": ("Wait for a worker", lambda c: c.stats.wait_seconds),
}


def _family(
    sort: Family, name: str, meaning: str, labels: str, rows: Iterable[tuple[Iterable[str], float]]
) -> Metric:
    family = sort(name, meaning, labels=labels.split())
    for values, number in rows:
        family.add_metric(list(values), number)
    return family


def _results(controller: Controller) -> dict[str, int]:
    outcomes, timers = controller.stats.outcomes, controller.stats.timers
    return {
        "success": outcomes["done"] + outcomes["pending"] - timers,
        "requeue_after": outcomes["requeue"] + timers,
        "requeue": outcomes["conflict"],
        "error": outcomes["error"],
    }


def _of_controllers(controllers: Sequence[Controller]) -> Iterator[Metric]:
    def labels(name: str) -> list[str]:
        return ["controller", "name"] if name.startswith("workqueue") else ["controller"]

    results = (((c.name, result), count) for c in controllers for result, count in _results(c).items())
    yield _family(Counter, "controller_runtime_reconcile", "Passes", "controller result", results)
    writes = (((c.name, r), c.stats.writes[r]) for c in controllers for r in ("sent", "skipped", "failed"))
    yield _family(Counter, "setpoint_writes", "Writes that passes asked for", "controller result", writes)
    for name, (sort, meaning, value) in _OF_CONTROLLERS.items():
        rows = (([c.name] * len(labels(name)), value(c)) for c in controllers)
        yield _family(sort, name, meaning, " ".join(labels(name)), rows)
    for name, (meaning, histogram) in _DURATIONS.items():
        family = HistogramMetricFamily(name, meaning, labels=labels(name))
        for c in controllers:
            family.add_metric([c.name] * len(labels(name)), _buckets(histogram(c)), histogram(c).sum)
        yield family


def _of_caches(operator: OperatorView) -> Iterator[Metric]:
    now = operator.cluster.environment.monotonic()
    informers = [
        ((f.store.kind.api_version, f.store.kind.kind, f.scope), f)
        for f in list(operator.cluster.cache.informers.values())
        if f.verbs
    ]
    labels = "api_version kind scope"
    sizes = ((names, len(informer.store.entries)) for names, informer in informers)
    yield _family(Gauge, "setpoint_cache_objects", "Objects in a cache", labels, sizes)
    breaks = (
        (names, now - (informer.broken_since or now) if informer.is_broken else 0)
        for names, informer in informers
    )
    yield _family(Gauge, "setpoint_watch_broken_seconds", "How long a watch has been failing", labels, breaks)


def _of_sources(sources: Sequence[SourceRunner]) -> Iterator[Metric]:
    calls = (
        ((s.name, result), s.results[result]) for s in sources for result in ("success", "pending", "error")
    )
    yield _family(Counter, "setpoint_source_calls", "Calls of a source's function", "source result", calls)
    held = (([each.name], len(each.values)) for each in sources)
    yield _family(Gauge, "setpoint_source_values", "Values that are being read", "source", held)
    failing = (([s.name], sum(1 for each in list(s.values.values()) if each.error)) for s in sources)
    yield _family(Gauge, "setpoint_source_failing_values", "Values whose last call raised", "source", failing)
    family = HistogramMetricFamily("setpoint_source_call_seconds", "Length of a call", labels=["source"])
    for each in sources:
        family.add_metric([each.name], _buckets(each.call_seconds), each.call_seconds.sum)
    yield family


def _of_fleet(clusters: list[Cluster]) -> Iterator[Metric]:
    """While a kubeconfig is being rotated, two connections have one name. The newer one counts."""
    named = {each.name: each for each in clusters}
    informers = {name: list(each.cache.informers.values()) for name, each in named.items()}
    up = (([name], float(not any(each.is_broken for each in held))) for name, held in informers.items())
    yield _family(Gauge, "setpoint_cluster_up", "1 while all its watches work", "cluster", up)
    sizes = (([name], sum(len(each.store.entries) for each in held)) for name, held in informers.items())
    yield _family(Gauge, "setpoint_cluster_cache_objects", "Objects cached from it", "cluster", sizes)
    requests = (
        ((name, str(code or "<error>"), method), count)
        for name, each in named.items()
        for (method, code), count in dict(each.api.requests).items()
    )
    yield _family(Counter, "setpoint_cluster_requests", "Requests to it", "cluster code method", requests)


def _of_shards(shards: ShardsView | None) -> Iterator[Metric]:
    if shards is not None:
        served = set(shards.served)
        held = (([str(shard)], float(shard in served)) for shard in range(shards.count))
        yield _family(
            Gauge, "setpoint_shard_held", "1 for each shard that this replica serves", "shard", held
        )


def _of_webhooks(webhooks: Webhooks | None) -> Iterator[Metric]:
    if webhooks is None:
        return
    prefix, routes, reviewers = "controller_runtime_webhook", webhooks.routes.items(), webhooks.reviewers
    calls = (((str(code), path), n) for path, route in routes for code, n in dict(route.statuses).items())
    yield _family(Counter, f"{prefix}_requests", "Calls of a webhook", "code webhook", calls)
    under_way = (([path], route.in_flight) for path, route in routes)
    yield _family(Gauge, f"{prefix}_requests_in_flight", "Calls under way", "webhook", under_way)
    family = HistogramMetricFamily(f"{prefix}_latency_seconds", "Length of a call", labels=["webhook"])
    for path, route in routes:
        family.add_metric([path], _buckets(route.seconds), route.seconds.sum)
    yield family
    errors = [((), sum(each.results["error"] for each in reviewers))]
    yield _family(Counter, f"{prefix}_panics", "Reviews that ended in an exception", "", errors)
    verdicts = (
        ((result, each.spec.path), each.results[result])
        for each in reviewers
        for result in ("allowed", "denied", "error", "timeout")
    )
    yield _family(Counter, "setpoint_webhook_reviews", "Reviews", "result webhook", verdicts)
    conversions = (
        ((kind, result), each.results[result])
        for (_, kind), each in webhooks.converters.items()
        for result in ("converted", "unfit", "failed")
    )
    yield _family(
        Counter, "setpoint_conversions", "Objects asked for in another version", "kind result", conversions
    )


def _buckets(histogram: Histogram) -> list[tuple[str, float]]:
    return list(zip(_BOUNDS, accumulate(histogram.counts), strict=True))


def collect(operator: OperatorView) -> list[Metric]:
    """Copies each container before going through it: while the loop is blocked, another thread calls this."""
    host = urlsplit(operator.cluster.api.transport.where.split()[0]).netloc
    counts = dict(operator.cluster.api.requests).items()
    requests = (((str(code or "<error>"), host, method), count) for (method, code), count in counts)
    leading = [([name], float(held)) for name, held in operator.leases.items()]
    return [
        *_of_controllers(operator.controllers),
        *_of_caches(operator),
        *_of_sources(operator.sources),
        *_of_fleet(operator.fleet.clusters),
        *_of_shards(operator.sharder),
        *_of_webhooks(operator.webhooks),
        _family(Counter, "rest_client_requests", "Requests to the API server", "code host method", requests),
        _family(Gauge, "leader_election_master_status", "1 on the leader, 0 on a standby", "name", leading),
        _family(
            Counter, "setpoint_events_dropped", "Events not sent", "", [((), operator.cluster.events.dropped)]
        ),
    ]


class _Collected:
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def render(metrics: list[Metric]) -> bytes:
    """With the process's figures, and any metrics that the operator's own code has registered."""
    return generate_latest(_Collected(metrics)) + generate_latest(REGISTRY)
