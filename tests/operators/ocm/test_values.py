import json

import pytest

from setpoint import ObjectMeta, from_dict, to_dict
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.operators.ocm import helloworld
from setpoint.operators.ocm.addon import Values, addon_operator
from setpoint.operators.ocm.addon._images import IMAGE_REGISTRIES, image_for
from setpoint.operators.ocm.addon._values import (
    DEFAULT_NAMESPACE,
    INSTALL_NAMESPACE,
    VALUES,
    Layers,
    install_namespace,
)
from setpoint.operators.ocm.api import DeploymentConfigSpec
from setpoint.operators.ocm.common import Malformed
from tests.operators.ocm.kit import addon, managed_cluster

IMAGE = "a.example/team/agent:1"


def spec(**fields):
    return from_dict(DeploymentConfigSpec, fields)


def mirrors(*pairs):
    return [{"source": source, "mirror": mirror} for source, mirror in pairs]


def values(defaults=(), images=(), *, annotation=None, layers=(), **config):
    given = addon(annotations=None if annotation is None else {VALUES: annotation})
    return Layers(dict(defaults), dict(images), **dict(layers)).values(
        spec(**config), managed_cluster(), given
    )


def test_the_install_namespace_is_the_first_that_is_not_empty():
    annotated = addon(annotations={INSTALL_NAMESPACE: "annotated"})
    assert install_namespace(spec(agentInstallNamespace="configured"), annotated) == "configured"
    assert install_namespace(spec(agentInstallNamespace=""), annotated) == "annotated"
    assert install_namespace(spec(), addon(annotations={INSTALL_NAMESPACE: ""})) == DEFAULT_NAMESPACE


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([("a.example/team/", "b.example/")], "b.example/agent:1"),
        ([("a.example/te", "b.example/x")], "b.example/xam/agent:1"),
        ([("", "b.example/x/")], "b.example/x/agent:1"),
        ([("", "")], "agent:1"),
        ([("team", "b.example")], IMAGE),
        ([("a.example", "b.example"), ("b.example", "c.example")], "b.example/team/agent:1"),
        ([("a.example", "b.example"), ("a.example", "c.example"), ("a", "a")], "c.example/team/agent:1"),
    ],
)
def test_mirrors_work_alike_in_the_config_and_on_the_cluster(pairs, expected):
    assert image_for(IMAGE, spec(registries=mirrors(*pairs)), managed_cluster()) == expected
    annotated = managed_cluster(annotations={IMAGE_REGISTRIES: json.dumps({"registries": mirrors(*pairs)})})
    assert image_for(IMAGE, spec(registries=mirrors(("other", "x"))), annotated) == expected


@pytest.mark.parametrize(
    "text", ["", "{", "[]", "3", '{"registries": {}}', '{"registries": [{"mirror": 1}]}']
)
def test_a_malformed_annotation_matters_only_where_it_would_be_used(text):
    cluster = managed_cluster(annotations={IMAGE_REGISTRIES: text})
    with pytest.raises(Malformed, match="image-registries of ManagedCluster c1"):
        image_for(IMAGE, spec(), cluster)
    assert image_for(IMAGE, spec(registries=mirrors(("", "b.example"))), cluster) == "b.example/agent:1"


def test_later_sources_win():
    names = ["Level", "NoProxy", "HTTPProxy", "Image", "ClusterName", "AddonInstallNamespace"]
    variables = [{"name": name, "value": "variable"} for name in names]
    defaults = {"Level": "default", "Kept": 1}
    assert values(
        defaults, {"Image": IMAGE}, customizedVariables=variables, proxyConfig={"noProxy": "hub"}
    ) == {
        "Kept": 1,
        "Level": "variable",
        "HTTPProxy": "variable",
        "NoProxy": "hub",
        "Image": IMAGE,
        "ClusterName": "c1",
        "AddonInstallNamespace": DEFAULT_NAMESPACE,
        "InstallMode": "Default",
        "HubKubeConfigSecret": "demo-hub-kubeconfig",
        "ManagedKubeConfigSecret": "demo-managed-kubeconfig",
    }


def test_sources_are_merged_key_by_key_in_the_addons_order_and_under_the_built_ins():
    def own(cluster, addon):
        return {"map": {"b": cluster.metadata.name, "c": "own"}, "list": [1], "Level": "own"}

    given = {
        "annotation": '{"map": {"c": "annotated"}, "list": [2], "InstallMode": "x"}',
        "customizedVariables": [{"name": "Level", "value": "variable"}],
    }
    made = values({"map": {"a": 1}}, layers={"sources": ["config", own, "annotation"]}, **given)
    assert made["map"] == {"a": 1, "b": "c1", "c": "annotated"}
    assert (made["list"], made["Level"], made["InstallMode"]) == ([2], "own", "Default")
    made = values(layers={"sources": [own, "config"]}, **given)
    assert (made["list"], made["Level"]) == ([1], "variable")
    assert "list" not in values(**given)  # the annotation is opt-in


@pytest.mark.parametrize("text", ["{", "[]", '{"a": NaN}', '{"a": "\\ud800"}', "[" * 9999])
def test_a_values_annotation_that_is_no_json_object_is_named(text):
    with pytest.raises(Malformed, match="values of ManagedClusterAddOn c1/demo"):
        values(annotation=text, layers={"sources": ["annotation"]})


