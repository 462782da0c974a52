"""What the probes report. Each function gives the problems, and no problem means well."""

import time

from setpoint._client.errors import NoSuchKind
from setpoint._runtime.runtime import Runtime
from setpoint._runtime.watchdog import Watchdog

BROKEN_SECONDS = 60.0


def unready(runtime: Runtime) -> list[str]:
    return [
        f"{feed} has not been listed yet" + (f": {feed.error}" if feed.error else "")
        for feed in runtime.cache.feeds.values()
        if not feed.filled.is_set()
    ]


def unhealthy(runtime: Runtime, watchdog: Watchdog) -> list[str]:
    problems, now = [], runtime.api.environment.monotonic()
    for feed in runtime.cache.feeds.values():
        since, error = feed.broken_since, feed.error
        awaited = isinstance(error, NoSuchKind) and not feed.filled.is_set()  # no restart installs a CRD
        if since is not None and now - since >= BROKEN_SECONDS and not awaited:
            problems.append(f"the watch of {feed} has been broken for {now - since:.0f} s: {error}")
    if (blocked := watchdog.blocked) and (seconds := time.monotonic() - blocked[0]) >= BROKEN_SECONDS:
        problems.append(f"the event loop has been blocked for {seconds:.0f} s by {blocked[1]}")
    return problems
