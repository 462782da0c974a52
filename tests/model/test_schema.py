"""CRDs made from models, as a real API server takes and enforces them."""

import enum
import json
import uuid
from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Literal

import pytest
from msgspec import Meta

from setpoint import (
    Condition,
    Invalid,
    Json,
    LabelSelector,
    Model,
    ObjectMeta,
    Quantity,
    Resource,
    field,
    from_dict,
    to_dict,
    untyped,
)
from setpoint._model.errors import DefinitionError
from setpoint._model.schema import crd_for
from setpoint.kinds.core_v1 import PodTemplateSpec
from setpoint.testing import install_crds

GROUP = "schema.example.test/v1"


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Tree(Model):
    name: str
    children: "tuple[Tree, ...]" = ()


class Limits(Model):
    retries: int = 3


class GizmoSpec(Model):
    """What is wanted."""

    size: Annotated[int, Meta(ge=1, lt=10, description="How many.")]
    hosts: Annotated[tuple[str, ...], Meta(min_length=1, max_length=2)]
    ratio: Annotated[float, Meta(gt=0, le=1, multiple_of=0.25)] = 0.5
    label: Annotated[str, Meta(pattern=r"^[a-z(?=]+\Z", max_length=5)] | None = None
    mode: Literal["fast", "slow"] = "fast"
    level: Literal[1, 2] | None = None
    colour: Colour = Colour.RED
    paused: bool = False
    port: Annotated[int, Meta(ge=1)] | str | None = None
    memory: Quantity = Quantity("1Gi")
    key: Annotated[bytes, Meta(max_length=3)] | None = None
    since: datetime | None = None
    day: date | None = None
    extra: Json = None
    values: Mapping[str, Json] = {}
    gaps: tuple[int | None, ...] = ()
    pair: tuple[int, int] | None = None
    tags: tuple[str, ...] = ("a",)
    limits: Limits = Limits()
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    cluster_ip: str | None = field(default=None, name="clusterIP")
    selector: LabelSelector | None = None
    template: PodTemplateSpec | None = None
    tree: Tree | None = None
    even: Annotated[
        int, Meta(extra_json_schema={"x-kubernetes-validations": [{"rule": "self % 2 == 0"}]})
    ] = 0


class GizmoStatus(Model):
    conditions: tuple[Condition, ...] = ()


COLUMNS = {
    "Size": ".spec.size",
    "Since": ".spec.since",
    "Ready": '.status.conditions[?(@.type=="Ready")].status',
}


class Gizmo(Resource, api_version=GROUP, short_names=["gz"], columns=COLUMNS):
    spec: GizmoSpec
    status: GizmoStatus | None = None


RawGizmo = untyped(GROUP, "Gizmo")
LEAST = {"size": 1, "hosts": ["a"]}


@pytest.fixture
async def create(client, namespace):
    await install_crds(client, Gizmo)

    async def create(spec):
        return await client.create(
            RawGizmo(
                body={"metadata": {"generateName": "a-", "namespace": namespace}, "spec": spec},
                metadata=ObjectMeta(generate_name="a-", namespace=namespace),
            )
        )

    return create


async def test_the_server_fills_in_the_models_defaults(create):
    assert to_dict(await create(LEAST))["spec"] == {
        **LEAST,
        "ratio": 0.5,
        "mode": "fast",
        "colour": "red",
        "paused": False,
        "memory": "1Gi",
        "tags": ["a"],
        "limits": {"retries": 3},
        "even": 0,
    }


async def test_nothing_that_the_model_holds_is_pruned(create):
    spec = {
        **LEAST,
        "label": "abc",
        "level": 2,
        "port": "http",
        "memory": 5,
        "key": "/wAB",
        "clusterIP": "a",
        "since": "2030-01-01T00:00:00Z",
        "day": "2030-01-01",
        "gaps": [1, None],
        "pair": [1, 2],
        "extra": {"a": [None, {"b": None}]},
        "values": {"a": None, "b": [1]},
        "selector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]},
        "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a"}]}},
        "tree": {"name": "a", "children": [{"name": "b", "children": [{"name": "c"}]}]},
    }
    stored = to_dict(await create({**spec, "undeclared": 1}))
    assert "undeclared" not in stored["spec"]
    assert spec.items() <= stored["spec"].items()
    assert spec.items() <= to_dict(from_dict(Gizmo, stored))["spec"].items()


