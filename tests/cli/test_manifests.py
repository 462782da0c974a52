"""`setpoint manifests`. tests/codegen/test_deployed.py runs operators under what it prints."""

import json
import os
import random
import sys

import pytest
import yaml

from setpoint import Operator
from setpoint._cli.main import main
from setpoint._model.errors import DefinitionError
from setpoint._yaml.writing import to_yaml
from tests.codegen.kubectl import kubectl

SOURCE = """
import os
from typing import Literal
from setpoint import Model, ObjectMeta, Operator, Resource, Scope
from setpoint.kinds.core_v1 import EnvFromSource, EnvVar, Secret, SecretEnvSource

class Spec(Model):
    y: Literal["no", "y", "1e3", "010"] = "no"

class Mine(Resource, api_version="manifests.example.test/v1"):
    spec: Spec

class Partial(Resource, api_version="manifests.example.test/v1", kind="Mine"):
    pass

class Read(Resource, api_version="manifests.example.test/v1"):
    pass

class Theirs(Resource, api_version="other.example.test/v1", external=True):
    pass

class Ingress(Resource, api_version="networking.k8s.io/v1"):
    pass

async def nothing(ctx, obj):
    pass

def make(*, text: str = "", dry_run: bool = False, both: bool = False) -> Operator:
    operator = Operator("my.operator")
    reads = [Read, Scope(Secret, namespace="vault"), Scope(Secret, namespace="kube-system")]
    for number, kind in enumerate([Mine, Mine, Theirs, Ingress, *[Partial] * both]):
        operator.controller(kind, name=f"c{number}", reads=reads)(nothing)
    return operator

empty = Operator("empty")

def furnished() -> Operator:
    operator = Operator(
        "my.operator",
        objects=[Secret(metadata=ObjectMeta(name=name, namespace=where)) for name, where in PLACES],
        env=[EnvVar(name="A", value="own"), EnvVar(name="B", value="$b"), EnvFromSource(secret_ref=OWN)],
    )
    operator.controller(Mine, reads=[Scope(Secret, namespace=os.environ.get("A", "unset"))])(nothing)
    return operator

PLACES, OWN = [("near", None), ("far", "away")], SecretEnvSource(name="own")
"""


@pytest.fixture
def manifests(tmp_path, monkeypatch, capsys):
    (tmp_path / "mine.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))

    def manifests(*arguments, target="mine.py:make"):
        status = main(["manifests", target, "--deploy-image", "example.test/mine:1", *arguments])
        out, err = capsys.readouterr()
        assert (status, bool(out)) in ((0, True), (1, False))
        return out or err

    return manifests


def named(text, kind):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(text) if each["kind"] == kind}


def arguments_in(text):
    return named(text, "Deployment")["my.operator"]["spec"]["template"]["spec"]["containers"][0]["args"]


def test_only_the_users_own_kinds_get_a_crd(manifests):
    text = manifests()
    assert list(named(text, "CustomResourceDefinition")) == ["mines.manifests.example.test"]
    assert "# Read gets no CRD" in text and "# Ingress objects may be changed" in text


def test_each_namespace_that_is_needed_is_made(manifests):
    assert list(named(manifests(), "Namespace")) == ["my-operator-system", "vault"]
    assert list(named(manifests("--deploy-namespace=default"), "Namespace")) == ["vault"]
    assert not named(manifests("--skip-namespaces"), "Namespace")


def test_the_operators_own_objects_and_variables_are_printed(manifests):
    text = manifests("--env=A=given", "--env-from-secret=more", target="mine.py:furnished")
    homes = {name: each["metadata"]["namespace"] for name, each in named(text, "Secret").items()}
    assert homes == {"near": "my-operator-system", "far": "away"}
    assert list(named(text, "Namespace")) == ["away", "given", "my-operator-system"]
    assert "A" not in os.environ
    (container,) = named(text, "Deployment")["my.operator"]["spec"]["template"]["spec"]["containers"]
    assert container["env"] == [{"name": "A", "value": "given"}, {"name": "B", "value": "$$b"}]
    assert container["envFrom"] == [{"secretRef": {"name": "own"}}, {"secretRef": {"name": "more"}}]


@pytest.mark.parametrize("option", [{"objects": [{"kind": "Secret"}]}, {"env": {"A": "b"}}, {"env": 1}])
def test_objects_and_variables_must_be_models(option):
    with pytest.raises(DefinitionError, match="takes a list of"):
        Operator("a", **option)


