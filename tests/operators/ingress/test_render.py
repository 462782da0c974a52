"""`setpoint ingress render`, and the flags that it shares with `run`."""

import json

import pytest
import yaml

from setpoint import to_dict
from setpoint._cli.main import main
from setpoint._demo.ingress import cluster_config
from setpoint.operators.ingress.settings import settings_from
from tests.operators.ingress.builders import ingress_controller

CONFIGS = [to_dict(each) for each in cluster_config("apps.test")]


def ic(*args, **spec):
    return to_dict(ingress_controller(*args, **spec))


@pytest.fixture
def render(tmp_path, capsys):
    def render(objects, *flags):
        path = tmp_path / "in.yaml"
        path.write_text(yaml.safe_dump_all(objects))
        return main(["ingress", "render", str(path), *flags]), *capsys.readouterr()

    return render


def test_it_prints_the_controller_and_its_objects_as_yaml_or_json(render):
    objects = [*CONFIGS, ic(strategy="NodePortService", haproxyVersion="3.2"), {"kind": "Pod"}]
    status, out, err = render(objects, "--image=r", "-o", "json")
    kinds = [each["kind"] for each in json.loads(out)]
    assert (status, kinds[0], kinds.count("Service"), "Secret" in kinds) == (0, "IngressController", 2, False)
    assert "document 4: skipped" in err and "spec.haproxyVersion has no effect" in err
    assert list(yaml.safe_load_all(render(objects, "--image=r")[1]))[1:] == json.loads(out)[1:]


def test_a_rejected_one_comes_alone(render):
    status, out, _ = render([*CONFIGS, ic(tlsSecurityProfile={"type": "Custom"})], "-ojson")
    [alone] = json.loads(out)
    assert (status, alone["status"]["conditions"][0]["reason"]) == (0, "Invalid")


@pytest.mark.parametrize(
    ("objects", "flags", "said"),
    [
        (CONFIGS, [], "found no IngressController"),
        ([ic(), CONFIGS[1]], [], "get infrastructures.config.openshift.io cluster"),
        ([ic(), ic("other"), *CONFIGS], [], "document 2: is a second IngressController"),
        ([ic() | {"spec": {"replicas": "two"}}, *CONFIGS], [], "spec.replicas"),
        ([ic(unsupportedConfigOverrides={"contStats": True}), *CONFIGS], [], "contStats must be a string"),
        ([], ["--image="], "--image is ''"),
        ([], ["--haproxy-image=a"], "VERSION=IMAGE"),
        ([], ["--haproxy-image=2.8=a"], "needs --default-haproxy-version"),
        ([], ["--default-haproxy-version=3.2"], "--haproxy-image 3.2=IMAGE"),
        (
            [],
            ["--haproxy-image=3.2=a", "--default-haproxy-version=3.2"],
            "--deprecated-haproxy-version is 2.8",
        ),
    ],
)
def test_bad_input_is_named(render, objects, flags, said):
    status, out, err = render(objects, *flags)
    assert (status, out) == (1, "")
    assert said in err


@pytest.mark.parametrize(
    ("said", "kernel", "fips"), [("1", "0", True), ("false", "1", False), ("yes", "1\n", True)]
)
def test_the_environment_decides_on_fips_before_the_kernel(said, kernel, fips, tmp_path, monkeypatch):
    (tmp_path / "flag").write_text(kernel)
    monkeypatch.setattr("setpoint.operators.ingress.settings._FIPS_FLAG", tmp_path / "flag")
    monkeypatch.setenv("FIPS_ENABLED", said)
    assert settings_from(image="r").fips == fips
