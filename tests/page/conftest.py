import asyncio
import shutil
from contextlib import asynccontextmanager

import pytest

from setpoint import ObjectMeta, Operator, Pending
from setpoint._manager.manager import Hooks, Manager
from setpoint._spec.options import Options
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import eventually, install_crds
from tests.production.shop import Order, OrderSpec

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Shop:
    """An operator with a read of each sort, which serves its page from this process."""

    def __init__(self, client, namespace):
        self.client, self.namespace, self.port = client, namespace, 0
        self.operator = operator = Operator("shop")

        @operator.source(reads=[ConfigMap])
        async def rate(ctx, password):
            return ctx.get(ConfigMap, "tax", namespace=namespace, view=lambda tax: tax.data)

        @operator.controller(Order, reads=[Secret], writes=[ConfigMap], backoff=(60, 60))
        async def bill(ctx, order):
            item = order.spec.item
            ctx.get(Secret, "keys", namespace=namespace, view=lambda keys: keys.data)
            await ctx.read(rate, "source-password")
            if item.startswith("<"):
                raise ValueError(f"nobody sells {item}")
            price = ctx.get(ConfigMap, "prices", namespace=namespace, view=lambda all: all.data.get(item))
            if price is None:
                raise Pending(f"no price for {item}")
            await ctx.apply(ConfigMap(metadata=self.meta(f"bill-{order.metadata.name}"), data={"sum": price}))

        @operator.singleton(reads=[ConfigMap])
        async def archive(ctx):
            ctx.list(ConfigMap, labels={"archive": "yes"})

    def meta(self, name, **rest):
        return ObjectMeta(name=name, namespace=self.namespace, **rest)

    async def order(self, **items):
        for name, item in items.items():
            await self.client.apply(Order(metadata=self.meta(name), spec=OrderSpec(item=item)))

    async def price(self, **prices):
        await self.client.apply(ConfigMap(metadata=self.meta("prices"), data=prices))

    @asynccontextmanager
    async def open(self, **options):
        """Each time on the same port."""
        options = Options(http=f"127.0.0.1:{self.port}", watch_namespaces=[self.namespace], **options)
        self.manager = Manager(self.operator._spec, self.client, options, Hooks(watchdog=False))
        task = asyncio.create_task(self.manager.run())
        try:
            await eventually(lambda: self.manager.idle)
            (self.port,) = self.manager.ports
            yield f"http://127.0.0.1:{self.port}/ui"
        finally:
            task.cancel()
            await asyncio.wait([task])


@pytest.fixture
async def shop(client, namespace):
    await install_crds(client, Order)
    return Shop(client, namespace)


@pytest.fixture
async def tab():
    """A page of a real browser. A script error or a breach of the security policy fails the test."""
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("there is no chromium on PATH; install your system's package of it")
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page, errors = await browser.new_page(), []
        page.on("pageerror", errors.append)
        page.on("console", lambda said: "Failed to load resource" in said.text or errors.append(said.text))
        page.on(
            "request", lambda asked: asked.url.startswith("http://127.0.0.1:") or errors.append(asked.url)
        )
        yield page
        await browser.close()
    assert errors == []
