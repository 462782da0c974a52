"""Simulated runs a second of the Page example with 5 Pages, with faults, on one core.

python -m benchmarks.simulator [SEEDS]
"""

import sys
import time

from examples.pages import Page, PageSpec, operator
from setpoint import ObjectMeta
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import World, simulate


def _meta(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace="web")


PAGES = [Page(metadata=_meta(f"page-{n}"), spec=PageSpec(theme="dark")) for n in range(5)]


async def script(world: World) -> None:
    """The theme comes late and then changes, a rendered page is deleted, and so is a Page."""
    theme = await world.client.create(ConfigMap(metadata=_meta("dark"), data={"title": "Hello"}))
    await world.settled()
    await world.client.patch(theme, {"data": {"title": "Welcome"}})
    await world.client.delete(ConfigMap(metadata=_meta("page-0")))
    await world.client.delete(PAGES[-1])


def rendered(world: World) -> None:
    pages = [each.data["index.html"] for each in world.list(ConfigMap) if each.metadata.name != "dark"]
    assert pages == ["<h1>Welcome</h1>"] * 4


def main(seeds: int) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    simulate(operator, objects=PAGES, script=script, at_rest=[rendered], seeds=seeds)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{seeds} runs in {wall:.1f} s: {seeds / wall:.0f} a second ({seeds / cpu:.0f} a second of CPU)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
