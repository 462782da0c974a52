"""`setpoint models`."""

import asyncio
import io
import json
import sys

import pytest
import yaml

from setpoint import ObjectMeta
from setpoint._cli.main import main
from setpoint.testing import install_crds
from tests.codegen.checks import crd, kinds_in, load, obj

WIDGET = crd({"spec": obj({"size": {"type": "integer", "description": "Größe."}})})
YAML = yaml.safe_dump(WIDGET, allow_unicode=True)


@pytest.fixture
def models(tmp_path, capsys):
    def models(content, *more):
        file = tmp_path / "crds.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["models", str(file), *more]), *capsys.readouterr()

    return models


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(WIDGET),
        json.dumps({"kind": "List", "items": [WIDGET]}),
        YAML.replace("\n", "\r\n").encode("utf-16"),
        f"\ufeff---\n# nothing\n---\nkind: Namespace\n---\n{YAML}---\n{YAML}",
    ],
    ids=["json", "list", "powershell", "bundle"],
)
def test_every_form_of_a_file_gives_the_same_module(models, content):
    assert "Größe." in models(YAML)[1]
    assert models(content) == models(YAML)


def test_standard_input(models, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(YAML.encode())))
    assert (main(["models", "-"]), *capsys.readouterr()) == models(YAML)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "found no CustomResourceDefinition"),
        ("kind: Pod", "found no CustomResourceDefinition"),
        ("a: [", "this is not YAML"),
        ("a: b", "document 1: this has no kind"),
        (YAML.replace("k8s.io/v1", "k8s.io/v1beta1"), "only apiextensions.k8s.io/v1 is read"),
        (YAML.replace("scope: Namespaced", "scope: namespaced"), "spec.scope: 'namespaced'"),
        (YAML.replace("plural: widgets", "plurals: widgets"), "spec.names.plural is missing"),
        (YAML.replace("kind: Widget", "kind: A(exit())"), "spec.names.kind"),
        (YAML.replace("type: integer", "type: int"), "properties.size.type: 'int' is not one of"),
        (YAML.replace("type: integer", "items: [a]"), "properties.size.items: expected a schema"),
        (YAML.replace("type: integer", "required: [y]"), "properties.size.required: expected names"),
        (
            YAML + "---\n" + YAML.replace("integer", "string"),
            "document 2: widgets.models.example.test is defined",
        ),
    ],
    ids=lambda value: "" if "\n" in value else value[:20],
)
def test_bad_input_is_named_and_nothing_is_written(models, content, message):
    status, out, err = models(content)
    assert (status, out) == (1, "")
    assert message in err and "crds.yaml" in err


@pytest.mark.parametrize("arguments", [[], ["a.yaml", "--from-cluster"]])
def test_it_needs_one_source(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["models", *arguments])
    assert "either files or --from-cluster" in capsys.readouterr().err


async def test_from_a_cluster(cluster, client, namespace, tmp_path, capsys, monkeypatch):
    async def models(*names):
        arguments = ["models", "--kubeconfig", str(cluster.kubeconfig), "--from-cluster", *names]
        return await asyncio.to_thread(main, arguments), *capsys.readouterr()

    other = crd({}, kind="Other", group="more.models.example.test")
    (tmp_path / "crds.json").write_text(json.dumps([WIDGET, other]))
    await install_crds(client, tmp_path)
    everything = kinds_in(load((await models())[1], monkeypatch))
    assert {"models.example.test/v1", "more.models.example.test/v1"} <= {k.api_version for k in everything}
    assert await models("widgets.models.example.test") == await models("models.example.test")
    module = load((await models("models.example.test"))[1], monkeypatch)
    assert kinds_in(module) == [module.Widget]
    widget = module.Widget(metadata=ObjectMeta(name="a", namespace=namespace), spec=module.WidgetSpec(size=0))
    assert (await client.create(widget)).spec == widget.spec
    status, _, err = await models("nothing")
    assert status == 1 and "no CRD or group named nothing" in err
