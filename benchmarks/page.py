"""How long the page's answers take with many keys: `python -m benchmarks.page [KEYS]`.

The objects are put straight into the cache, so it needs no cluster. Each key reads one shared object, one of
its own and a list of its own; one in ten is pending.
"""

import asyncio
import json
import sys
import time
from urllib.parse import parse_qsl

from setpoint import Client, Context, Operator, Pending
from setpoint._admin.page.answers import answer
from setpoint._admin.watchdog import Watchdog
from setpoint._client.api import Api
from setpoint._client.config import Config
from setpoint._client.entry import entry_from
from setpoint._client.listing import Snapshot
from setpoint._client.transport import HttpTransport
from setpoint._manager.manager import Hooks, Manager
from setpoint._spec.options import Options
from setpoint.kinds.core_v1 import ConfigMap, ServiceAccount

QUESTIONS = (
    "overview",
    "keys",
    "keys?q=n-4999",
    "keys?page=500",
    "key?controller=keep&namespace=a&name=n-1",
    "objects?q=n-4999",
    "object?kind=ConfigMap&namespace=a&name=shared",
)

operator = Operator("many")


@operator.controller(ServiceAccount, reads=[ConfigMap])
async def keep(ctx: Context, account: ServiceAccount) -> None:
    name = account.metadata.name
    ctx.get(ConfigMap, "shared", namespace="a")
    ctx.get(ConfigMap, name, namespace="a")
    ctx.list(ConfigMap, labels={"for": name})
    if name.endswith("0"):
        raise Pending(f"{name} waits")


async def main(keys: int) -> None:
    unused = Client._over(Api(HttpTransport(Config(server="http://127.0.0.1:1"))))
    manager = Manager(operator._spec, unused, Options(), Hooks())
    metas = ({"namespace": "a", "name": f"n-{n}", "uid": str(n), "resourceVersion": "1"} for n in range(keys))
    entries = [entry_from(json.dumps({"metadata": meta}).encode()) for meta in metas]
    for informer in manager.cluster.cache.informers.values():
        informer.store.replace(Snapshot(entries if informer.store.kind is ServiceAccount else [], 1))
        informer.synced.set()
    working = asyncio.create_task(manager.controllers[0].run())
    while not manager.idle:
        await asyncio.sleep(0.1)
    for question in QUESTIONS:
        path, _, query = f"/ui/api/{question}".partition("?")
        times = []
        for _ in range(5):
            began = time.process_time()
            status, body, _type = answer(
                manager, Watchdog(manager), asyncio.get_running_loop(), path, dict(parse_qsl(query))
            )
            times.append(time.process_time() - began)
        assert status == 200, body
        print(f"{question:<50} {sorted(times)[2] * 1000:5.0f} ms of CPU {len(body) / 1000:6.1f} kB")
    working.cancel()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 50_000))
