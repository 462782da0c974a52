"""How a request can fail."""

import msgspec

from setpoint._model.errors import SetpointError
from setpoint._model.rough_json import decode_around


class ConfigError(SetpointError):
    """There is no usable kubeconfig or in-cluster configuration."""


class Unreachable(SetpointError, ConnectionError):
    """No answer came. If `sent`, the server may still have carried the request out."""

    def __init__(self, message: str, *, sent: bool = False) -> None:
        super().__init__(message)
        self.sent = sent


class LineTooLong(SetpointError):
    """A watch event is larger than any that the API server should send."""


class ApiError(SetpointError):
    """The API server refused a request. `message`, `code` and `reason` are the server's own."""

    code = 0
    reason = ""

    def __init__(self, message: str, *, code: int | None = None, reason: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.reason = reason or self.reason
        self._causes: tuple[str, ...] = ()
        self._fields: tuple[tuple[str, str], ...] = ()  # each refused field, with what is wrong with it


class NotFound(ApiError):
    """The object does not exist."""

    code, reason = 404, "NotFound"


class AlreadyExists(ApiError):
    """An object of that name exists."""

    code, reason = 409, "AlreadyExists"


class Conflict(ApiError):
    """The object has changed since it was read."""

    code, reason = 409, "Conflict"


class Forbidden(ApiError):
    """The credentials lack the right, or admission refused."""

    code, reason = 403, "Forbidden"


class Invalid(ApiError):
    """The object breaks the rules of its kind."""

    code, reason = 422, "Invalid"


class NoSuchKind(ApiError):
    """The server does not serve the kind. Not a `NotFound`, which would pass for an absent object."""

    code, reason = 404, "NoSuchKind"


_BY_REASON = {error.reason: error for error in (NotFound, AlreadyExists, Conflict, Forbidden, Invalid)}
_BY_CODE: dict[int, type[ApiError]] = {error.code: error for error in (Conflict, Forbidden, Invalid)}


class _Cause(msgspec.Struct):
    reason: str | None = None
    field: str | None = None
    message: str | None = None


class _Details(msgspec.Struct):
    causes: list[_Cause] | None = None


class _Status(msgspec.Struct):
    kind: str = ""
    code: int | None = None
    reason: str | None = None
    message: str | None = None
    details: _Details | None = None


_decode_status = msgspec.json.Decoder(_Status).decode


def error_from(code: int, body: bytes) -> ApiError:
    """The error for a response, or for the Status in a watch's ERROR event."""
    try:
        status = decode_around(_decode_status, body)
    except ValueError:
        status = None
    if status is None or status.kind != "Status":
        # A proxy's page. Its 404 says nothing about the object, so it must not become NotFound.
        text = " ".join(body[:200].decode(errors="replace").split())
        return _BY_CODE.get(code, ApiError)(f"HTTP {code}: {text or 'no body'}", code=code)
    code, reason = status.code or code, status.reason or ""
    message = status.message or f"HTTP {code} {reason}"
    if code == 401:
        message += ": the server did not accept the credentials; log in again or renew the kubeconfig's user"
    elif code == 403 and " cannot " in message:
        message += (
            "; grant that right with RBAC (`setpoint manifests` prints the rules that an operator needs)"
        )
    error = (_BY_REASON.get(reason) or _BY_CODE.get(code, ApiError))(message, code=code, reason=reason)
    causes = (status.details and status.details.causes) or ()
    error._causes = tuple(cause.reason or "" for cause in causes)
    error._fields = tuple((cause.field or "", cause.message or "") for cause in causes)
    return error
