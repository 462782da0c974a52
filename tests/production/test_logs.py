import json
import logging
import re

from setpoint._manager import logs
from setpoint.testing import eventually


async def test_text_names_the_key_and_v_adds_the_causes(start, desk):
    await desk.ask("pend")
    process = start(*desk.arguments, "-v")
    key = re.escape(f"[obey ConfigMap {desk.namespace}/job]")
    await process.says(
        rf"(?m)^\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{{3}} INFO    {key} pending: no courier yet$"
    )
    await desk.ask("pend", colour="red")
    await process.says(
        rf'DEBUG   {key} runs because ConfigMap \S+/job changed \(data.colour: <missing> -> "red"\)'
    )
    assert "\x1b" not in process.log  # colours are for a terminal


async def test_every_line_is_json(start, desk):
    await desk.ask("warn", name="noisy")
    await desk.ask("fail", name="broken")
    process = start(*desk.arguments, "--log-format", "json")
    await eventually(lambda: desk.done_by("noisy"))
    await process.says("out of stock")
    process.child.terminate()
    assert await process.ends() == 0
    lines = {line["msg"]: line for line in map(json.loads, process.log.splitlines())}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", lines["3 parcels"].pop("ts"))
    assert lines["3 parcels"] == {
        "level": "info",
        "logger": "setpoint.subject.obey",
        "msg": "3 parcels",
        "controller": "obey",
        "kind": "ConfigMap",
        "namespace": desk.namespace,
        "name": "noisy",
        "depot": "north",
    }
    [failure] = [line for line in lines.values() if line["level"] == "error"]
    assert failure["name"] == "broken" and "subjects.py" in failure["stacktrace"]
    assert any("mind the gap" in message for message in lines)
    assert not any(line["level"] == "debug" for line in lines.values())


async def test_a_fatal_error_is_json_too(start, desk, tmp_path):
    process = start(*desk.arguments, "--log-format", "json", kubeconfig=tmp_path / "none")
    assert await process.ends() == 1
    line = json.loads(process.log)
    assert line["level"] == "error" and "no kubeconfig" in line["msg"]


def test_extras_that_json_cannot_hold_lose_no_line():
    record = logging.makeLogRecord({"msg": "two\nlines", "ratio": float("nan"), "by_pair": {(1, 2): 3}})
    line = logs._Json().format(record)
    assert "\n" not in line
    assert json.loads(line).items() >= {"msg": "two\nlines", "ratio": "nan", "by_pair": "{(1, 2): 3}"}.items()


def test_in_a_terminal_only_the_level_is_coloured(monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    line = logs._Text().format(logging.makeLogRecord({"levelname": "ERROR", "msg": "no\x1b[2J luck"}))
    assert line.endswith(" \x1b[31mERROR\x1b[0m   no\\x1b[2J luck")
