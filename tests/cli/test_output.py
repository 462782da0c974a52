"""Whatever an object, a file or a full disk does, a command prints plain lines of its own."""

import json
import logging
import os
import subprocess
import sys

import pytest

from setpoint._cli.main import main
from setpoint._manager.logs import _Json, _Text
from setpoint._model.printable import logger_named, printable

FORGED = "a\x1b[2J\x9b\r\u202e\n2030-01-01 00:00:00.000 ERROR   forged"


def is_harmless(text):
    first, *rest = text.rstrip("\n").split("\n")
    return (
        "forged" in text
        and "".join([first, *rest]).isprintable()
        and all(each.startswith(" ") for each in rest)
    )


def test_ordinary_text_is_left_alone():
    assert printable("gr\u00f6\u00dfe\u3000C:\\temp") == "gr\u00f6\u00dfe\u3000C:\\temp"


@pytest.mark.parametrize(
    ("logger", "formatter"),
    [(logger_named("setpoint.output"), logging.Formatter()), (logging.getLogger("library"), _Text())],
    ids=["our logger under any handler", "any logger under our handler"],
)
def test_a_log_record_cannot_forge_another(logger, formatter, caplog):
    logger.error("%s", FORGED, exc_info=ValueError(FORGED))
    assert is_harmless(formatter.format(caplog.records[0]))


def test_json_carries_the_text_as_it_was(caplog):
    logger_named("setpoint.output").error("%s", FORGED)
    line = _Json().format(caplog.records[0])
    assert line.isprintable() and json.loads(line)["msg"] == FORGED and "_unescaped" not in line


def test_an_error_that_quotes_its_input(capsys, tmp_path):
    assert main(["models", str(tmp_path / FORGED)]) == 1
    assert is_harmless(capsys.readouterr().err)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize(
    "arguments", [["--help"], ["models", "--help"], ["manifests", "kata", "--deploy-image=a"]]
)
def test_a_full_disk_gets_one_line(arguments):
    with open("/dev/full", "w") as full:
        env = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
        command = [sys.executable, "-m", "setpoint", *arguments]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=env)
    assert (done.returncode, done.stderr) == (1, "setpoint: No space left on device\n")
