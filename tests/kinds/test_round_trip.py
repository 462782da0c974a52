"""The generated kinds against what a real API server stores."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from setpoint import DecodeError, ObjectMeta, Quantity, from_dict, to_dict, untyped
from setpoint._yaml.documents import read_documents
from setpoint.kinds import core_v1 as core
from setpoint.kinds import events_v1
from setpoint.kinds.apiextensions_v1 import JSONSchemaProps
from setpoint.kinds.authorization_v1 import SelfSubjectRulesReview, SelfSubjectRulesReviewSpec
from setpoint.kinds.coordination_v1 import Lease, LeaseSpec
from tests.kinds.test_generated import KINDS
from tests.kinds.wire import lost_in_round_trip, stored_objects

BY_NAME = {(kind.api_version, kind.kind): kind for kind in KINDS}
# Listing ComponentStatus would have the server probe other programs' ports.
LISTED = [
    each
    for each in KINDS
    if not each.kind.endswith("Review") and each.kind not in ("Binding", "ComponentStatus")
]
BOOTSTRAPPED = {"APIService", "ClusterRoleBinding", "FlowSchema", "IPAddress", "PriorityClass", "ServiceCIDR"}


async def test_whatever_the_server_holds_round_trips(client, namespace):
    made = set()
    for data, _ in read_documents([str(Path(__file__).with_name("objects.yaml"))]):
        data = json.loads(json.dumps(data).replace("NAMESPACE", namespace))
        kind = BY_NAME[data["apiVersion"], data["kind"]]
        data["metadata"].update({"namespace": namespace} if kind.namespaced else {})
        created = await client.create(
            untyped(kind.api_version, kind.kind, namespaced=kind.namespaced)(body=data)
        )
        made.add(created.metadata.uid)
    problems, kinds = [], set()
    for kind in LISTED:
        for stored in await stored_objects(client, kind):
            # What other tests left must at least decode.
            from_dict(kind, stored)
            if stored["metadata"]["uid"] in made or kind.kind in BOOTSTRAPPED:
                problems += lost_in_round_trip(kind, stored)
                kinds.add(kind)
    # A template's apiVersion and kind are implied by its place, and the server fills them in again.
    assert [each for each in problems if not re.search(r"Templates\[\]\.(apiVersion|kind):", each)] == []
    assert len(kinds) >= 30


async def test_secret_data_is_bytes_and_stays_out_of_repr(client, namespace):
    meta = ObjectMeta(name="a", namespace=namespace)
    secret = core.Secret(metadata=meta, data={"raw": b"\xff\x00hunter2"}, string_data={"text": "swordfish"})
    stored = await client.create(secret)
    assert stored.data == {"raw": b"\xff\x00hunter2", "text": b"swordfish"}
    for shown in (repr(secret), str(stored), f"{[stored]}"):
        assert namespace in shown and "hunter2" not in shown and "swordfish" not in shown


async def test_int_or_string_keeps_its_type(client, namespace):
    ports = (
        core.ServicePort(name="a", port=1, target_port=80),
        core.ServicePort(name="b", port=2, target_port="http"),
    )
    spec = core.ServiceSpec(ports=ports, cluster_ip="None")
    stored = await client.create(core.Service(metadata=ObjectMeta(name="a", namespace=namespace), spec=spec))
    assert [port.target_port for port in stored.spec.ports] == [80, "http"]
    assert stored.spec.cluster_ips == ("None",)


async def test_quantities_equal_their_canonical_form(client, namespace):
    spec = core.ResourceQuotaSpec(hard={"cpu": Quantity("1.5"), "memory": Quantity("1.5Gi")})
    stored = await client.create(
        core.ResourceQuota(metadata=ObjectMeta(name="a", namespace=namespace), spec=spec)
    )
    assert to_dict(stored)["spec"]["hard"] == {"cpu": "1500m", "memory": "1536Mi"}
    assert stored.spec == spec


@pytest.mark.parametrize("microsecond", [0, 120, 500_000])
async def test_times(client, namespace, microsecond):
    moment = datetime(2030, 1, 2, 3, 4, 5, microsecond, UTC)
    meta = ObjectMeta(name="a", namespace=namespace)
    lease = await client.create(Lease(metadata=meta, spec=LeaseSpec(renew_time=moment)))
    assert lease.spec.renew_time == moment
    about = core.ObjectReference(kind="Pod", name="a", namespace=namespace)
    event = core.Event(metadata=meta, involved_object=about, last_timestamp=moment)
    assert (
        (await client.create(event)).last_timestamp == event.last_timestamp == moment.replace(microsecond=0)
    )
    # The schema requires eventTime, yet the server writes null.
    assert (await client.get(events_v1.Event, "a", namespace=namespace)).event_time is None


async def test_a_review_is_answered(client):
    review = SelfSubjectRulesReview(
        metadata=ObjectMeta(name="a"), spec=SelfSubjectRulesReviewSpec(namespace="default")
    )
    path = (await client._api.endpoint(SelfSubjectRulesReview)).collection(None)
    body = json.dumps({**to_dict(review), "metadata": {}}).encode()
    answer = from_dict(SelfSubjectRulesReview, json.loads(await client._api.send("POST", path, body)))
    assert ("*",) in [rule.verbs for rule in answer.status.resource_rules]


def test_only_what_was_set_is_sent():
    assert to_dict(core.ContainerPort(container_port=80)) == {"containerPort": 80}
    assert to_dict(core.Volume(name="a", empty_dir=core.EmptyDirVolumeSource())) == {
        "name": "a",
        "emptyDir": {},
    }


def test_a_required_field_is_required():
    with pytest.raises(DecodeError, match="name"):
        from_dict(core.Container, {"image": "a"})


def test_a_schema_can_hold_itself():
    data = {"not": {"$ref": "a"}, "properties": {"a": {"x-kubernetes-list-type": "set", "enum": [None, 1]}}}
    schema = from_dict(JSONSchemaProps, data)
    assert (schema.not_.ref, schema.properties["a"].x_kubernetes_list_type) == ("a", "set")
    assert to_dict(schema) == data
