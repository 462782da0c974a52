"""What an installation needs for its webhooks: a Service, the configurations, and the CRDs' conversion."""

from collections.abc import Sequence

from setpoint._spec.operator import OperatorSpec
from setpoint._webhooks.configurations import (
    NAME_LABEL,
    Object,
    Service,
    configuration,
    configuration_kinds,
)
from setpoint._webhooks.reach import Home

PORT = 9443
_DELAY_SECONDS = 5  # between a Pod's leaving its Service and its SIGTERM


def webhook_objects(operator: OperatorSpec, namespace: str, watched: Sequence[str]) -> list[Object]:
    """They have no `caBundle`, so applying them again leaves the one that the operator keeps there."""
    if not operator.webhook_titles:
        return []
    service, labels = Service.of(operator.name, namespace), {NAME_LABEL: operator.name}
    home = Home(namespace, namespace, watched)
    return [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": service.name, "namespace": namespace, "labels": labels},
            "spec": {
                "selector": {**labels},
                "ports": [{"name": "webhooks", "port": 443, "targetPort": PORT}],
            },
        },
        *(
            configuration(operator, kind, home, service.client_config)
            for kind in configuration_kinds(operator)
        ),
    ]


def serving_webhooks(operator: OperatorSpec, namespace: str, container: Object) -> Object:
    if not operator.webhook_titles:
        return container
    service = "/".join(Service.of(operator.name, namespace))
    return {
        **container,
        "args": [*container["args"], f"--webhooks=:{PORT}", f"--webhook-service={service}"],
        "ports": [*container["ports"], {"name": "webhooks", "containerPort": PORT}],
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(_DELAY_SECONDS)]}}},
    }
