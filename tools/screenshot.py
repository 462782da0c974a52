"""Takes the manual's picture of the page: `python -m tools.screenshot`. Give a folder to get every view.

It runs a small operator on a local cluster, and needs Chromium. `pngquant` then makes the file smaller.
"""

import asyncio
import logging
import random
import shutil
import sys
from pathlib import Path

from playwright.async_api import ViewportSize, async_playwright

from setpoint import Client, Context, Model, ObjectMeta, Operator, Pending, ReadContext, Resource
from setpoint._manager.manager import Hooks, Manager
from setpoint._spec.options import Options
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret, Service, ServicePort, ServiceSpec
from setpoint.testing import LocalCluster, install_crds


class PageSpec(Model):
    theme: str
    title: str = ""


class PageStatus(Model):
    url: str = ""


class Page(Resource, api_version="example.test/v1"):
    spec: PageSpec
    status: PageStatus | None = None


operator = Operator("pages")


def meta(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace="web")


def colour_of(theme: ConfigMap) -> dict[str, str]:
    return {"colour": theme.data["colour"]}


@operator.source(every=5, show=True)
async def address(ctx: ReadContext, host: str) -> str:
    return "192.0.2.7"


@operator.controller(Page, reads=[Secret], writes=[ConfigMap, Service])
async def render(ctx: Context, page: Page) -> None:
    name = page.metadata.name
    await ctx.read(address, "pages.example.test")
    ctx.get(Secret, "pages-tls", namespace="web")
    if (theme := ctx.get(ConfigMap, page.spec.theme, namespace="web", view=colour_of)) is None:
        raise Pending(f"the theme {page.spec.theme} does not exist yet")
    if "<" in page.spec.title:
        raise ValueError("the title is not plain text")
    await ctx.apply(ConfigMap(metadata=meta(name), data={"title": page.spec.title, **theme}))
    await ctx.apply(Service(metadata=meta(name), spec=ServiceSpec(ports=(ServicePort(port=80),))))
    await ctx.set_status(page, PageStatus(url=f"https://pages.example.test/{name}"))


@operator.singleton(reads=[Page], writes=[ConfigMap])
async def sitemap(ctx: Context) -> None:
    titles = ctx.list(Page, view=lambda page: page.spec.title)
    await ctx.apply(ConfigMap(metadata=meta("sitemap"), data={"titles": "\n".join(titles)}))


async def populate(client: Client) -> None:
    await install_crds(client, Page)
    await client.apply(Namespace(metadata=ObjectMeta(name="web")))
    await client.apply(Secret(metadata=meta("pages-tls")))
    await client.apply(ConfigMap(metadata=meta("plain"), data={"colour": "grey"}))
    pages = {f"post-{n}": PageSpec(theme="plain") for n in range(120)}
    pages |= {f"sale-{n}": PageSpec(theme="winter") for n in range(6)}
    pages |= {"home": PageSpec(theme="spring"), "about": PageSpec(theme="plain", title="<b>")}
    for name, spec in pages.items():
        await client.apply(Page(metadata=meta(name), spec=spec))


async def keep_editing(client: Client) -> None:
    for colour in ("green", "teal"):
        await asyncio.sleep(4)
        await client.apply(ConfigMap(metadata=meta("spring"), data={"colour": colour}))
    while True:
        spec = PageSpec(theme="plain", title=str(random.random()))
        await client.apply(Page(metadata=meta(f"post-{random.randrange(120)}"), spec=spec))
        await asyncio.sleep(random.expovariate(8))


async def shoot(url: str, folder: Path | None) -> None:
    views = {
        "overview": "",
        "keys": "keys",
        "key": "key?controller=render&namespace=web&name=home",
        "object": "object?kind=ConfigMap&namespace=web&name=winter",
        "objects": "objects?q=sale",
    }
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = await browser.new_page(viewport=ViewportSize(width=1040, height=600))
        await asyncio.sleep(9)
        await tab.goto(url)
        await asyncio.sleep(20 if folder else 0)
        for name, view in views.items() if folder else ():
            for theme, width in (("light", 1200), ("dark", 1200), ("light", 390)):
                await tab.emulate_media(color_scheme="dark" if theme == "dark" else "light")
                await tab.set_viewport_size(ViewportSize(width=width, height=700))
                await tab.goto(f"{url}#/{view}")
                await asyncio.sleep(0.5)
                await tab.screenshot(path=f"{folder}/{name}-{theme}-{width}.png", full_page=name != "keys")
        if folder is None:
            await tab.goto(f"{url}#/{views['key']}")
            await asyncio.sleep(1)
            await tab.screenshot(path=Path(__file__).parents[1] / "docs/page.png", full_page=True)


async def main(cluster: LocalCluster, folder: Path | None) -> None:
    async with cluster.client() as client:
        await populate(client)
        options = Options(http="127.0.0.1:0", watch_namespaces=["web"], leader_elect=True, shards=8)
        manager = Manager(operator._spec, client, options, Hooks())
        tasks = [asyncio.create_task(each) for each in (manager.run(), keep_editing(client))]
        await asyncio.sleep(0.5)
        await shoot(f"http://127.0.0.1:{manager.ports[0]}/ui", folder)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


if __name__ == "__main__":
    logging.disable()
    with LocalCluster() as started:
        asyncio.run(main(started, Path(sys.argv[1]) if sys.argv[1:] else None))
