"""Keeps a ConfigMap of HTML for each Page, rendered with the theme that the Page names.

setpoint run examples/pages.py
"""

from html import escape

from setpoint import Context, Model, ObjectMeta, Operator, Pending, Resource
from setpoint.kinds.core_v1 import ConfigMap


class PageSpec(Model):
    theme: str


class PageStatus(Model):
    observed_generation: int | None = None


class Page(Resource, api_version="example.test/v1"):
    spec: PageSpec
    status: PageStatus | None = None


operator = Operator("pages")


@operator.controller(Page, writes=[ConfigMap])
async def render(ctx: Context, page: Page) -> None:
    meta = page.metadata
    theme = ctx.get(ConfigMap, page.spec.theme, namespace=meta.namespace)
    if theme is None:
        raise Pending(f"theme {page.spec.theme} does not exist yet")
    await ctx.apply(
        ConfigMap(
            metadata=ObjectMeta(name=meta.name, namespace=meta.namespace),
            data={"index.html": f"<h1>{escape(theme.data['title'])}</h1>"},
        )
    )
    await ctx.set_status(page, PageStatus(observed_generation=meta.generation))
