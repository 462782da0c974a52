"""The rules that follow from `reads` and `writes`."""

from setpoint import AnyKind, Json, Operator, Resource, Scope
from setpoint._codegen.rbac import rules_for
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Node, Pod, Secret
from setpoint.kinds.rbac_v1 import PolicyRule

READ = {"get", "list", "watch"}
WRITE = READ | {"create", "patch", "delete"}
EVENTS = {"create", "patch"}


class Thing(Resource, api_version="example.test/v1"):
    status: Json = None


async def nothing(ctx, obj):
    pass


def granted(*controllers, watched=(), rules=()):
    """Verbs by `namespace:resource:name`, without the Lease's."""
    operator = Operator("op", rules=rules)
    for number, (own, options) in enumerate(controllers):
        operator.controller(own, name=f"c{number}", **options)(nothing)
    found = {
        ":".join([namespace, resource, *rule.get("resourceNames", ())]): set(rule["verbs"])
        for namespace, held in rules_for(operator, "home", watched).items()
        for rule in held
        for resource in rule.get("resources", ["<url>"])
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


def test_verbs_are_exactly_what_is_given():
    own = Scope(Thing, verbs=("get", "list", "watch", "update"), subresources=["scale"])
    options = {
        "reads": [Scope(Secret, verbs=["list"])],
        "writes": [Scope(Pod, cache=False, verbs=["delete"])],
    }
    assert granted((own, options)) == {
        ":things": READ | {"update"},
        ":things/status": {"update"},
        ":things/scale": {"get", "update"},
        ":secrets": {"list"},
        ":pods": {"delete"},
        ":events": EVENTS,
    }


def test_each_subresource_gets_the_verbs_that_it_is_asked_with():
    reads = [Scope(Pod, subresources=["log", "exec", "eviction"]), Scope(Deployment, subresources=["scale"])]
    found = granted((Thing, {"reads": reads}))
    assert {name: verbs for name, verbs in found.items() if name.startswith((":pods", ":deploy"))} == {
        ":pods": READ,
        ":pods/log": {"get"},
        ":pods/exec": {"get", "create"},
        ":pods/eviction": {"create"},
        ":deployments": READ,
        ":deployments/scale": {"get", "patch"},
    }


RULES = [
    PolicyRule(api_groups=["policy"], resources=["poddisruptionbudgets"], verbs=["list"]),
    PolicyRule(non_resource_urls=["/metrics"], verbs=["get"]),
]


def test_any_kind_has_only_the_rights_of_the_rules():
    plain, found = granted((Thing, {})), granted((Thing, {"writes": [AnyKind]}), rules=RULES)
    assert found == {**plain, ":poddisruptionbudgets": {"list"}, ":<url>": {"get"}}


def test_watched_namespaces_get_roles_for_all_that_is_namespaced():
    options = {"reads": [Node, ConfigMap, Scope(Secret, namespace="vault")]}
    found = granted((Thing, options), watched=["a", "b"], rules=RULES)
    near = ("things", "things/status", "things/finalizers", "configmaps", "events", "poddisruptionbudgets")
    assert found.keys() == {
        *(f"{namespace}:{each}" for namespace in "ab" for each in near),
        *(":nodes", ":<url>", "default:events", "vault:secrets", "vault:events"),
    }


def test_a_source_gets_the_rights_for_its_reads():
    operator = Operator("op")
    operator.source(reads=[Scope(Secret, namespace="vault", name="key")])(nothing)
    [rule] = rules_for(operator, "home")["vault"]
    assert (rule["resources"], rule["resourceNames"], set(rule["verbs"])) == (["secrets"], ["key"], READ)