async def test_the_server_refuses_what_the_model_would(create):
    wrong = {
        "size": [None, 0, 10, "1", 1.5],
        "hosts": [None, [], ["a"] * 3, [None]],
        "ratio": [0, 0.3, 1.25],
        "label": ["A", "abcdef", "a\n"],
        "mode": ["medium"],
        "level": [3],
        "colour": ["RED"],
        "port": [True, 1.5, 0],
        "memory": ["lots", "1GB", ""],
        "key": ["!", "AAAAAA=="],
        "since": ["yesterday"],
        "pair": [[1]],
        "even": [1],
    }
    for name, values in wrong.items():
        for value in values:
            with pytest.raises(Invalid, match=f"spec.{name}"):
                await create({**LEAST, name: value})


async def test_each_manager_keeps_its_own_condition(client, create):
    gizmo = await create(LEAST)
    path = (await client._api.endpoint(Gizmo)).item((gizmo.metadata.namespace, gizmo.metadata.name))
    for name in ("one", "two"):
        body = {
            "apiVersion": GROUP,
            "kind": "Gizmo",
            "status": {"conditions": [{"type": name, "status": "True"}]},
        }
        answer = await client._api.send(
            "PATCH",
            f"{path}/status?fieldManager={name}",
            json.dumps(body).encode(),
            "application/apply-patch+yaml",
        )
    assert [each["type"] for each in json.loads(answer)["status"]["conditions"]] == ["one", "two"]


def test_scale_needs_no_selector_and_leaves_its_name_to_a_field():
    class Pool(Resource, api_version=GROUP, scale=(".spec.retries", ".status.retries")):
        spec: Limits
        status: Limits | None = None
        scale: int = 1

    [version] = crd_for(Pool)["spec"]["versions"]
    paths = {"specReplicasPath": ".spec.retries", "statusReplicasPath": ".status.retries"}
    assert version["subresources"] == {"status": {}, "scale": paths}
    assert version["schema"]["openAPIV3Schema"]["properties"]["scale"]["default"] == 1


def test_names_columns_and_descriptions():
    spec = crd_for(Gizmo)["spec"]
    assert spec["names"] == {"kind": "Gizmo", "plural": "gizmos", "singular": "gizmo", "shortNames": ["gz"]}
    (version,) = spec["versions"]
    columns = {each["name"]: each["type"] for each in version["additionalPrinterColumns"]}
    assert columns == {"Size": "integer", "Since": "date", "Ready": "string", "Age": "date"}
    root = version["schema"]["openAPIV3Schema"]
    assert "description" not in root and root["required"] == ["spec"]
    assert root["properties"]["spec"]["description"] == "What is wanted."
    assert root["properties"]["spec"]["properties"]["size"]["description"] == "How many."


async def test_a_stand_in_keeps_what_a_partial_model_leaves_out(client, namespace):
    class Theirs(Resource, api_version="schema.test.k8s.io/v1", plural="theirs", external=True):
        spec: Limits
        parts: tuple[Limits, ...] = ()

    await install_crds(client, Theirs)
    body = {"spec": {"more": 1}, "parts": [{"retries": 1, "more": 2}], "other": {"a": 3}}
    meta = ObjectMeta(name="a", namespace=namespace)
    stored = await client.create(untyped(Theirs.api_version, "Theirs")(metadata=meta, body=body))
    assert body.items() <= to_dict(stored).items()


class Opaque:
    pass


@pytest.mark.parametrize(
    ("keywords", "annotations", "message"),
    [
        ({"api_version": "things/v1"}, {}, "needs a dot"),
        ({"short_names": "th"}, {}, "list of short names"),
        ({"plural": "Things"}, {}, "'Things' cannot be a name"),
        ({"columns": {"A": ".spec.re_tries"}}, {"spec": Limits}, r"no field re_tries.*there: retries"),
        ({}, {"status": Limits}, "Thing.status is required"),
        ({"scale": ".spec.retries"}, {"spec": Limits}, "needs two or three paths"),
        ({"scale": (".spec.size", ".status.size")}, {"spec": Limits}, r"'.spec.size' in scale="),
        ({"scale": (".spec.retries", ".spec.retries")}, {"spec": Limits}, r"fields under .status."),
        ({}, {"spec": Opaque}, "Thing.spec is a Opaque"),
        ({}, {"spec": Limits | Tree}, "annotation that cannot be used"),
        ({}, {"spec": Annotated[str, Meta(pattern="a(?!b)")]}, "pattern of Thing.spec"),
    ],
)
def test_mistakes_are_named(keywords, annotations, message):
    kind = type(Resource)(
        "Thing", (Resource,), {"__annotations__": annotations}, **{"api_version": GROUP, **keywords}
    )
    with pytest.raises(DefinitionError, match=message):
        crd_for(kind)
