"""Charts, rendered by the real helm, and the example add-on that is made of one."""

import os
import subprocess

import pytest

from examples.log_shipper.addon import operator
from setpoint._demo.ocm_hub import Hub
from setpoint.operators.ocm.addon import Chart, _controller, addon_operator
from setpoint.operators.ocm.addon._charts import Release, render_chart
from setpoint.operators.ocm.common import Malformed
from setpoint.testing import eventually, running
from setpoint.testing._binaries import HELM, find
from tests.operators.ocm import kit
from tests.operators.ocm.kit import CONFIGURED, enable

PAGE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: page}\n"
CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.test}
spec:
  versions:
    - schema:
        openAPIV3Schema:
          description: dropped
          properties:
            description: {description: dropped, default: {description: kept}, enum: [=]}
            list: {items: {description: dropped, anyOf: [{description: dropped}]}}
"""


@pytest.fixture(autouse=True)
def helm_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{find('helm', HELM).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def chart(tmp_path):
    def write(template, files=(), **options):
        about = "{apiVersion: v2, name: demo, version: 1.0.0}"
        for name, text in {"Chart.yaml": about, "templates/a.yaml": template, **dict(files)}.items():
            (tmp_path / "demo" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "demo" / name).write_text(text)
        return Chart(tmp_path / "demo", **options)

    return write


def render(chart, values=(), version="v1.30.2"):
    return render_chart(chart, Release.of("demo", "agents", version, dict(values)))


def test_a_chart_gives_its_crds_and_every_document_with_a_kind(chart):
    template = f"""{PAGE}data:
  release: {{{{ .Release.Name }}}} {{{{ .Release.Namespace }}}} {{{{ .Capabilities.KubeVersion.Version }}}}
  found: {{{{ lookup "v1" "Secret" "" "" | toJson }}}}
  size: {{{{ .Values.size }}}}
  values: {{{{ toJson .Values }}}}
---
note: no kind
---
{{apiVersion: v1, kind: Pod, metadata: {{name: test, annotations: {{helm.sh/hook: test}}}}}}
"""
    files = {"crds/things.yaml": CRD, "values.yaml": "{size: 1000000, gone: 1, map: {a: 1}}"}
    crd, page, pod = render(chart(template, files), {"gone": None, "map": {"b": 2}})
    assert "dropped" in str(crd) and pod["metadata"]["name"] == "test"
    assert page["data"] == {
        "release": "demo agents v1.30.2",
        "found": {},
        "size": 1000000,
        "values": {"size": 1000000, "map": {"a": 1, "b": 2}},
    }


def test_values_from_a_cluster_stay_values(chart):
    texts = [
        "a,b=c",
        "{{ fail 1 }}",
        "x\n---\nkind: Secret",
        "$(id) `id` --set",
        "null",
        "é\U0001f600\u2028\x85",
    ]
    given = chart(PAGE + "data: [{{ range .Values.texts }}{{ quote . }},{{ end }}]")
    assert [list(each["data"]) for each in render(given, {"texts": texts}, version="")] == [texts]
    for namespace, version in (("a\nb: c", ""), ("--post-renderer=x", ""), ("agents", "v1\nb: c")):
        with pytest.raises(Malformed, match=r"not the name of a namespace|no version"):
            Release.of("demo", namespace, version, {})


@pytest.mark.parametrize(
    ("template", "files", "problem"),
    [
        ('{{ fail "no such level" }}', {}, "cannot be rendered: .*a.yaml.*no such level"),
        (PAGE, {"values.schema.json": '{"required": ["level"]}'}, "cannot be rendered: .*level"),
        ("{kind: Pod, metadata: {name: a, annotations: {helm.sh/hook: crd-install}}}", {}, "crd-install"),
    ],
)
def test_a_chart_that_fails_says_why(chart, template, files, problem):
    with pytest.raises(Malformed, match=problem):
        render(chart(template, files))


def test_what_is_no_chart_and_a_missing_helm_are_named(chart, tmp_path):
    with pytest.raises(ValueError, match="is not a chart"):
        Chart(tmp_path)
    with pytest.raises(RuntimeError, match="install Helm 3"):
        render(chart(PAGE, helm=tmp_path / "absent"))


def test_crds_can_be_trimmed(chart):
    (crd,) = render(chart("", {"crds/things.yaml": CRD}, trim_crds=True))
    properties = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    assert "dropped" not in str(crd)
    assert properties["description"] == {"default": {"description": "kept"}, "enum": ("=",)}


@pytest.mark.parametrize(
    "action",
    [
        "{{ .Values.absent }}",
        "{{ if .Values.map.ABSENT }}{{ end }}",
        "{{ with .Values.map }}{{ .absent | quote }}{{ end }}",
        "{{ $m := .Values.map }}{{ $m.absent }}",
    ],
)
def test_a_strict_chart_fails_on_a_missing_value(chart, action):
    assert render(chart(f"{PAGE}data: {action}"), {"map": {"a": 1}})
    with pytest.raises(Malformed, match=r"(?i)no value for .*absent"):
        render(chart(f"{PAGE}data: {action}", strict=True), {"map": {"a": 1}})


def test_strictness_changes_nothing_else_also_in_a_packed_chart(chart, tmp_path):
    template = """{{- define "name" }}{{ .Chart.Name }}-{{ $.Values.map.a }}{{ end -}}
{{/* .Values.absent isn't read */}}
kind: ConfigMap
data:
  - {{ include "name" . }} .Values.absent {{ printf "%s }} .absent" `.absent` }} {{ add1f 1.5 }}
  - {{ .Values.off }} {{ .Values.empty | default "none" }} {{ (index .Values.list 0).n }} {{ .Files.Get "f" }}
  - {{ range $at, $each := .Values.list }}{{ $each.n }}{{ .n }}{{ end }}
  - {{ .Capabilities.APIVersions.Has "v1" }}
