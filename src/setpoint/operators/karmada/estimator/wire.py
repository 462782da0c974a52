"""The estimator's two requests and its answer, in protobuf's encoding.

They hold only strings, integers and messages, and some fields go out under two numbers, which no one schema
says. Estimators up to 1.17 read the lower number, and take a request without it for one that asks for
nothing; later ones skip it.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from setpoint.operators.karmada.api import (
    Component,
    NodeClaim,
    NodeExpression,
    NodeSelector,
    ReplicaRequirements,
    Toleration,
)
from setpoint.operators.karmada.claims import Claim
from setpoint.operators.karmada.request import Request

_SERVICE = "/github.com.karmada_io.karmada.pkg.estimator.service.Estimator"
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5

Value = str | int | bytes | None


class Call(NamedTuple):
    method: str
    about: str  # the metadata `object`
    message: bytes


def call_for(request: Request, cluster: str, claims: Iterable[Claim]) -> Call:
    spec, resource = request.spec, request.spec.resource
    about = f"kind={resource.kind}, name={resource.namespace or ''}/{resource.name}"
    assumed = [_field(1, each.namespace) + _field(2, *map(_component, each.components)) for each in claims]
    if request.is_whole:
        body = (
            _field(2, *map(_component, spec.components)) + _field(3, resource.namespace) + _field(4, *assumed)
        )
        return Call(f"{_SERVICE}/MaxAvailableComponentSets", about, _field(1, cluster) + body)
    body = _field(2, _requirements(spec.replica_requirements)) + _field(3, *assumed)
    return Call(f"{_SERVICE}/MaxAvailableReplicas", about, _field(1, cluster) + body)


def answer_in(message: bytes) -> int:
    """Field 1, an int32. Raises `ValueError` if these bytes are no message."""
    answer = at = 0
    while at < len(message):
        tag, at = _read_varint(message, at)
        if tag & 7 in (_VARINT, _BYTES):
            value, at = _read_varint(message, at)
            at += value if tag & 7 == _BYTES else 0
            answer = value if tag == 1 << 3 | _VARINT else answer
        elif tag & 7 in (_FIXED32, _FIXED64):
            at += 4 if tag & 7 == _FIXED32 else 8
        else:
            break
    else:
        if at == len(message):
            return (answer + 2**31) % 2**32 - 2**31
    raise ValueError("the answer is not protobuf")


def _requirements(given: ReplicaRequirements | None) -> bytes | None:
    if given is None:
        return None
    return _either(given, 5) + _field(3, given.namespace) + _field(4, given.priority_class_name)


def _component(component: Component) -> bytes:
    given = component.replica_requirements
    requirements = None if given is None else _either(given, 4) + _field(3, given.priority_class_name)
    return _field(1, component.name) + _field(2, requirements) + _field(3, component.replicas or None)


def _either(given: ReplicaRequirements, requests_field: int) -> bytes:
    """What both kinds of requirements hold."""
    requests = _entries({name: _field(1, str(amount)) for name, amount in given.resource_request.items()})
    claim = None if given.node_claim is None else _node_claim(given.node_claim)
    return _field(1, claim) + _field(2, *requests) + _field(requests_field, *requests)


def _node_claim(claim: NodeClaim) -> bytes:
    affinity = None if claim.hard_node_affinity is None else _node_selector(claim.hard_node_affinity)
    tolerations = [_toleration(each) for each in claim.tolerations]
    former = _field(1, affinity) + _field(3, *tolerations)
    return former + _field(2, *_entries(claim.node_selector)) + _field(4, affinity) + _field(5, *tolerations)


def _node_selector(selector: NodeSelector) -> bytes:
    terms = [
        _field(1, *map(_expression, term.match_expressions)) + _field(2, *map(_expression, term.match_fields))
        for term in selector.node_selector_terms
    ]
    return _field(1, *terms)


def _expression(each: NodeExpression) -> bytes:
    return _field(1, each.key) + _field(2, each.operator) + _field(3, *each.values)


def _toleration(each: Toleration) -> bytes:
    values = (each.key or None, each.operator or None, each.value or None, each.effect or None)
    return b"".join(map(_field, range(1, 5), values)) + _field(5, each.toleration_seconds)


def _entries(mapping: Mapping[str, Value]) -> list[bytes]:
    return [_field(1, key) + _field(2, value) for key, value in mapping.items()]


def _field(number: int, *values: Value) -> bytes:
    """Once for each value that is not None. Bytes are a message."""
    parts = []
    for value in values:
        if isinstance(value, int):
            parts += [_varint(number << 3 | _VARINT), _varint(value % 2**64)]
        elif value is not None:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | _BYTES), _varint(len(data)), data]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    data = bytearray()
    while value > 127:
        data.append(value & 127 | 128)
        value >>= 7
    return bytes([*data, value])


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise ValueError("the answer is not protobuf")
