"""An operator in the test's own process, with its HTTP port."""

import asyncio
from contextlib import asynccontextmanager

from setpoint._runtime.http import serving
from setpoint._runtime.watchdog import Watchdog
from setpoint.testing import running
from tests.production.process import fetch


@asynccontextmanager
async def observed(operator, client):
    """As `running`, and what it gives also has `port` and `await get(path)`."""
    async with running(operator, client) as run:
        with serving(run._runtime, Watchdog(run._runtime), "127.0.0.1", 0) as run.port:
            run.get = lambda path, **options: asyncio.to_thread(fetch, run.port, path, **options)
            yield run
