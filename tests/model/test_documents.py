import io
import json
import random
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from setpoint import yaml_documents
from setpoint._model.errors import UsageError
from setpoint._yaml.documents import MAX_BYTES, read_documents

A, B = {"kind": "A"}, {"kind": "B"}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_documents(["f"]))

    return read


@pytest.mark.parametrize(
    "content",
    [
        "kind: A\n---\nkind: B",
        "# note\n---\n---\nkind: A # why\n...\n---\n# nothing\n--- {}\n---\nkind: B\n---\n",
        "\ufeffkind: A\r\n---\r\nkind: B\r\n",
        "\ufeffkind: A\n\ufeff---\nkind: B\n",
        "kind: A\r---\rkind: B\r",
        "kind: A\r\n---\r\nkind: B\r\n".encode("utf-16"),
        "\ufeffkind: A\n---\nkind: B\n".encode("utf-16-be"),
        "kind: A\n---\nkind: B\n".encode("utf-32"),
        "kind: List\nitems:\n- kind: A\n- kind: List\n  items: [{kind: B}]\n- {kind: List, items: null}",
        '{\n\t"kind": "List",\n\t"items": [{"kind": "A"}, {"kind": "B"}]\n}',
        '\ufeff[{"kind": "A"}, {"kind": "B"}]',
        '{"kind": "A"}\n{"kind": "B"}\n',
        '{"kind": "A"}\n---\n{"kind": "B"}\n',
        '[{"kind": "A",}, # note\n {kind: B},]',
    ],
)
def test_every_spelling_gives_the_same_objects(read, content):
    assert [each.data for each in read(content)] == [A, B]


def test_where_names_file_document_and_item(read):
    found = read("kind: A\n---\n---\nkind: List\nitems: [{kind: A}, {kind: B}]")
    assert [each.where for each in found] == [
        "f, document 1",
        "f, document 3, item 1",
        "f, document 3, item 2",
    ]


def test_items_of_a_typed_list_get_its_kind_and_version(read):
    [found] = read("apiVersion: v1\nkind: PodList\nitems: [{spec: {}}]")
    assert found.data == {"apiVersion": "v1", "kind": "Pod", "spec": {}}


def test_a_kind_that_merely_ends_in_list_is_an_object(read):
    assert read("kind: AllowList\nspec: {}")[0].data["kind"] == "AllowList"


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"kind: A")))
    assert list(read_documents(["-"])) == [(A, "standard input, document 1")]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[("no", False), ("on", True), ("y", True), ("n", False), ("'no'", "no"), ("~", None), ("", None)],
        *[("010", 8), ("0o17", 15), ("0x1F", 31), ("1_000", 1000), ("-3", -3), ("08", 8), ("0", 0)],
        *[("1e3", 1000), ("0.5", 0.5), ("2.0", 2), ("500m", "500m"), ("1E", "1E"), ("1e999", "1e999")],
        *[("1:30", "1:30"), ("=", "="), ("1.2.3", "1.2.3"), ("!!str 5", "5"), ("|\n  5", "5")],
        *[("2025-03-01T10:00:00Z", "2025-03-01T10:00:00Z"), ("2025-03-01", "2025-03-01")],
    ],
)
def test_scalars_mean_what_they_do_to_kubectl(read, typed, meant):
    value = read(f"v: {typed}")[0].data["v"]
    assert (value, type(value)) == (meant, type(meant))


def test_keys_stay_as_typed(read):
    assert list(read("on: 1\ny: 2\n80: 3\n1.10: 4")[0].data) == ["on", "y", "80", "1.10"]


