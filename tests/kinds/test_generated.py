"""The committed modules are what the generator makes, and cost little to use."""

import importlib
import pkgutil
import subprocess
import sys

import pytest

import setpoint.kinds
from setpoint import Resource
from setpoint._model.base import fields_of
from setpoint._model.resource import _plural
from setpoint._model.wire import decoder_for
from tools.generate_kinds import FOLDER, generate

MODULES = [each.name for each in pkgutil.iter_modules(setpoint.kinds.__path__)]


def models_in(name):
    module = importlib.import_module(f"setpoint.kinds.{name}")
    return [each for each in vars(module).values() if getattr(each, "__module__", None) == module.__name__]


KINDS = [each for name in MODULES for each in models_in(name) if issubclass(each, Resource)]


async def test_generating_again_changes_nothing(cluster, client):
    version = (await client._api.send("GET", "/version")).decode()
    if '"minor": "34"' not in version:
        pytest.skip("the kinds are those of Kubernetes 1.34")
    assert await generate(cluster) == {name: (FOLDER / f"{name}.py").read_text() for name in MODULES}


@pytest.mark.parametrize(
    ("module", "others"),
    [("core_v1", []), ("rbac_v1", []), ("coordination_v1", []), ("apps_v1", ["core_v1"])],
)
def test_a_group_imports_only_what_it_uses(module, others):
    program = f"import sys, setpoint.kinds.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    groups = {name.rpartition(".")[2] for name in loaded if name.startswith("setpoint.kinds.")}
    assert groups == {module, *others}
    assert not {"asyncio", "ssl", "yaml"} & set(loaded)


def test_no_model_has_a_default_of_the_servers():
    fields = [field for name in MODULES for model in models_in(name) for field in fields_of(model)]
    assert len(fields) > 1500
    assert {repr(field.default) for field in fields} == {"None", "()", "{}", "NODEFAULT"}


def test_every_kind_is_external_and_has_a_decoder():
    assert len(KINDS) > 55
    for kind in KINDS:
        assert kind.__external__ and not kind.kind.endswith("List")
        assert decoder_for(kind)


def test_only_endpoints_has_an_irregular_plural():
    # Generated rights rely on this for partial models of built-in kinds.
    assert [kind.kind for kind in KINDS if kind.plural != _plural(kind.kind)] == ["Endpoints"]