def test_the_deployment_passes_the_operators_flags_on(manifests):
    text = manifests("--text", "$(HOME) $$", "--dry-run", "--deploy-namespace", "here")
    assert named(text, "Deployment")["my.operator"]["spec"]["replicas"] == 2
    assert arguments_in(text) == [
        *("mine.py:make", "--text=$$(HOME) $$$$", "--dry-run"),
        *("--leader-elect", "--lease-namespace=here", "--http=:8080"),
    ]


def test_shards_reach_the_deployment_and_its_rights(manifests):
    text = manifests("--shards", "8", "--lease-name", "odd", "--watch-label-selector", "half=1")
    assert {"--shards=8", "--lease-name=odd", "--watch-label-selector=half=1"} < set(arguments_in(text))
    rules = [rule for each in yaml.safe_load_all(text) for rule in each.get("rules", ())]
    (leases,) = [rule for rule in rules if rule["resources"] == ["leases"]]
    assert "resourceNames" not in leases and "delete" in leases["verbs"]


def test_variables_reach_the_container_as_they_were_given(manifests):
    text = manifests("--env", "A=b=$(C)", "--env=EMPTY=", "--env-from-secret=one", "--env-from-secret=two")
    (container,) = named(text, "Deployment")["my.operator"]["spec"]["template"]["spec"]["containers"]
    assert container["env"] == [{"name": "A", "value": "b=$$(C)"}, {"name": "EMPTY", "value": ""}]
    assert container["envFrom"] == [{"secretRef": {"name": name}} for name in ("one", "two")]


def test_crds_alone_need_no_image(manifests, capsys):
    assert main(["manifests", "mine.py:make", "--crds-only"]) == 0
    printed = list(yaml.safe_load_all(capsys.readouterr().out))
    assert printed == list(named(manifests(), "CustomResourceDefinition").values())
    with pytest.raises(SystemExit, match="2"):
        manifests("--crds-only", "--env=A=b")
    assert "have no effect" in capsys.readouterr().err


def test_watched_namespaces_get_roles_and_change_no_name(manifests):
    everywhere, text = manifests(), manifests(*(f"--watch-namespace={each}" for each in "aba"))
    roles = [each["metadata"] for each in yaml.safe_load_all(text) if each["kind"] == "Role"]
    assert [each["namespace"] for each in roles] == ["a", "b", "kube-system", "my-operator-system", "vault"]
    assert {each["name"] for each in roles} == named(everywhere, "ClusterRole").keys()
    assert not named(text, "ClusterRole")
    watching = ["--watch-namespace=a", "--watch-namespace=b"]
    assert arguments_in(text) == ["mine.py:make", *watching, *arguments_in(everywhere)[1:]]


def test_a_path_of_this_machine_stays_out_of_the_pod(manifests, tmp_path):
    text = manifests(target=f"{tmp_path}/mine.py:make")
    assert arguments_in(text)[0] == "mine.py:make" and "must hold mine.py" in text


def test_mistakes_are_named(manifests):
    assert "Mine and Partial both define mines.manifests.example.test" in manifests("--both")
    assert "has no controller" in manifests(target="mine.py:empty")


@pytest.mark.parametrize(
    "flag",
    [
        "--deploy-namespace=My_Space",
        "--deploy-image=",
        "--env=A",
        "--env-from-secret=A b",
        "--watch-namespace=a,b",
    ],
)
def test_a_bad_flag_is_refused(manifests, capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        manifests(flag)
    assert f"argument {flag.partition('=')[0]}:" in capsys.readouterr().err


def test_strings_stay_strings_for_go_and_for_python(cluster, manifests):
    texts = ["no", "y", "N", "on", "Off", "~", "null", "1e3", "010", "0o10", "0x1F", "1_000", "1:30", ".5"]
    texts += ["+1", ".inf", "2030-01-01", "=", "<<", "-", "---", "a:", "#a"]
    texts += ["", " a", "a ", "a: b", "a #b", "a,b", "a\n---\nb\n", "\x85\u2028é😀", "E3", "Yes", "\t", "a?"]
    chance = random.Random(1)
    texts += ["".join(chance.choices("019eEyYnN_.:+-xo ", k=chance.randint(1, 4))) for _ in range(2000)]
    body = {
        "keys": dict.fromkeys(texts, "a"),
        "values": texts,
        "rows": [[each] for each in texts],
        "tiny": 1e-7,
    }
    revision = {
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": {"name": "a"},
        "data": body,
    }
    text = to_yaml([revision])
    assert yaml.safe_load(text) == revision
    read = kubectl(cluster, "create", "--dry-run=client", "--validate=false", "-ojson", "-f-", stdin=text)
    assert json.loads(read)["data"] == body
    assert '"y":\n' in manifests() and 'enum: ["010", "1e3", "no", "y"]' in manifests()