"""
    values = {"map": {"a": 1}, "off": False, "empty": "", "list": [{"n": 2}]}
    plain = render(chart(template, {"f": "file"}), values)
    subprocess.run(["helm", "package", "demo"], cwd=tmp_path, check=True, capture_output=True)
    packed = Chart(tmp_path / "demo-1.0.0.tgz", strict=True)
    assert render(packed, values) == plain
    with pytest.raises(Malformed, match="no value for"):
        render(packed)


async def test_the_example_renders_only_for_new_inputs_and_a_failure_stays_with_its_cluster(hub, monkeypatch):
    hub, calls = Hub(hub.client, "log-shipper"), []
    monkeypatch.setattr(_controller, "render_chart", lambda *given: calls.append(1) or render_chart(*given))

    def level(value):
        return {"customizedVariables": [{"name": "logLevel", "value": value}]}

    async def pod(cluster):
        (shipper,) = (await hub.work(cluster)).spec.workload.manifests
        return shipper["spec"]["template"]["spec"]

    await enable(hub, conditions=CONFIGURED, references=[kit.reference("site", "h1")])
    await enable(hub, "c2", conditions=CONFIGURED, references=[kit.reference("bad", "h2")])
    await hub.write_config("bad", **level("loud"))
    await hub.write_config(
        "site",
        **level("debug"),
        nodePlacement={"nodeSelector": {"disk": "ssd"}},
        registries=[{"mirror": "mirror.example"}],
        proxyConfig={"httpsProxy": "https://proxy.example"},
        resourceRequirements=[{"containerID": "daemonsets:*:*", "resources": {"limits": {"memory": "1Gi"}}}],
    )
    async with running(operator, hub.client) as run:
        made = await eventually(lambda: pod("c1"))
        assert (
            made["nodeSelector"] == {"kubernetes.io/os": "linux", "disk": "ssd"} and "tolerations" not in made
        )
        (shipper,) = made["containers"]
        assert (shipper["image"], shipper["args"][1]) == ("mirror.example/shipper:1.4", "--level=debug")
        assert (shipper["resources"], shipper["env"][0]["name"]) == (
            {"limits": {"memory": "1Gi"}},
            "HTTPS_PROXY",
        )
        assert "logLevel" in await eventually(lambda: kit.failure(hub, "c2"))
        await hub.report("c1")
        await hub.client.patch(await hub.addon("c2"), {"metadata": {"labels": {"touched": "yes"}}})
        await run.settled()
        assert (await hub.condition("c1", "Available"), len(calls)) == (("True", "ProbeAvailable"), 2)
        await hub.write_config("bad", **level("warn"))
        assert (await eventually(lambda: pod("c2")))["tolerations"] == ({"operator": "Exists"},)
        assert (len(calls), run.errors()) == (3, 0)


async def test_the_retry_of_a_failed_pass_does_not_render_again(hub, chart):
    hub, failures = Hub(hub.client, "demo"), [RuntimeError("not now")] * 3

    def permissions(cluster, addon):
        if failures:
            raise failures.pop()
        return []

    drawn = chart(PAGE + "data: {key: {{ randAlpha 20 | quote }}}")
    await enable(hub, conditions=CONFIGURED)
    async with running(addon_operator("demo", drawn, permissions=permissions), hub.client) as run:
        await run.settled()
        assert (run.errors(), (await hub.work("c1")).metadata.generation) == (3, 1)
