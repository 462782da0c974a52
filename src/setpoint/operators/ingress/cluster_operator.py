"""The status of the ClusterOperator `ingress`, which sums up all IngressControllers."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from setpoint import Condition
from setpoint.operators.ingress import api
from setpoint.operators.ingress.api import (
    ClusterOperatorStatus,
    IngressController,
    OperandVersion,
    RelatedObject,
)
from setpoint.operators.ingress.conditions import merged

# For each mirrored condition: the reasons for True and False, and the status when there is no default.
_MIRRORED = {
    "Available": ({"True": "IngressAvailable", "False": "IngressUnavailable"}, "False"),
    "Degraded": ({"True": "IngressDegraded", "False": "IngressNotDegraded"}, "True"),
}


class Health(NamedTuple):
    name: str
    conditions: tuple[Condition, ...]


def health_of(ic: IngressController) -> Health:
    conditions = ic.status.conditions if ic.status else ()
    return Health(ic.metadata.name, tuple(c for c in conditions if c.type in (*_MIRRORED, "Progressing")))


def operator_status(
    stored: ClusterOperatorStatus | None,
    ics: Sequence[Health],
    wanted: tuple[OperandVersion, ...],
    related: tuple[RelatedObject, ...],
    now: datetime,
) -> ClusterOperatorStatus:
    stored = stored or ClusterOperatorStatus()
    all_available = bool(ics) and all(api.is_true(ic.conditions, "Available") for ic in ics)
    versions = wanted if all_available else stored.versions
    default = next((ic for ic in ics if ic.name == api.DEFAULT), None)
    conditions = [
        _mirror("Available", default),
        _progressing(ics, [each for each in wanted if each not in versions]),
        _mirror("Degraded", default),
        Condition(type="Upgradeable", status="True", reason="IngressControllersUpgradeable"),
    ]
    return ClusterOperatorStatus(
        conditions=merged(stored.conditions, conditions, now), versions=versions, related_objects=related
    )


def related_objects(namespace: str, *, has_router_namespace: bool) -> tuple[RelatedObject, ...]:
    namespaces = dict.fromkeys([namespace, api.ROUTER_NAMESPACE] if has_router_namespace else [namespace])
    return (
        *(RelatedObject(group="", resource="namespaces", name=name) for name in namespaces),
        RelatedObject(
            group="operator.openshift.io", resource="ingresscontrollers", name="", namespace=namespace
        ),
    )


def _mirror(type: str, default: Health | None) -> Condition:
    reasons, when_missing = _MIRRORED[type]
    if default is None:
        message = "The default IngressController does not exist"
        return Condition(type=type, status=when_missing, reason="IngressDoesNotExist", message=message)
    theirs = api.find(default.conditions, type)
    if theirs is None or theirs.status not in reasons:
        message = f"The default IngressController does not say whether it is {type.lower()}"
        return Condition(
            type=type, status="Unknown", reason=f"IngressDoesNotHave{type}Condition", message=message
        )
    message = f"The default IngressController has {type}={theirs.status}"
    if theirs.message:
        message += f": {theirs.message}"
    return Condition(type=type, status=theirs.status, reason=reasons[theirs.status], message=message)


def _progressing(ics: Sequence[Health], unreported: list[OperandVersion]) -> Condition:
    causes = [] if ics else ["There is no IngressController."]
    for ic in ics:
        if api.is_true(ic.conditions, "Progressing"):
            causes.append(f"IngressController {ic.name} is progressing.")
        if not api.is_true(ic.conditions, "Available"):
            causes.append(f"IngressController {ic.name} is not available.")
    causes += [f'Moving {each.name} to "{each.version}".' for each in unreported]
    if causes:
        return Condition(type="Progressing", status="True", reason="Reconciling", message="\n".join(causes))
    return Condition(type="Progressing", status="False", reason="AsExpected")
