from datetime import timedelta

import pytest

from setpoint import Condition, find_condition, replace, to_dict
from setpoint.operators.ingress.cluster_operator import Health, operator_status, related_objects
from setpoint.operators.ingress.config_api import ClusterOperatorStatus, OperandVersion, RelatedObject
from tests.operators.ingress.builders import NOW, verdicts

OLD, NEW = ((OperandVersion(name="operator", version=version),) for version in ("1.0", "2.0"))


def ic(name="default", **conditions):
    return Health(name, tuple(Condition(type=type, status=str(value)) for type, value in conditions.items()))


def status(*ics, versions=NEW):
    return operator_status(ClusterOperatorStatus(versions=versions), ics, NEW, (), NOW)


@pytest.mark.parametrize(
    ("one", "available", "degraded"),
    [
        (ic(Available=True, Degraded=False), ("True", "IngressAvailable"), ("False", "IngressNotDegraded")),
        (ic(Available=False, Degraded=True), ("False", "IngressUnavailable"), ("True", "IngressDegraded")),
        (
            ic(),
            ("Unknown", "IngressDoesNotHaveAvailableCondition"),
            ("Unknown", "IngressDoesNotHaveDegradedCondition"),
        ),
        (ic("shard", Available=True), ("False", "IngressDoesNotExist"), ("True", "IngressDoesNotExist")),
    ],
)
def test_the_default_is_mirrored(one, available, degraded):
    found = verdicts(status(one).conditions)
    assert (found["Available"], found["Degraded"]) == (available, degraded)
    assert found["Upgradeable"] == ("True", "IngressControllersUpgradeable")


@pytest.mark.parametrize(
    ("ics", "progressing", "versions"),
    [
        ([], True, OLD),
        ([ic(Available=True)], False, NEW),
        ([ic(Available=True), ic("rejected")], True, OLD),
        ([ic(Available=True), ic("shard", Available=True, Progressing=True)], True, NEW),
    ],
)
def test_versions_move_only_when_all_are_available(ics, progressing, versions):
    found = status(*ics, versions=OLD)
    condition = find_condition(found.conditions, "Progressing")
    assert (condition.status, condition.reason) == (
        ("True", "Reconciling") if progressing else ("False", "AsExpected")
    )
    assert found.versions == versions
    assert ("2.0" in (condition.message or "")) == (versions == OLD)


def test_unknown_conditions_and_unchanged_times_are_kept():
    first = status(ic(Available=True))
    stored = replace(first, conditions=(*first.conditions, Condition(type="Theirs", status="True")))
    assert operator_status(stored, [ic(Available=True)], NEW, (), NOW + timedelta(hours=1)) == stored


def test_what_blocks_an_upgrade_or_needs_evaluation_is_named():
    found = status(
        ic(Upgradeable=True), ic("old", Upgradeable=False), ic("odd", EvaluationConditionsDetected=True)
    )
    blocked, evaluate = (
        find_condition(found.conditions, each) for each in ("Upgradeable", "EvaluationConditionsDetected")
    )
    assert (blocked.status, blocked.reason) == ("False", "IngressControllersNotUpgradeable")
    assert (evaluate.status, evaluate.reason) == ("True", "IngressControllersHaveEvaluationConditions")
    assert ['"old"' in blocked.message, '"odd"' in evaluate.message, "default" in blocked.message] == [
        True,
        True,
        False,
    ]


def test_related_objects_send_an_empty_group_and_name_and_come_once_each():
    route = RelatedObject(group="route.openshift.io", resource="routes", name="console", namespace="c")
    records = {"group": "ingress.operator.openshift.io", "resource": "dnsrecords", "name": ""}
    assert [to_dict(each) for each in related_objects("ns", ["openshift-ingress"], [route, route])] == [
        {"group": "", "resource": "namespaces", "name": "ns"},
        {"group": "", "resource": "namespaces", "name": "openshift-ingress"},
        {"group": "operator.openshift.io", "resource": "ingresscontrollers", "name": "", "namespace": "ns"},
        records | {"namespace": "ns"},
        records | {"namespace": "openshift-ingress"},
        to_dict(route),
    ]
