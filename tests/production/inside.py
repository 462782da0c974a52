"""An operator in the test's own process, with its HTTP port."""

import asyncio
from contextlib import asynccontextmanager

from setpoint._admin.server import serving
from setpoint._admin.watchdog import Watchdog
from setpoint._spec.options import Options
from setpoint.testing import running
from tests.production.process import fetch


@asynccontextmanager
async def observed(operator, client):
    """As `running`, and what it gives also has `port` and `await get(path)`."""
    async with running(operator, client) as run:
        with serving(run._manager, Watchdog(run._manager), Options(http="127.0.0.1:0")) as (run.port,):
            run.get = lambda path, **options: asyncio.to_thread(fetch, run.port, path, **options)
            yield run
