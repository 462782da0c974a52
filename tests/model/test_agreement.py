"""What a generated CRD takes, the model reads; and what the model holds, the server stores."""

import random
from collections.abc import Mapping
from datetime import time, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import pytest
from msgspec import Meta

from setpoint import DecodeError, Invalid, Json, Model, ObjectMeta, Resource, from_dict, to_dict, untyped
from setpoint._model.errors import DefinitionError
from setpoint._model.patterns import go_pattern
from setpoint.testing import install_crds
from tests.seeds import seed_count


def matching(pattern):
    return Annotated[str, Meta(pattern=pattern)] | None


class Values(Model):
    every: timedelta | None = None
    price: Decimal | None = None
    opens: time | None = None
    id: UUID | None = None
    blob: bytes | None = None
    word: matching(r"^\w{,5}\Z") = None
    ascii: matching(r"(?a)^\w+\Z") = None
    solid: matching(r"^[\S]\S\D\W\Z") = None
    spaced: matching(r"^\d[\s\u00e9]\N{EM DASH}[\[:]\Z") = None


class Sample(Resource, api_version="agreement.example.test/v1"):
    spec: Values


TRIED = {
    "every": [
        "90s",
        "-1.5h",
        "1h2m3s4ms5us6ns",
        "3\u00b5s",
        "0",
        ".5s",
        "PT90S",
        "-P1DT2H",
        "P2D",
        "PT",
        "P",
        "5",
        "1d",
        "",
    ],
    "price": ["1.50", "-1E+3", ".5", "NaN", "cheap", "", "1,5"],
    "opens": ["08:30:00", "08:30:00.5+01:00", "8:30", "25:00:00", "noon"],
    "id": ["a" * 32, "12345678-1234-1234-1234-123456789012", "12345678-123412341234123456789012"],
    "blob": ["AA==", "A"],
    "word": ["gr\u00f6\u00dfe", "", "abcdef", "a{,5}"],
    "ascii": ["abc", "\u00e9"],
    "solid": ["abc-", "\u00a0bc-", "a\u2003c-", "ab\u0663-", "abc\u00e9"],
    "spaced": ["\u0663\u00a0\u2014:", "1\u00e9\u2014[", "1\x0b\u2014:", "1a\u2014:"],
}


async def test_the_server_and_the_model_take_the_same_values(client, namespace):
    await install_crds(client, Sample)
    meta, disagreements = ObjectMeta(generate_name="a-", namespace=namespace), []
    for name, values in TRIED.items():
        for value in values:
            try:
                await client.create(
                    untyped(Sample.api_version, "Sample")(metadata=meta, body={"spec": {name: value}})
                )
                stored = True
            except Invalid:
                stored = False
            try:
                spec = from_dict(Values, {name: value})
                await client.create(Sample(metadata=meta, spec=spec))
            except DecodeError:
                spec = None
            if stored != (spec is not None):
                disagreements.append((name, value, stored))
    assert disagreements == []


@pytest.mark.parametrize("pattern", ["(?x)a b", "a{1001}", "a{1,2}+", r"(a)\1", "(?<=a)b"])
def test_what_go_cannot_say_is_refused(pattern):
    with pytest.raises(DefinitionError, match="regular expressions lack"):
        go_pattern(pattern, "a field")


class Timers(Model):
    one: timedelta
    many: tuple[timedelta, ...] = ()
    named: Mapping[str, timedelta | int] = {}
    free: Json = None


def test_a_duration_is_gos_wherever_it_stands():
    long, short = timedelta(minutes=90), timedelta(milliseconds=-1500)
    timers = Timers(one=timedelta(), many=(long,), named={"a": short, "b": 1}, free=[long])
    wire = {"one": "0s", "many": ["1h30m"], "named": {"a": "-1s500ms", "b": 1}, "free": ["1h30m"]}
    assert to_dict(timers) == wire and from_dict(Timers, wire) == timers
    assert from_dict(Timers, {"one": "PT5400S"}).one == long


def test_any_duration_comes_back_exactly():
    chance = random.Random(1)
    for _ in range(seed_count(200)):
        timers = Timers(
            one=timedelta(microseconds=chance.randint(-(10 ** (n := chance.randint(0, 18))), 10**n))
        )
        assert from_dict(Timers, to_dict(timers)) == timers
