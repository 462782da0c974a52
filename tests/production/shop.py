"""An operator whose right state is easy to check, and in which a lost or repeated step would show.

Each Order has exactly one receipt, under a generated name. A ledger lists the Orders that exist.
"""

from setpoint import Model, ObjectMeta, Operator, Resource, Scope, replace
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually


class OrderSpec(Model):
    item: str


class OrderStatus(Model):
    receipt: str | None = None


class Order(Resource, api_version="shop.example.test/v1"):
    spec: OrderSpec
    status: OrderStatus | None = None


def shop(namespace, kind=Order):
    operator = Operator("shop")
    orders, configs = Scope(kind, namespace=namespace), Scope(ConfigMap, namespace=namespace)

    @operator.controller(orders, writes=[configs], backoff=(0.005, 0.2))
    async def receipts(ctx, order):
        labels, data = {"order": order.metadata.uid}, {"item": order.spec.item}
        if found := ctx.list(ConfigMap, labels=labels):
            receipt = await ctx.update(found[0], replace(found[0], data=data))
        else:
            meta = ObjectMeta(generate_name="receipt-", namespace=namespace, labels=labels)
            receipt = await ctx.create(ConfigMap(metadata=meta, data=data))
        await ctx.set_status(order, OrderStatus(receipt=receipt.metadata.name))

    @operator.singleton(reads=[orders], writes=[configs], backoff=(0.005, 0.2))
    async def ledger(ctx):
        uids = dict(ctx.list(kind, view=lambda order: (order.metadata.name, order.metadata.uid)))
        for config in ctx.list(ConfigMap):
            if config.metadata.labels.get("order") not in (None, *uids.values()):
                await ctx.delete(config)
        await ctx.apply(ConfigMap(metadata=ObjectMeta(name="ledger", namespace=namespace), data=uids))

    return operator


class Customer:
    """Reaches the server directly, whatever the proxy does to the operator."""

    def __init__(self, client, namespace, kind=Order):
        self.client, self.namespace, self.kind = client, namespace, kind

    def _order(self, name, item=""):
        return self.kind(metadata=ObjectMeta(name=name, namespace=self.namespace), spec=OrderSpec(item=item))

    async def order(self, *names, item="tea"):
        for name in names:
            await self.client.apply(self._order(name, item))

    async def cancel(self, name):
        await self.client.delete(self._order(name))

    async def shuffle(self):
        """One change of each sort, to the Orders a, b and c."""
        await self.order("a", item="coffee")
        await self.cancel("b")
        await self.cancel("c")
        await self.order("c", "d")

    async def is_served(self):
        orders = await self.client.list(self.kind, namespace=self.namespace)
        configs = {c.metadata.name: c for c in await self.client.list(ConfigMap, namespace=self.namespace)}
        assert configs.pop("ledger").data == {o.metadata.name: o.metadata.uid for o in orders}
        held = {name: (c.metadata.labels["order"], c.data["item"]) for name, c in configs.items()}
        assert held == {o.status.receipt: (o.metadata.uid, o.spec.item) for o in orders}

    async def served(self, timeout=60):
        await eventually(self.is_served, timeout=timeout)
