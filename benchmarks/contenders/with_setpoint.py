"""The Widget controller, written plainly on the public API."""

from collections.abc import Mapping

from setpoint import Context, Model, ObjectMeta, Operator, Resource
from setpoint.kinds.core_v1 import ConfigMap


class Port(Model):
    name: str
    port: int


class WidgetSpec(Model):
    message: str
    labels: Mapping[str, str] = {}
    ports: tuple[Port, ...] = ()


class WidgetStatus(Model):
    observed_generation: int | None = None


class Widget(Resource, api_version="bench.example.test/v1"):
    spec: WidgetSpec
    status: WidgetStatus | None = None


operator = Operator("widgets")


@operator.controller(Widget, writes=[ConfigMap], workers=8)
async def render(ctx: Context, widget: Widget) -> None:
    meta, spec = widget.metadata, widget.spec
    await ctx.apply(
        ConfigMap(
            metadata=ObjectMeta(name=meta.name, namespace=meta.namespace, labels=spec.labels),
            data={"message": spec.message, "ports": ",".join(str(each.port) for each in spec.ports)},
        )
    )
    await ctx.set_status(widget, WidgetStatus(observed_generation=meta.generation))
