"""The Widget controller on kopf at its cheapest: an event handler, no progress annotations, no Events.

It does not watch its ConfigMaps, so unlike setpoint it would not repair one.
"""

import asyncio
import base64
import json
import os
import ssl
import tempfile
from pathlib import Path
from typing import Any

import aiohttp
import kopf

from benchmarks.contenders.writes import writes_for


def _session() -> aiohttp.ClientSession:
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    with tempfile.NamedTemporaryFile(buffering=0) as pem:
        pem.write(
            base64.b64decode(user["client-certificate-data"]) + base64.b64decode(user["client-key-data"])
        )
        tls.load_cert_chain(pem.name)
    return aiohttp.ClientSession(cluster["server"], connector=aiohttp.TCPConnector(ssl=tls))


async def configure(settings: Any, memo: Any, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    memo.session, memo.workers = _session(), asyncio.Semaphore(8)


async def render(body: Any, memo: Any, **event: Any) -> None:
    done = body.get("status", {}).get("observedGeneration") == body["metadata"]["generation"]
    if done or event["type"] == "DELETED":
        return
    async with memo.workers:
        for path, data, content_type in writes_for(body):
            async with memo.session.patch(
                path, data=data, headers={"Content-Type": content_type}
            ) as response:
                await response.read()
                response.raise_for_status()


handlers: Any = kopf.on  # kopf is installed only for the benchmark, so its types may be missing
handlers.startup()(configure)
handlers.event("bench.example.test", "v1", "widgets")(render)
