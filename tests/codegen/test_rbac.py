"""The rules that follow from `reads` and `writes`."""

from setpoint import Json, Operator, Resource, Scope
from setpoint._codegen.rbac import rules_for
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Node, Secret

READ = {"get", "list", "watch"}
WRITE = READ | {"create", "patch", "delete"}
EVENTS = {"create", "patch"}


class Thing(Resource, api_version="example.test/v1"):
    status: Json = None


async def nothing(ctx, obj):
    pass


def granted(*controllers):
    """Verbs by `namespace:resource:name`, without the Lease's."""
    operator = Operator("op")
    for number, (own, options) in enumerate(controllers):
        operator.controller(own, name=f"c{number}", **options)(nothing)
    found = {
        ":".join([namespace, resource, *rule.get("resourceNames", ())]): set(rule["verbs"])
        for namespace, rules in rules_for(operator, "home").items()
        for rule in rules
        for resource in rule["resources"]
    }
    assert (found.pop("home:leases"), found.pop("home:leases:op")) == ({"create"}, READ | {"update"})
    return found


def test_reads_only_read():
    assert granted((Thing, {"reads": [Secret], "writes": [Deployment]})) == {
        ":secrets": READ,
        ":events": EVENTS,
        **{f":{each}": WRITE for each in ("things", "deployments")},
        **{f":{each}/status": {"patch"} for each in ("things", "deployments")},
        **{f":{each}/finalizers": {"update"} for each in ("things", "deployments")},
    }


def test_scopes_give_roles_and_names():
    options = {"reads": [Scope(Node, name="a")], "writes": [Scope(ConfigMap, namespace="b", name="c")]}
    assert granted((Scope(Thing, namespace="a"), options)) == {
        ":nodes:a": READ,
        "a:things": WRITE,
        "a:things/status": {"patch"},
        "a:things/finalizers": {"update"},
        "b:configmaps": {"create"},
        "b:configmaps:c": WRITE - {"create"},
        "b:configmaps/finalizers:c": {"update"},
        **{f"{each}:events": EVENTS for each in ("a", "b", "default")},
    }


def test_deleting_someone_elses_kind_takes_writes():
    assert granted((Namespace, {}))[":namespaces"] == READ | {"patch"}
    assert granted((Namespace, {"writes": [Namespace]}))[":namespaces"] == WRITE


def test_a_wider_rule_makes_a_narrower_one_needless():
    narrow = Scope(Secret, namespace="a", name="b")
    found = granted((Thing, {"reads": [Secret]}), (Thing, {"writes": [narrow]}))
    assert (found[":secrets"], found["a:secrets:b"]) == (READ, {"patch", "delete"})
    assert "a:events" not in found


def test_a_partial_model_of_endpoints_has_the_right_plural():
    class Endpoints(Resource, api_version="v1"):
        pass

    assert granted((Thing, {"reads": [Scope(Endpoints, cache=False)]}))[":endpoints"] == READ
