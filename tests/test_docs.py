"""Runs the Python in the manual: each page's blocks as one module, and the tests among them."""

import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import setpoint
import setpoint.testing
from setpoint._cli.main import COMMANDS
from setpoint._spec.options import RunOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.S | re.M))


def test_the_examples_run(tmp_path):
    expected = 0
    for page in filter(code_of, PAGES):
        source = code_of(page) + "\n\ndef test_the_page_loads():\n    pass\n"
        (tmp_path / f"test_{page.stem.lower().replace('-', '_')}.py").write_text(source)
        expected += len(re.findall(r"^(async )?def test_", source, re.M))
    command = [sys.executable, "-m", "pytest", "-q", "-o", "asyncio_mode=auto", "-o", f"pythonpath={ROOT}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def unnamed(page, names):
    """Those that no code span of the page has."""
    spans = " ".join(re.findall(r"`[^`\n]+`", (ROOT / page).read_text()))
    return sorted({name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", spans)})


def with_parameters(*functions):
    for function in functions:
        yield function.__name__
        for each in inspect.signature(function).parameters.values():
            if each.kind is each.KEYWORD_ONLY:
                yield each.name


def members_of(kind):
    for name, member in vars(kind).items():
        if name[0] != "_":
            yield from with_parameters(member) if inspect.isfunction(member) else [name]


def test_the_reference_names_the_whole_api():
    kinds = ("Operator", "Context", "ReadContext", "Review", "Client", "Source")
    names = [name for kind in kinds for name in members_of(getattr(setpoint, kind))]
    names += with_parameters(setpoint.Operator, setpoint.Scope, setpoint.Pending, setpoint.Denied)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    names += [*project["scripts"], *project["optional-dependencies"]]
    names += [*setpoint.__all__, *setpoint.testing.__all__, *(f"setpoint {each}" for each in COMMANDS)]
    assert unnamed("docs/reference.md", names) == []


def test_each_option_of_run_and_of_the_test_kit_is_described():
    kit = setpoint.testing
    names = [*with_parameters(kit.simulate, kit.running), *members_of(kit.World), *members_of(kit.Running)]
    assert unnamed("docs/testing.md", names) == []
    assert unnamed("docs/operations.md", RunOptions.__annotations__) == []


def test_the_architecture_has_the_layers_in_their_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert listed == contracts[0]["layers"][::-1]
    assert set(listed) == {each.parent.name for each in ROOT.glob("src/setpoint/*/__init__.py")}


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().partition("\n## Manual\n")[2]
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in table] == []
