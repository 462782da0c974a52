from datetime import timedelta

import pytest

from setpoint import Condition, replace, to_dict
from setpoint.operators.ingress.api import ClusterOperatorStatus, OperandVersion, find
from setpoint.operators.ingress.cluster_operator import Health, operator_status, related_objects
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
    condition = find(found.conditions, "Progressing")
    assert (condition.status, condition.reason) == (
        ("True", "Reconciling") if progressing else ("False", "AsExpected")
    )
    assert found.versions == versions
    assert ("2.0" in (condition.message or "")) == (versions == OLD)


def test_unknown_conditions_and_unchanged_times_are_kept():
    first = status(ic(Available=True))
    stored = replace(first, conditions=(*first.conditions, Condition(type="Theirs", status="True")))
    assert operator_status(stored, [ic(Available=True)], NEW, (), NOW + timedelta(hours=1)) == stored


def test_related_objects_send_an_empty_group_and_name():
    assert [to_dict(each) for each in related_objects("ns", has_router_namespace=False)] == [
        {"group": "", "resource": "namespaces", "name": "ns"},
        {"group": "operator.openshift.io", "resource": "ingresscontrollers", "name": "", "namespace": "ns"},
    ]
    assert related_objects("ns", has_router_namespace=True)[1].name == "openshift-ingress"
