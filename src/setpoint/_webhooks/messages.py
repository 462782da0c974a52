"""AdmissionReview and ConversionReview on the wire. Their objects are decoded only when needed."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from setpoint._model.rough_json import Unmasker
from setpoint._model.wire import encode
from setpoint._spec.webhook import Denied, UserInfo

T = TypeVar("T")
NULL = Raw(b"null")


class Unanswerable(Exception):
    """There is no verdict. The call fails with this HTTP status, and the failure policy decides."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class GroupVersionKind(msgspec.Struct):
    group: str = ""
    version: str = ""
    kind: str = ""


class AdmissionRequest(msgspec.Struct, rename="camel"):
    uid: str
    operation: str
    kind: GroupVersionKind | None = None
    sub_resource: str | None = None
    namespace: str | None = None
    user_info: UserInfo = UserInfo()
    dry_run: bool | None = None
    object: Raw = NULL
    old_object: Raw = NULL


class ConversionRequest(msgspec.Struct):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    objects: list[Raw] = []


class _AdmissionReview(msgspec.Struct):
    request: AdmissionRequest


class _ConversionReview(msgspec.Struct):
    request: ConversionRequest


_decode_admission = msgspec.json.Decoder(_AdmissionReview).decode
_decode_conversion = msgspec.json.Decoder(_ConversionReview).decode


def _decoded(decode: Callable[[bytes], T], body: bytes, what: str) -> tuple[T, Unmasker | None]:
    """An object that Python cannot hold does not make the request around it malformed (G9)."""
    try:
        try:
            return decode(body), None
        except (RecursionError, UnicodeError, msgspec.DecodeError) as error:
            if isinstance(error, msgspec.ValidationError):
                raise
            unmasker = Unmasker(body)
            return decode(unmasker.text), unmasker
    except (ValueError, RecursionError):
        raise Unanswerable(400, f"the body is not {what} with a request") from None


def admission_request(body: bytes) -> AdmissionRequest:
    review, unmasker = _decoded(_decode_admission, body, "an AdmissionReview")
    request = review.request
    if unmasker is not None:
        pieces = [(bytes(getattr(request, name)), name) for name in ("object", "old_object")]
        for piece, name in sorted(pieces, key=lambda each: unmasker.text.find(each[0])):
            if piece != b"null":
                setattr(request, name, Raw(unmasker.original(piece)))
    return request


def conversion_request(body: bytes) -> ConversionRequest:
    review, unmasker = _decoded(_decode_conversion, body, "a ConversionReview")
    if unmasker is not None:
        review.request.objects = [Raw(unmasker.original(bytes(each))) for each in review.request.objects]
    return review.request


def allowed(uid: str, warnings: list[str], patch: list[dict[str, Any]]) -> bytes:
    steps = {"patchType": "JSONPatch", "patch": b64encode(encode(patch)).decode()} if patch else {}
    return _admission_review({"uid": uid, "allowed": True, **steps}, warnings)


def denied(uid: str, warnings: list[str], denial: Denied, kind: str, name: str) -> bytes:
    """kubectl shows the causes of an `Invalid` that has details, and otherwise its message."""
    reason = "Invalid" if denial.code == 422 else "Forbidden"
    status: dict[str, Any] = {"status": "Failure", "code": denial.code, "reason": reason}
    status["message"] = denial_text(denial)
    if denial.field:
        cause = {"reason": f"FieldValue{reason}", "field": denial.field, "message": denial.message}
        status["details"] = {"kind": kind, "name": name, "causes": [cause]}
    return _admission_review({"uid": uid, "allowed": False, "status": status}, warnings)


def denial_text(denial: Denied) -> str:
    return f"{denial.field}: {denial.message}" if denial.field else denial.message


def _admission_review(response: dict[str, Any], warnings: list[str]) -> bytes:
    if warnings:
        response["warnings"] = warnings
    return encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def converted(uid: str, objects: list[bytes], failure: str | None = None) -> bytes:
    result = {"status": "Success"} if failure is None else {"status": "Failure", "message": failure}
    response = {"uid": uid, "result": result, "convertedObjects": list(map(Raw, objects))}
    return encode({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response})
