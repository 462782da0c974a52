"""The two ways in which the server does not serve a request."""

from typing import Any

from setpoint._model.errors import SetpointError


class Unsupported(SetpointError, NotImplementedError):
    """The real server would do something that is not modelled. It ends the simulation."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the simulator does not model {what}; test that on the `cluster` fixture")


class Refusal(Exception):
    """The real server would refuse too."""

    def __init__(self, code: int, reason: str, message: str, cause: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status: dict[str, Any] = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
        self.status.update(code=code, reason=reason, message=message)
        if cause:
            self.status["details"] = {"causes": [{"reason": cause}]}


def bad_request(message: str) -> Refusal:
    return Refusal(400, "BadRequest", message)


def invalid(kind: str, name: str, problem: str) -> Refusal:
    return Refusal(422, "Invalid", f'{kind} "{name}" is invalid: {problem}')


def not_found(plural: str, name: str) -> Refusal:
    return Refusal(404, "NotFound", f'{plural} "{name}" not found')


def conflict(plural: str, name: str, why: str) -> Refusal:
    return Refusal(409, "Conflict", f'Operation cannot be fulfilled on {plural} "{name}": {why}')
