"""Models from CRDs: awkward names, hostile text, several versions, and real projects' CRDs."""

import ast
import json
import keyword
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from setpoint import Condition, DecodeError, LabelSelector, Quantity, from_dict, to_dict, untyped
from setpoint._codegen.custom import module_for
from setpoint._codegen.definitions import definitions_in
from setpoint._codegen.names import snake_case
from setpoint._yaml.documents import Document, read_documents
from setpoint.testing import install_crds
from tests.codegen.checks import ROOT, check_with_tools, crd, kinds_in, load, obj
from tests.codegen.samples import loosened, sample
from tests.kinds.wire import lost, lost_in_round_trip

REAL = sorted((ROOT.parent / "shared" / "crds").glob("*/*.yaml"))
TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
TIME = {"type": "string", "format": "date-time"}

NAMES = [
    *keyword.kwlist,
    *(
        "foo-bar",
        "fooBar",
        "foo_bar",
        "FooBar",
        "foo.bar",
        "foo bar",
        "fooBar2",
        "3d",
        "_",
        "__init__",
        "$",
        "",
    ),
    *("str", "int", "tuple", "field", "datetime", "Mapping", "Json", "self", "l", "mro", "größe", "名", "前"),
    *("kind", "plural", "namespaced", "api_version", "Metadata", "type", "match", "list", "bytes"),
]
HOSTILE = [
    '"""\nraise SystemExit\n"""',
    '"starts and ends with a quote"',
    "ends with a backslash \\",
    '\\"""; import os; """ \\N{nothing} \\x \\u12 """"""" {0} %s',
    "\x00\x0c\r\u2028\u202e # type: ignore",
    "# -*- coding: utf-7 -*-",
    "x" * 300,
    "説明です。" * 40,
]


def source_for(*crds):
    return module_for(definitions_in(Document(each, "a test") for each in crds))


def awkward():
    parts = [TEXT, TEXTS, TIME, obj({"a": TEXT}), {"type": "object", "additionalProperties": TEXT}]
    return crd(
        {name: parts[number % 5] for number, name in enumerate(NAMES) if name != "kind"}
        | {"spec": obj({name: obj({name: TEXT}) for name in NAMES})}
    )


def hostile():
    fields = {
        f"f{n}": {**TEXT, "description": text, "enum": [text], "default": text}
        for n, text in enumerate(HOSTILE)
    }
    return crd(
        {**fields, 'quo"te': TEXT, "odd": obj({"back\\slash": TEXT}), "a'); exit(); ('": TEXT},
        description=HOSTILE[0],
    )


@pytest.mark.slow
def test_generated_modules_pass_ruff_and_mypy(tmp_path):
    sources = {"awkward": source_for(awkward()), "hostile": source_for(hostile())}
    sources["taken"] = source_for(
        *(crd({"spec": obj({"a": TEXT})}, kind=k) for k in ("Model", "None", "Warning"))
    )
    for number, files in enumerate([[each] for each in REAL] + [REAL] * bool(REAL)):
        sources[f"real_{number}"] = module_for(definitions_in(read_documents(map(str, files))))
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source, encoding="utf-8")
    check_with_tools(tmp_path)


@pytest.mark.parametrize(
    ("wire_name", "name"),
    {
        "clusterIPs": "cluster_ips",
        "podCIDRs": "pod_cidrs",
        "hostIPC": "host_ipc",
        "openAPIV3Schema": "open_api_v3_schema",
        "enableIPv6": "enable_ipv6",
        "s3Bucket": "s3_bucket",
        "HTTPSProxy": "https_proxy",
        "from": "from_",
        "max-age": "max_age",
    }.items(),
)
def test_names_are_as_people_expect(wire_name, name):
    assert snake_case(wire_name) == name


