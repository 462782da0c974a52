"""What a template becomes for one cluster."""

import json

import pytest

from setpoint import from_dict
from setpoint.kinds.rbac_v1 import Subject
from setpoint.operators.ocm.addon._configs import whole
from setpoint.operators.ocm.addon._images import IMAGE_REGISTRIES
from setpoint.operators.ocm.addon._values import DEFAULT_NAMESPACE
from setpoint.operators.ocm.api import AddOnDeploymentConfig, DeploymentConfigSpec
from setpoint.operators.ocm.common import Malformed
from setpoint.operators.ocm.templates.api import AddOnTemplate
from setpoint.operators.ocm.templates.bindings import shared_subjects
from setpoint.operators.ocm.templates.reading import Config, _given_fields, template_of
from setpoint.operators.ocm.templates.rendering import rendered, substituted
from tests.operators.ocm.kit import managed_cluster, manifest

POD = {
    "nodeSelector": {"own": "x"},
    "tolerations": [{"key": "own"}],
    "containers": [{"image": "a.example/x"}],
}
AGENT = manifest("Deployment", spec={"template": {"spec": POD}})
MIRRORED = {IMAGE_REGISTRIES: json.dumps({"registries": [{"mirror": "cluster.example"}]})}


def template(*manifests, **spec):
    spec = {"agentSpec": {"workload": {"manifests": manifests}}, **spec}
    return template_of(from_dict(whole(AddOnTemplate), {"metadata": {"name": "t"}, "spec": spec}))


def render(given, *, annotations=None, **spec):
    stored = from_dict(whole(AddOnDeploymentConfig), {"metadata": {"name": "c"}, "spec": spec})
    config = Config(from_dict(DeploymentConfigSpec, spec), *_given_fields(stored))
    return rendered(given, config, managed_cluster(annotations=annotations), "demo")


def pod(given=None, **arguments):
    return render(given or template(AGENT), **arguments)[0]["spec"]["template"]["spec"]


def variables(**values):
    return {"customizedVariables": [{"name": name, "value": value} for name, value in values.items()]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("{{A}}{{B}}-{{C}}", "a{{A}}-"), ("{{ A }}", ""), ("{{{A}}}", "}"), ("}}{{}}{A}", "}}{A}")],
)
def test_variables_are_filled_in_once_by_their_exact_names(text, expected):
    assert substituted(text, {"A": "a", "B": "{{A}}"}, "here") == expected


def test_a_value_goes_in_unescaped():
    given = template(manifest(data={"k": "{{V}}"}))
    assert render(given, **variables(V=r"a\nb"))[0]["data"] == {"k": "a\nb"}
    for value in ('"', "a\nb", '","n":NaN,"m":"'):
        with pytest.raises(Malformed, match="manifest 0 of AddOnTemplate t is no longer JSON"):
            render(given, **variables(V=value))
    with pytest.raises(Malformed, match="never closed"):
        render(template(manifest(zone="{{V")))


def test_the_environment_has_the_final_values_of_those_that_apply():
    def env(given, **spec):
        own = variables(HUB_KUBECONFIG="/own", CLUSTER_NAME="x", INSTALL_NAMESPACE="y")
        return [tuple(each.values()) for each in pod(given, **own, **spec)["containers"][0]["env"]]

    assert env(template(AGENT), agentInstallNamespace="") == [("CLUSTER_NAME", "c1")]
    assert env(template(AGENT, registration=[]), agentInstallNamespace="moved") == [
        ("HUB_KUBECONFIG", "/own"),
        ("CLUSTER_NAME", "c1"),
        ("INSTALL_NAMESPACE", "moved"),
    ]


def test_only_a_node_selector_moves_the_pods_even_an_empty_one():
    assert pod(nodePlacement={"tolerations": [{"key": "new"}]})["tolerations"] == [{"key": "own"}]
    assert pod(nodePlacement={"nodeSelector": {}}).keys() == {"containers"}


@pytest.mark.parametrize(
    ("spec", "image"),
    [
        ({}, "cluster.example/x"),
        ({"registries": []}, "a.example/x"),
        ({"registries": [{"source": "other.example", "mirror": "b.example"}]}, "a.example/x"),
        ({"registries": [{"mirror": "b.example"}]}, "b.example/x"),
    ],
)
def test_the_clusters_mirrors_count_only_if_the_config_has_no_such_field(spec, image):
    assert pod(annotations=MIRRORED, **spec)["containers"][0]["image"] == image
    with pytest.raises(Malformed, match="image-registries"):
        pod(annotations={IMAGE_REGISTRIES: "{"}, **spec)


def test_a_bundle_with_no_proxy_is_deployed_but_not_mounted():
    agent, bundle = render(template(AGENT), proxyConfig={"caBundle": "UEVN"})
    assert "volumes" not in agent["spec"]["template"]["spec"]
    assert (bundle["metadata"]["namespace"], bundle["data"]) == (DEFAULT_NAMESPACE, {"ca-bundle.crt": "PEM"})


def test_the_override_reaches_every_subject_and_needs_some():
    binding = manifest("ClusterRoleBinding", namespace=None, subjects=[{"kind": "Group", "name": "g"}])
    (moved,) = render(template(binding), agentInstallNamespace="moved")
    assert (moved["metadata"], moved["subjects"][0]["namespace"]) == ({"name": "a"}, "moved")
    assert render(template(manifest("RoleBinding"))) == [manifest("RoleBinding")]
    with pytest.raises(Malformed, match="failed to find field subjects"):
        render(template(manifest("RoleBinding")), agentInstallNamespace="moved")


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (template(AGENT, registration=[{"type": "CustomSigner"}]), "no customSigner"),
        (template(manifest(), registration=[{"type": "CustomSigner"}]), "no customSigner"),
        (
            template(manifest("DaemonSet", spec={"template": {"spec": {"containers": "x"}}})),
            "no valid DaemonSet",
        ),
    ],
)
def test_a_template_that_cannot_be_used_is_named(given, problem):
    with pytest.raises(Malformed, match=f"AddOnTemplate t .*{problem}"):
        render(given)


@pytest.mark.parametrize(
    ("workloads", "namespace"),
    [
        ([("DaemonSet", "nodes"), ("Deployment", "{{A}}"), ("Deployment", "later")], "{{A}}"),
        (
            [("DaemonSet", None), ("DaemonSet", "nodes"), ("DaemonSet", "later"), ("Deployment", None)],
            "nodes",
        ),
        ([("Deployment", None), ("DaemonSet", "nodes"), ("Deployment", "later")], DEFAULT_NAMESPACE),
        ([("StatefulSet", "stores")], DEFAULT_NAMESPACE),
    ],
)
def test_where_a_templates_agent_runs(workloads, namespace):
    assert template(*(manifest(kind, namespace=where) for kind, where in workloads)).namespace == namespace


def test_the_group_of_all_stands_for_its_members_only_among_several():
    one, two, token, everyone = (
        Subject(api_group="rbac.authorization.k8s.io", kind="Group", name=name)
        for name in ("one", "two", "token", "system:open-cluster-management:addon:demo")
    )
    assert shared_subjects("demo", [(one, everyone)]) == (one, everyone)
    assert shared_subjects("demo", [(one, everyone), (token,), (two, everyone)]) == (everyone, token)
