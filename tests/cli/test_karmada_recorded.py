"""Karmada's own answers, where the conformance suites are beside this checkout."""

import gzip
import json
from pathlib import Path

import pytest

from setpoint._cli.main import main

CASES = Path(__file__).parents[3] / "shared/conformance/scheduler-full/cases.jsonl.gz"


@pytest.mark.skipif(not CASES.exists(), reason="there is no ../shared")
def test_the_recorded_answers(tmp_path, capsys):
    wrong = {}
    for case in map(json.loads, gzip.decompress(CASES.read_bytes()).splitlines()):
        items = [case["binding"], *case["others"], *case["clusters"]]
        (tmp_path / "in.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        estimates = [f"--estimate={name}={answer}" for name, answer in case["estimates"].items()]
        assert (
            main(["karmada", "schedule", str(tmp_path / "in.json"), "-ojson", *case["flags"], *estimates])
            == 0
        )
        answer = json.loads(capsys.readouterr().out)[0]
        found = {key: answer[key] for key in ("clusters", "components", "error") if key in answer}
        if found != case["want"]:
            wrong[case["id"]] = case["tags"], case["flags"], case["want"], found
    assert not wrong