def test_awkward_names_round_trip(monkeypatch):
    definition = awkward()
    module = load(source_for(definition), monkeypatch)
    data = sample(definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"], random.Random(1))
    data.update(apiVersion="models.example.test/v1", kind="Widget", metadata={"name": "a"})
    assert lost_in_round_trip(module.Widget, data) == []
    names = dict(
        zip(module.WidgetSpec.__struct_encode_fields__, module.WidgetSpec.__struct_fields__, strict=True)
    )
    assert (names["fooBar"], names["class"], names["fooBar2"]) == ("foo_bar", "class_", "foo_bar2")


def assert_only_declarations(source):
    for node in ast.parse(source).body[1:]:
        assert isinstance(node, ast.ImportFrom | ast.ClassDef)
        for line in getattr(node, "body", ()):
            assert isinstance(line, ast.AnnAssign | ast.Pass) or isinstance(line.value, ast.Constant)
    assert {node.func.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)} <= {"field"}


def test_hostile_text_stays_text(monkeypatch):
    source = source_for(hostile())
    assert_only_declarations(source)
    widget = load(source, monkeypatch).Widget
    assert "raise SystemExit" in widget.__doc__ and "Left out" in widget.__doc__
    data = {"metadata": {}, "odd": {"back\\slash": "a"}, "a'); exit(); ('": "b"}
    assert data.items() <= to_dict(from_dict(widget, data)).items()


_pieces = st.sampled_from(['"', '"""', "\\", *"'\n aA_1#é"]) | st.characters(codec="utf-8")
_text = st.lists(_pieces, max_size=6).map("".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(_text, _text, min_size=1, max_size=3))
def test_any_name_and_any_description(fields):
    properties = {name: {**TEXT, "description": text * 9} for name, text in fields.items()}
    source = source_for(crd({"spec": obj(properties)}))
    assert_only_declarations(source)
    with pytest.MonkeyPatch.context() as monkeypatch:
        widget = from_dict(load(source, monkeypatch).Widget, {"metadata": {}, "spec": fields})
    assert to_dict(widget)["spec"] == fields


def test_what_the_server_may_add_or_fill_in_is_open(monkeypatch):
    fields = {
        "mode": {**TEXT, "enum": ["Old"]},
        "size": {"type": "integer", "default": 3},
        "since": {**TIME, "nullable": True},
    }
    module = load(source_for(crd({"spec": obj(fields, required=list(fields))})), monkeypatch)
    spec = from_dict(module.WidgetSpec, {"mode": "AddedLater", "since": None})
    assert to_dict(spec) == {"mode": "AddedLater", "since": None}
    with pytest.raises(DecodeError, match="mode"):
        from_dict(module.WidgetSpec, {})
    assert module.Widget.__external__


def test_well_known_parts_use_the_runtimes_types(monkeypatch):
    condition = dict.fromkeys(("type", "status", "reason", "message"), TEXT) | {"lastTransitionTime": TIME}
    term = obj({"key": TEXT, "operator": TEXT, "values": TEXTS}, required=["key", "operator"])
    labels = {"type": "object", "additionalProperties": TEXT}
    fields = {
        "plain": obj(condition, required=["type", "status"]),
        "richer": obj({**condition, "severity": TEXT}, required=["type", "status"]),
        "selector": obj({"matchLabels": labels, "matchExpressions": {"type": "array", "items": term}}),
        "memory": {"x-kubernetes-int-or-string": True, "pattern": "^[0-9]+([KMGTPE]i)?$"},
        "port": {"x-kubernetes-int-or-string": True},
    }
    ready = {"type": "Ready", "status": "True"}
    data = {
        "plain": ready,
        "richer": {**ready, "severity": "a"},
        "selector": {},
        "memory": "1Ki",
        "port": "80",
    }
    spec = from_dict(load(source_for(crd({"spec": obj(fields)})), monkeypatch).WidgetSpec, data)
    assert type(spec.plain) is Condition and isinstance(spec.richer, Condition)
    assert (spec.selector, spec.memory, spec.port) == (LabelSelector(), Quantity(1024), "80")
    assert to_dict(spec) == data