def test_aliases_are_copies_and_merges_yield_to_own_keys(read):
    data = read("a: &a {p: 1, q: [1]}\nb: &b {p: 2, r: 2}\nc: {r: 3, <<: [*a, *b]}\nd: *a")[0].data
    assert data["c"] == {"p": 1, "q": [1], "r": 3}
    assert data["d"] == data["a"] and data["d"]["q"] is not data["a"]["q"]


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} {'[' * 99}*a{n}{']' * 99}\n" for n in range(30))
REFUSALS = [
    ("kind: A\n---\na: [1\nb: 2", "f, document 2, line 4: this is not YAML"),
    ("a:\n\tb: 1", "line 2: .* indent with spaces"),
    ("a:\n\u00a0\u00a0b: 1", "line 2: .* only looks like a space"),
    ("kind: A\nkind: B", "line 2: the key 'kind' stands twice.*`---` missing"),
    ('{"a": 1, "a": 2}', "document 1: the key 'a' stands twice"),
    ('{"a": 1\n"b": 2}', "document 1, line 2, column 1: this is not JSON"),
    ('{"a": [1, {"b": NaN}]}', r"document 1: a\[1\].b holds NaN"),
    ("```yaml\na: 1\n```", "line 1: .* remove the ``` lines"),
    ('{\n// note\n"a": {"b": 1},\n"c": 2}', "line [23].*(JSON|comment)"),
    ('// note\n{\n  "a": 1\n}', "a comment begins with #"),
    ("a:\u00a0x\nb: 1", "line 2: .* only looks like a space"),
    ('{"a": "\\ud800"}', "half of a surrogate pair"),
    ("a: .inf", "a holds NaN or an infinity"),
    ("a: !!python/name:os.getcwd x", "line 1: the tag"),
    ("a: {{ .Values.a }}", "render it first"),
    ("a: &a [*a]", r"\*a names no anchor"),
    ("a: {<<: 1}", "<< merges a mapping"),
    ("kind: A\n---\nhello", "f, document 2: expected an object .* found text"),
    ("kind: List\nitems: [{kind: A}, 3]", "document 1, item 2: expected an object"),
    ("kind: List\nitems: 3", "document 1: items: expected a list"),
    ("a: 1\nb: \x1b", r"f, line 2: .*\\x1b"),
    (b"a: 1\nb: caf\xe9", "f, line 2: this is not UTF-8"),
    ("a: 1".encode("utf-16-le"), "NUL byte"),
    (LAUGHS, "aliases expand to more than the limit of 4 MiB"),
    (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 100}]", "aliases expand"),
    (CHAIN, "limit of 150 levels"),
    ("a: " + "[" * 100_000, "limit of 150 levels"),
    ("[" * 100_000, "limit of 150 levels"),
    ('{"a":' * 200 + "1" + "}" * 200, "limit of 150 levels"),
]


@pytest.mark.parametrize(("content", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_a_malformed_file_is_refused_with_its_place(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_a_huge_file_is_refused(read):
    with pytest.raises(UsageError, match="f is larger than the limit of 32 MiB"):
        read(b"#" * (MAX_BYTES + 1))


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"cannot read .*gone: No such file"):
        list(read_documents([str(tmp_path / "gone")]))
    with pytest.raises(UsageError, match="is a folder"):
        list(read_documents([str(tmp_path)]))


def test_what_is_written_is_read_back(read):
    values = st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=8,
    )

    @settings(derandomize=True, deadline=None, database=None, max_examples=60)
    @given(values)
    def check(value):
        for text in (json.dumps({"v": value}), yaml.safe_dump({"v": value}, default_style='"')):
            assert read(text)[0].data == {"v": value}

    check()


def test_damage_gives_objects_or_a_message_and_nothing_else(read):
    rng, refused = random.Random(1), 0
    for sample in [
        'a: &x {b: [1, "two"]}\n---\nc: &y\n  - *y\n  - <<: {d: 1e3}\n',
        '{"a": [1.5, {"b": "\\n"}]}',
    ] * 200:
        text = list(sample)
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice("{}[]:,&*!|>'\"%@-?#\\\t\n 0\x85")
        try:
            assert all(isinstance(each.data, dict) for each in read("".join(text)))
        except UsageError as error:
            refused += 1
            assert str(error).startswith("f, ")
    assert 0 < refused < 400


def test_what_a_program_wrote_means_what_it_does_to_kubernetes():
    text = "# a comment\n---\na: 1\na: 1e+06\nb: [=, 2030-01-02, 1:30]\n---\n---\n- yes\n"
    assert yaml_documents(text) == [{"a": 1000000, "b": ["=", "2030-01-02", "1:30"]}, [True]]
    with pytest.raises(ValueError, match="the chart, document 1, line 2"):
        yaml_documents("a: [\n", name="the chart")
