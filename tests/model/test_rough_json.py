"""JSON that a server stores and Python cannot hold raises `DecodeError`, and only for those who read it."""

import json
import random
from datetime import datetime, timedelta

import pytest

from setpoint import DecodeError, Json, Model, Quantity, Resource, from_dict, untyped
from setpoint._client.bodies import status_patch
from setpoint._client.entry import entry_from
from setpoint._client.errors import error_from
from setpoint._client.listing import _split
from setpoint._model.diff import rebase, same
from setpoint._model.frozen import freeze
from setpoint._model.rough_json import MAX_DEPTH, is_too_deep, masked
from setpoint._model.wire import decoder_for, parse
from setpoint.kinds.core_v1 import Secret
from tests.seeds import seed_count

ROUGH = {
    "lists": b"[" * 9000 + b"]" * 9000,
    "objects": b'{"a":' * 1200 + b'"}"' + b"}" * 1200,
    "closers in strings": b'["]\\"]",' * 1200 + b"0" + b"]" * 1200,
    "high surrogate": rb'"\ud800"',
    "low surrogate": rb'"\\\uDC00\ud83d\ude00"',
    "bad UTF-8": b'"caf\xe9 \xed\xa0\x80"',
    "a key": rb'{"\ud800": 1}',
}


class Spec(Model):
    free: Json = None
    when: datetime | None = None
    every: timedelta | None = None
    amount: Quantity | None = None
    ratio: float | None = None


class Reader(Resource, api_version="rough.test/v1", kind="Thing"):
    spec: Spec


class Bystander(Resource, api_version="rough.test/v1", kind="Thing"):
    size: int


def thing(value, field=b"free"):
    head = b'"metadata":{"name":"a","resourceVersion":"7","labels":{"k":"v"},"finalizers":["f"]}'
    return b'{"spec":{"%b":%b},%b,"size":3,"status":{"n":1}}' % (field, value, head)


@pytest.mark.parametrize("name", ROUGH)
def test_only_a_reader_of_the_rough_part_is_harmed(name):
    raw = thing(ROUGH[name])
    _, items = _split(b'{"metadata":{},"items":[%b, %b,%b]}' % (thing(b"0"), raw, raw))
    assert items == [thing(b"0"), raw, raw]
    entry = entry_from(raw)
    assert (entry.key, entry.version, entry.labels(), entry.finalizers()) == (
        ("", "a"),
        7,
        {"k": "v"},
        ("f",),
    )
    assert entry.model(Bystander).size == 3
    assert json.loads(status_patch({"n": 1}, {"n": 2}, entry).body)["status"] == {"n": 2}
    for kind in (Reader, untyped("rough.test/v1", "Thing")):
        with pytest.raises(DecodeError, match="Thing a does not fit"):
            entry.model(kind)
    with pytest.raises(DecodeError):
        parse(raw)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (b"when", b'"0001-01-01T00:00:00+01:00"'),
        (b"when", b'"9999-12-31T23:59:59-01:00"'),
        (b"when", b'"0000-01-01T00:00:00Z"'),
        (b"every", b'"99999999999999h"'),
        (b"amount", b'"1e99999"'),
        (b"ratio", b"1e999"),
        (b"ratio", b"9" * 400),
        (b"free", b"9" * 5000),
    ],
)
def test_a_time_or_number_beyond_python_is_a_decode_error(field, value):
    entry = entry_from(thing(value, field))
    assert entry.model(Bystander).size == 3
    with pytest.raises(DecodeError):
        entry.model(Reader)


def test_whatever_parses_can_be_walked():
    old, new = (parse(b'{"a":' * MAX_DEPTH + leaf + b"}" * MAX_DEPTH) for leaf in (b"1", b"2"))
    assert same(rebase(freeze(old), freeze(new), old), new) and hash(freeze(old)) != hash(freeze(new))
    with pytest.raises(DecodeError, match="deeper than the limit of 200"):
        parse(b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1))


def test_a_secrets_misfit_shows_no_value():
    class Quota(Resource, api_version="v1", kind="Secret"):
        data: Spec

    with pytest.raises(DecodeError, match=r"Secret a .*data\.amount") as raised:
        from_dict(Quota, {"metadata": {"name": "a"}, "data": {"amount": "hunter2"}})
    assert "hunter2" not in str(raised.value)
    with pytest.raises(DecodeError, match="base64"):
        from_dict(Secret, {"metadata": {}, "data": {"a": "!"}})


def test_depth_is_measured_outside_strings():
    chance = random.Random(1)
    for _ in range(seed_count(50)):
        depth, value = chance.randint(MAX_DEPTH - 2, MAX_DEPTH + 2), 0
        for _ in range(depth):
            text = "".join(chance.choices('[]{}"\\\u00e9', k=chance.randrange(4)))
            value = chance.choice([[text, value], {text: value}])
        raw = json.dumps(value, ensure_ascii=chance.random() < 0.5).encode()
        assert is_too_deep(raw) == (depth > MAX_DEPTH)
        assert len(masked(raw)) == len(raw) and (masked(raw) == raw) == (depth <= MAX_DEPTH)
        assert parse(masked(raw))


def test_damage_gives_a_model_or_a_decode_error():
    chance, refused = random.Random(2), 0
    sound = thing(
        b'[1.5,{"a":null}],"when":"2030-01-01T00:00:00Z","every":"1h30m","amount":"1Gi","ratio":0.5'
    )
    pieces = [
        *ROUGH.values(),
        b"null",
        b"1e999",
        b"\\",
        b"\xff",
        b"\\ud800",
        *(bytes([c]) for c in b'[]{}",:-09.e'),
    ]
    tries = seed_count(300)
    for _ in range(tries):
        at = chance.randrange(len(sound))
        raw = sound[:at] + chance.choice(pieces) + sound[at + chance.randrange(4) :]
        assert error_from(500, b'{"kind":"Status","details":%b}' % raw).code == 500
        for decode in (parse, decoder_for(Reader), decoder_for(untyped("rough.test/v1", "Thing"))):
            try:
                decode(raw)
            except DecodeError:
                refused += 1
    assert 0 < refused < 3 * tries
