"""The status of the ClusterOperator `ingress`, which sums up all IngressControllers."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from setpoint import Condition, find_condition
from setpoint.operators.ingress import names
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.config_api import (
    ClusterOperatorStatus,
    IngressConfig,
    OperandVersion,
    RelatedObject,
)
from setpoint.operators.ingress.facts import fact, is_true, merged
from setpoint.operators.ingress.settings import Settings

# For each mirrored condition: the reasons for True and False, and the status when there is no default.
_MIRRORED = {
    "Available": ({"True": "IngressAvailable", "False": "IngressUnavailable"}, "False"),
    "Degraded": ({"True": "IngressDegraded", "False": "IngressNotDegraded"}, "True"),
}
_EVALUATION = "EvaluationConditionsDetected"


class Health(NamedTuple):
    name: str
    conditions: tuple[Condition, ...]


def health_of(ic: IngressController) -> Health:
    types = (*_MIRRORED, "Progressing", "Upgradeable", _EVALUATION)
    return Health(ic.metadata.name, tuple(each for each in ic.conditions if each.type in types))


def wanted_versions(settings: Settings) -> tuple[OperandVersion, ...]:
    versions = {"operator": settings.release_version, "ingress-controller": settings.image}
    if settings.canary_image:
        versions["canary-server"] = settings.canary_image
    return tuple(OperandVersion(name=name, version=version) for name, version in versions.items())


def operator_status(
    stored: ClusterOperatorStatus | None,
    ics: Sequence[Health],
    wanted: tuple[OperandVersion, ...],
    related: tuple[RelatedObject, ...],
    now: datetime,
) -> ClusterOperatorStatus:
    stored = stored or ClusterOperatorStatus()
    all_available = bool(ics) and all(is_true(ic.conditions, "Available") for ic in ics)
    versions = wanted if all_available else stored.versions
    default = next((ic for ic in ics if ic.name == names.DEFAULT), None)
    conditions = [
        _mirror("Available", default),
        _progressing(ics, [each for each in wanted if each not in versions]),
        _mirror("Degraded", default),
        _upgradeable(ics),
        _evaluation(ics),
    ]
    return ClusterOperatorStatus(
        conditions=merged(stored.conditions, conditions, now), versions=versions, related_objects=related
    )


def component_objects(config: IngressConfig) -> tuple[RelatedObject, ...]:
    routes = config.status.component_routes if config.status else ()
    return tuple(each for route in routes for each in route.related_objects)


def related_objects(
    namespace: str, existing: Iterable[str], of_components: Iterable[RelatedObject]
) -> tuple[RelatedObject, ...]:
    """`existing` are those of the operands' namespaces that exist."""
    related = [
        *(RelatedObject(group="", resource="namespaces", name=name) for name in (namespace, *existing)),
        RelatedObject(
            group="operator.openshift.io", resource="ingresscontrollers", name="", namespace=namespace
        ),
        *(
            RelatedObject(
                group="ingress.operator.openshift.io", resource="dnsrecords", name="", namespace=each
            )
            for each in (namespace, names.ROUTER_NAMESPACE)
        ),
        *of_components,
    ]
    return tuple(dict.fromkeys(related))


def _those_with(ics: Sequence[Health], type: str, status: str) -> str:
    return "\n".join(
        f'IngressController "{ic.name}" has {type}={status}: {each.message or each.reason}'
        for ic in ics
        if (each := find_condition(ic.conditions, type)) and each.status == status
    )


def _upgradeable(ics: Sequence[Health]) -> Condition:
    if causes := _those_with(ics, "Upgradeable", "False"):
        return fact("Upgradeable", False, "IngressControllersNotUpgradeable", causes)
    return fact("Upgradeable", True, "IngressControllersUpgradeable")


def _evaluation(ics: Sequence[Health]) -> Condition:
    if causes := _those_with(ics, _EVALUATION, "True"):
        return fact(_EVALUATION, True, "IngressControllersHaveEvaluationConditions", causes)
    return fact(_EVALUATION, False, "AsExpected")


def _mirror(type: str, default: Health | None) -> Condition:
    reasons, when_missing = _MIRRORED[type]
    if default is None:
        message = "The default IngressController does not exist"
        return Condition(type=type, status=when_missing, reason="IngressDoesNotExist", message=message)
    theirs = find_condition(default.conditions, type)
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
        if is_true(ic.conditions, "Progressing"):
            causes.append(f"IngressController {ic.name} is progressing.")
        if not is_true(ic.conditions, "Available"):
            causes.append(f"IngressController {ic.name} is not available.")
    causes += [f'Moving {each.name} to "{each.version}".' for each in unreported]
    if causes:
        return Condition(type="Progressing", status="True", reason="Reconciling", message="\n".join(causes))
    return Condition(type="Progressing", status="False", reason="AsExpected")
