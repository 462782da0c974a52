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
    install_namespace,
    values_for,
)
from setpoint.operators.ocm.api import DeploymentConfigSpec
from setpoint.operators.ocm.common import Malformed
from tests.operators.ocm.kit import addon, managed_cluster

IMAGE = "a.example/team/agent:1"


def spec(**fields):
    return from_dict(DeploymentConfigSpec, fields)


def mirrors(*pairs):
    return [{"source": source, "mirror": mirror} for source, mirror in pairs]


def values(defaults=(), images=(), **config):
    return values_for(spec(**config), managed_cluster(), addon(), dict(defaults), dict(images))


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
    }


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
    ],
)
def test_a_mistake_in_the_definition_is_named_at_once(arguments, cure):
    with pytest.raises(TypeError, match=cure):
        addon_operator("demo", **{"manifests": helloworld.manifests, **arguments})