def test_versions_and_namesakes(monkeypatch):
    older = {"schema": {"openAPIV3Schema": obj({"spec": obj({"b": TEXT})})}}
    versions = {"v1alpha1": older, "v0": {"served": False}, "v1beta1": {}, "v1": {"storage": True}}
    fields = {"spec": obj({"a": TEXT})}
    module = load(
        source_for(crd(fields, versions=versions), crd(fields, group="other.example.test")), monkeypatch
    )
    assert {each.__name__: (each.api_version, each.kind) for each in kinds_in(module)} == {
        "Widget": ("models.example.test/v1", "Widget"),
        "WidgetV1alpha1": ("models.example.test/v1alpha1", "Widget"),
        "WidgetV1beta1": ("models.example.test/v1beta1", "Widget"),
        "OtherWidget": ("other.example.test/v1", "Widget"),
    }
    data = {"metadata": {}, "spec": {"a": "a", "b": "b"}}
    assert from_dict(module.WidgetV1beta1, data).spec == module.WidgetSpec(a="a")
    assert to_dict(from_dict(module.WidgetV1alpha1, data).spec) == {"b": "b"}


@pytest.mark.skipif(not REAL, reason="there are no real projects' CRDs beside the checkout")
@pytest.mark.slow
async def test_real_crds_round_trip_what_the_server_stores(client, namespace, tmp_path, monkeypatch):
    crds = [each.data for each in read_documents(map(str, REAL))]
    for number, each in enumerate(crds):  # in a group of their own, so that no other test meets them
        spec = each["spec"]
        spec["group"] = f"g{number}.real.example.test"
        spec["names"] = {key: spec["names"][key] for key in ("kind", "plural")}
        each["metadata"] = {"name": f"{spec['names']['plural']}.{spec['group']}"}
    module = load(source_for(*crds), monkeypatch)
    schemas = {}
    for each in crds:
        for version in each["spec"]["versions"]:
            version.pop("subresources", None)  # so that a create keeps the status
            schema = version["schema"]["openAPIV3Schema"] = loosened(version["schema"]["openAPIV3Schema"])
            schemas[f"{each['spec']['group']}/{version['name']}"] = schema
    (tmp_path / "crds.json").write_text(json.dumps(crds))
    await install_crds(client, tmp_path)
    assert len(kinds_in(module)) >= len(REAL)
    for kind in kinds_in(module):
        raw = untyped(kind.api_version, kind.kind, namespaced=kind.namespaced)
        for seed, share in enumerate((1, 0.6, 0.6, 0)):
            data = sample(
                {"properties": {"spec": {}}, **schemas[kind.api_version]}, random.Random(seed), share
            )
            data["metadata"] = {"name": f"{kind.__name__.lower()}-{seed}"}
            data["metadata"].update({"namespace": namespace} if kind.namespaced else {})
            data.update(apiVersion=kind.api_version, kind=kind.kind)
            stored = to_dict(await client.create(raw(body=data)))
            assert lost(stored, to_dict(from_dict(kind, stored))) == []


def test_no_part_bears_another_kinds_name(monkeypatch):
    spec = obj({"key": obj({"a": TEXT}), "signerStatus": obj({"b": TEXT})})
    kinds = [crd({"spec": spec, "status": obj({"c": TEXT})}, kind=k) for k in ("ClusterSigner", "Signer")]
    module = load(source_for(*kinds), monkeypatch)
    signer = from_dict(module.Signer, {"metadata": {}, "spec": {"key": {}, "signerStatus": {}}, "status": {}})
    parts = signer.spec, signer.status, signer.spec.key, signer.spec.signer_status
    assert [type(each).__name__ for each in parts] == [
        "SignerSpec",
        "SignerStatus",
        "Key",
        "SpecSignerStatus",
    ]


def test_an_object_that_keeps_unknown_fields_keeps_its_types(monkeypatch):
    spec = obj({"since": TIME}, **{"x-kubernetes-preserve-unknown-fields": True})
    module = load(source_for(crd({"spec": spec})), monkeypatch)
    data = {"metadata": {}, "spec": {"since": "2030-01-01T00:00:00Z", "other": 1}}
    assert from_dict(module.Widget, data).spec.since.year == 2030
