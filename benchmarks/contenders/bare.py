"""A loop with no features: it lists and watches both kinds, and makes the writes that a Widget lacks.

It has no models, subscriptions, journal, retries or guards, and shares only setpoint's HTTP client.
"""

import asyncio
import gc
from typing import Any

import msgspec
import uvloop

from benchmarks.contenders.writes import WIDGETS, writes_for
from setpoint import Client
from setpoint._client.api import Api

CONFIG_MAPS = "/api/v1/configmaps"
Objects = dict[str, Any]


async def listed(api: Api, path: str) -> tuple[Objects, str]:
    page = msgspec.json.decode(await api.send("GET", path))
    return {each["metadata"]["name"]: each for each in page["items"]}, page["metadata"]["resourceVersion"]


async def follow(api: Api, path: str, version: str, objects: Objects, queue: asyncio.Queue[str]) -> None:
    async for lines in api.transport.stream(f"{path}?watch=true&resourceVersion={version}", 3600):
        for line in lines:
            changed = msgspec.json.decode(line)["object"]
            objects[name := changed["metadata"]["name"]] = changed
            if path == WIDGETS and not is_done(changed):
                queue.put_nowait(name)


def is_done(widget: Any) -> bool:
    return bool(widget.get("status", {}).get("observedGeneration") == widget["metadata"]["generation"])


async def work(api: Api, widgets: Objects, children: Objects, queue: asyncio.Queue[str]) -> None:
    while True:
        widget = widgets[name := await queue.get()]
        message = children[name]["data"]["message"] if name in children else None
        if not is_done(widget) or message != widget["spec"]["message"]:
            for write in writes_for(widget):
                await api.send("PATCH", *write)


async def main() -> None:
    async with Client() as client, asyncio.TaskGroup() as tasks:
        api, queue = client._api, asyncio.Queue[str]()
        both = await asyncio.gather(listed(api, WIDGETS), listed(api, CONFIG_MAPS))
        for path, (objects, version) in zip((WIDGETS, CONFIG_MAPS), both, strict=True):
            tasks.create_task(follow(api, path, version, objects, queue))
        (widgets, _), (children, _) = both
        for name in widgets:
            queue.put_nowait(name)
        for _ in range(8):
            tasks.create_task(work(api, widgets, children, queue))


if __name__ == "__main__":
    gc.disable()
    uvloop.run(main())
