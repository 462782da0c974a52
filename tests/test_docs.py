"""Runs the Python in the manual: each page's blocks as one module, and the tests among them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import setpoint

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


def test_the_reference_names_the_whole_api():
    text = (ROOT / "docs/reference.md").read_text()
    members = [
        name
        for kind in (setpoint.Context, setpoint.ReadContext, setpoint.Client)
        for name in vars(kind)
        if name[0] != "_"
    ]
    assert [
        name for name in (*setpoint.__all__, *members) if not re.search(rf"`[\w.]*\b{name}\b", text)
    ] == []
