import argparse
import random
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated

import pytest

from setpoint import Operator
from setpoint._cli import target
from setpoint._cli.flags import flags_for, values_from


def make(
    *,
    dry: bool = True,
    no_wait: bool = False,
    wait_for: Annotated[timedelta, "how long"] = timedelta(seconds=90),
    v: int = 0,
    plugins: tuple[str, ...] = (),
    gates: Mapping[str, bool] = {},
    http: str = "",
):
    return Operator("made")


def parse(*arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("--http")
    parser.add_argument("--context")
    parser.add_argument("--leader-elect", action="store_true", default=None)
    parser.add_argument("-v", "--verbose", action="store_true")
    return target.parse(
        parser, [f"{__name__}:make" if each == "TARGET" else each for each in arguments]
    ).options


@pytest.fixture(autouse=True)
def this_module_is_the_target(monkeypatch):
    monkeypatch.setattr(target, "_find", lambda name: {f"{__name__}:make": make}[name])


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("--dry", {"dry": True}),
        ("--no-dry", {"dry": False}),
        ("--dry=F", {"dry": False}),
        ("--dry=false --dry=1", {"dry": True}),
        ("--no-wait", {"no_wait": True}),
        ("--no-wait=0", {"no_wait": False}),
        ("--wait-for 1m30.5s", {"wait_for": timedelta(seconds=90.5)}),
        ("--wait-for=1h5ms", {"wait_for": timedelta(hours=1, milliseconds=5)}),
        ("--wait-for -1s --wait-for 0", {"wait_for": timedelta()}),
        ("--gates A=true,B=1, --gates=B=f", {"gates": {"A": True, "B": False}}),
        ("-v 4", {"v": 4}),
        ("-v=4", {"v": 4}),
        ("-v4", {"v": 4}),
        ("--v 2 --v=3", {"v": 3}),
        ("--plugins -A,* --plugins=B", {"plugins": ("-A,*", "B")}),
    ],
)
def test_gos_forms(line, values):
    assert values_from(parse("TARGET", *line.split())) == values


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--dry=yes", "--dry: 'yes' is not a boolean"),
        ("--dry false", "unrecognized arguments: false"),
        ("--no-dry=true", "--no-dry: takes no value"),
        ("--gates A", "'A' has no value"),
        ("--wait-for 5", "'5' is not a duration"),
        ("--wait-for 1d", "'1d' is not a duration"),
        ("--wait-for 9999999999h", "is not a duration"),
        ("--plugins --dry", "expected one argument"),
    ],
)
def test_a_bad_value_names_its_flag(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse("TARGET", *line.split())
    assert message in capsys.readouterr().err


def test_an_operators_flag_wins_and_the_commands_others_stay():
    options = parse("--context", "c", "TARGET", "--http=x", "--leader-elect", "--leader-elect=false")
    assert (values_from(options), options.context, options.leader_elect) == ({"http": "x"}, "c", False)
    assert options.http is None
    for line in ("-v TARGET", "TARGET -v", "TARGET -v --context c"):
        options = parse(*line.split())
        assert options.verbose and not values_from(options)


def test_help_has_the_annotation_and_the_default(capsys):
    with pytest.raises(SystemExit, match="0"):
        parse("TARGET", "--help")
    assert "how long; default: 1m30s" in capsys.readouterr().out


def test_values_survive_the_command_line():
    rng = random.Random(1)
    for _ in range(100):
        values = {
            "dry": rng.random() < 0.5,
            "no_wait": rng.random() < 0.5,
            "wait_for": timedelta(
                microseconds=rng.randint(-9, 9) * 10 ** rng.randint(0, 14) + rng.randint(0, 1)
            ),
            "gates": {name: rng.random() < 0.5 for name in rng.sample("ABC", rng.randint(0, 3))},
            "v": rng.randint(-1, 9),
            "plugins": tuple(rng.choices(["", "-A", "a=b c", "--dry"], k=rng.randint(1, 3))),
        }
        assert values_from(parse("TARGET", *flags_for(values))) == values
