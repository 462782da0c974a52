import json

import pytest

HEAD = "from setpoint import *\nfrom setpoint.kinds.core_v1 import ConfigMap\n"
OPERATOR = HEAD + "operator = Operator('x')\n"


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        ("none.py", "", "there is no file none.py"),
        ("nonsense", "", "give file.py, module:attribute, or one of scheduler"),
        ("none:operator", "", "there is no module none"),
        ("mine.py", "", "mine.py has no Operator"),
        ("mine:other", OPERATOR, "mine has no attribute 'other'"),
        ("mine:x", "x = 1", "name an Operator"),
        ("mine:x", "def x(): return 1", "must return an Operator"),
        ("mine.py", OPERATOR + "second = Operator('y')", "choose one, as mine.py:operator"),
        ("mine.py", "\ndef (", "mine.py:2: invalid syntax"),
        ("mine.py", "\n\nimport absent", "mine.py:3: ModuleNotFoundError"),
        (
            "mine.py",
            OPERATOR + "@operator.controller(ConfigMap)\ndef f(ctx, obj): ...",
            "mine.py:4: f is not async",
        ),
        ("mine.py", HEAD + "class A(Model):\n    b: list[str]", "mine.py:3: A.b is annotated with list"),
        ("mine.py", OPERATOR + "@operator.singleton()\nasync def f(ctx): ...", "kubeconfig"),
    ],
)
def test_a_wrong_target_gets_one_line(cli, tmp_path, target, source, message):
    (tmp_path / "mine.py").write_text(source)
    done = cli("run", target)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr


def test_a_file_with_relative_imports_is_loaded_with_its_package(cli, tmp_path):
    for folder, said in (
        ("greeter", "greeter/main.py:1: ModuleNotFoundError"),
        ("json", "rename that folder"),
    ):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "main.py").write_text("from .missing import name\n")
        assert said in cli("run", f"{folder}/main.py").stderr


def test_a_functions_parameters_become_flags(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import json, os\nfrom typing import Literal\n"
        "def make(*, image: str, max_size: int = 1, dry: bool = True, zone: tuple[str, ...] = (),\n"
        "         mode: Literal['a', 'b'] = 'a', ratio: float | None = None):\n"
        "    print(json.dumps([image, max_size, dry, zone, mode, ratio]), flush=True); os._exit(0)\n"
    )
    flags = ["--image", "i", "--max-size=2", "--no-dry", "--zone", "x", "--zone", "y", "--ratio", "0.5"]
    assert json.loads(cli("run", "mine:make", *flags).stdout) == ["i", 2, False, ["x", "y"], "a", 0.5]
    assert "required: --image" in cli("run", "mine:make").stderr
    assert "--max-size" in cli("run", "mine:make", "--help").stdout


def test_help_lists_the_commands_and_a_wrong_one_is_named(cli):
    assert "manifests" in cli("--help").stdout
    done = cli("rnu")
    assert (done.returncode, "no command 'rnu'" in done.stderr) == (2, True)