def test_a_chart_gets_its_own_names_and_no_others():
    made = values(layers={"for_chart": True, "has_registration": False}, nodePlacement={})
    assert made == {
        "managedKubeConfigSecret": "demo-managed-kubeconfig",
        "hostingClusterCapabilities": {"KubeVersion": {"Version": ""}},
        "tolerations": None,
        "global": {"nodeSelector": {}},
        "clusterName": "c1",
        "addonInstallNamespace": DEFAULT_NAMESPACE,
        "installMode": "Default",
    }


@pytest.mark.parametrize(
    ("container_id", "matches"),
    [
        ("*:*:*", True),
        ("deployments:ag.*:main", True),
        ("deployments:ag*:main", False),  # only a part that is exactly * stands for any text
        ("deployments:age:main", False),
        ("deployments:(:main", False),
        ("deployments:(?=a)agent:main", False),  # Go has no look-ahead
        ("deployments:(.*)*(.*)*(.*)*(.*)*(.*)*(.*)*(.*)*x:main", False),
    ],
)
def test_a_container_takes_the_last_requirement_that_matches_whole(container_id, matches):
    requirements = [
        {"containerID": "deployments:*:*", "resources": {"requests": {"cpu": "5m"}}},
        {"containerID": container_id, "resources": {"limits": {"cpu": 2}}},
    ]
    made = Values(values(resourceRequirements=requirements))
    expected = {"limits": {"cpu": "2"}} if matches else {"requests": {"cpu": "5m"}}
    assert made.resources("deployments:agent:main") == expected
    assert made["global"]["resourceRequirements"] == made["ResourceRequirements"]
    assert made["ResourceRequirements"][1]["resourcesRaw"] == {"limits": {"cpu": 2}}
    assert Values({}).resources("deployments:agent:main") is None


def test_a_container_id_has_three_parts():
    with pytest.raises(Malformed, match="has 4 parts"):
        values(resourceRequirements=[{"containerID": "pods:a:b:c"}])


def test_charts_get_the_same_data_beside_their_own_globals():
    defaults = {"global": {"pullPolicy": "Always"}}
    nodes = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "edge"}]}
    proxy = {"httpProxy": "http://proxy.example", "caBundle": "UEVN"}
    made = values(defaults, {"global.images.agent": IMAGE}, nodePlacement=nodes, proxyConfig=proxy)
    assert made["global"] == {
        "pullPolicy": "Always",
        "nodeSelector": {"disk": "ssd"},
        "proxyConfig": {"HTTP_PROXY": "http://proxy.example", "PROXY_CA_BUNDLE": "PEM"},
        "images": {"agent": IMAGE},
    }
    assert made["tolerations"] == made["Tolerations"] == ({"key": "edge"},)
    assert (made["NodeSelector"], made["ProxyCABundle"]) == ({"disk": "ssd"}, "PEM")
    assert defaults == {"global": {"pullPolicy": "Always"}}


def test_values_cannot_be_changed_and_do_not_show_themselves():
    page = ConfigMap(metadata=ObjectMeta(name="page"))
    made = Values({"global": {"proxy": "http://user:password@proxy.example"}}, configs=[page])
    with pytest.raises(TypeError):
        made["global"]["proxy"] = ""
    assert "password" not in repr(made)
    assert (made.configs(ConfigMap), made.configs(Secret)) == ((page,), ())


@pytest.mark.parametrize(
    ("proxy", "names"),
    [({"noProxy": "hub"}, []), ({"httpProxy": "p", "noProxy": "hub"}, ["HTTP_PROXY", "NO_PROXY"])],
)
def test_helloworld_has_variables_only_with_a_proxy(proxy, names):
    given = Values(values({"KubeConfigSecret": "s"}, {"Image": IMAGE}, proxyConfig=proxy))
    (deployment,) = helloworld.manifests(managed_cluster(), addon(), given)
    pod = to_dict(deployment)["spec"]["template"]["spec"]
    assert [each["name"] for each in pod["containers"][0].get("env", [])] == names
    assert pod.keys() == {"containers", "volumes"}


async def not_plain(cluster, addon, values):
    return []


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ({"manifests": not_plain}, "needs a plain function"),
        ({"manifests": lambda values: []}, "needs a plain function"),
        ({"configs": ConfigMap}, "takes a list of kinds"),
        ({"configs": ["configmaps"]}, "takes a list of kinds"),
        ({"images": IMAGE}, "maps the name of a value"),
        ({"images": {"Image": IMAGE}, "sources": ["config"]}, 'unless sources= lists "images"'),
        ({"sources": "config"}, "takes a list"),
        ({"sources": ["configs"]}, "or one of 'config', "),
        ({"approvers": [not_plain]}, "each of approvers= needs a plain function"),
        ({"approvers": ["default"], "registrations": None}, "no effect with registrations=None"),
        ({"cluster_roles": True}, "no effect without permissions="),
        ({"health": "pods"}, "a WorkProber or None"),
        ({"manifest_configs": [{"feedbackRules": []}]}, "resourceIdentifier"),
    ],
)
def test_a_mistake_in_the_definition_is_named_at_once(arguments, cure):
    with pytest.raises(TypeError, match=cure):
        addon_operator("demo", **{"manifests": helloworld.manifests, **arguments})
