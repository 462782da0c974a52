"""Finds a Pod that stands in the way of a removal."""

from collections.abc import Collection

from setpoint import Client
from setpoint.operators.kata.api import Pod


class PodFinder:
    """Asks the server: a cache of every Pod would cost memory for ever, to serve only a removal."""

    def __init__(self) -> None:
        self._last_namespace: str | None = None

    async def using(self, client: Client, runtime_classes: Collection[str]) -> Pod | None:
        if not runtime_classes:
            return None
        # A removal may be blocked for days. Looking where the last one was spares it a full list every time.
        for namespace in dict.fromkeys([self._last_namespace, None]):
            for pod in await client.list(Pod, namespace=namespace):
                if pod.spec.runtime_class_name in runtime_classes:
                    self._last_namespace = pod.metadata.namespace
                    return pod
        self._last_namespace = None
        return None
