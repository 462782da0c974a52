import json
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from setpoint.operators.ocm.addon._gojson import go_json, spec_hash
from setpoint.operators.ocm.addon._hashes import Version, hashed_addon, hashed_management
from tests.operators.ocm.kit import ADC, MAPS, addon, config, management, named, reference

KINDS = {(ADC["group"], ADC["resource"])}


def versions(reference):
    name = reference.desired_config.name
    return None if name == "missing" else Version(f"hash of {name}", 7)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (
            {"b": [True, None], "a": {}, "Z": (), "\U0001f600": 1, "\uff21": 2},
            '{"Z":[],"a":{},"b":[true,null],"\uff21":2,"\U0001f600":1}',
        ),
        ("<>&\u2028\u2029", r'"\u003c\u003e\u0026\u2028\u2029"'),
        ('"\\\b\f\n\r\t\x00\x1f', r'"\"\\\b\f\n\r\t\u0000\u001f"'),
        ("/'\x7f\x85é", '"/\'\x7f\x85é"'),
        ([3.0, 100.0, 0.0, 1.5, -0.1, 2**63 - 1], "[3,100,0,1.5,-0.1,9223372036854775807]"),
        (
            [1e-6, 1e-7, 1.25e-10, 1e20, 1e21, -1.5e300],
            "[0.000001,1e-7,1.25e-10,100000000000000000000,1e+21,-1.5e+300]",
        ),
        (2.0**63, "9223372036854776000"),
    ],
)
def test_json_is_written_as_go_writes_it(value, text):
    assert go_json(value) == text


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.dictionaries(st.text(), st.text() | st.floats(allow_nan=False, allow_infinity=False), max_size=3))
def test_nothing_is_lost_in_writing(value):
    assert json.loads(go_json(value), parse_int=float) == value


def test_the_hash_covers_all_but_names_metadata_and_status():
    whole = {
        "apiVersion": "v1",
        "kind": "K",
        "metadata": {"name": "n"},
        "status": {},
        "spec": {"kind": 1},
        "data": {},
    }
    assert spec_hash(whole) == sha256(b'{"data":{},"spec":{"kind":1}}').hexdigest()


def test_the_management_status_gets_the_hashes_of_supported_kinds():
    references = [reference("a", "old"), reference("missing", "old"), reference("m", "theirs", MAPS)]
    entry = {"namespace": "hub", "name": "fleet", "configReferences": references}
    given = management(status={"defaultConfigReferences": references, "installProgressions": [entry]})
    status = hashed_management(given.status, KINDS, versions)
    expected = [("a", "hash of a"), ("missing", ""), ("m", "theirs")]
    assert named(status.default_config_references) == expected
    assert named(status.install_progressions[0].config_references) == expected


def test_an_addon_gets_the_hashes_of_its_own_configs_only():
    references = [reference(name, "old") for name in ("own", "inherited", "missing")] + [
        reference("m", "old", MAPS)
    ]
    own = [config("own"), config("missing"), config("m", MAPS), config("not-attached")]
    result = hashed_addon(addon(own=own, references=references), KINDS, versions).config_references
    assert named(result) == [("own", "hash of own"), ("inherited", "old"), ("missing", "old"), ("m", "old")]
    assert [each.last_observed_generation for each in result] == [7, 7, None, None]
