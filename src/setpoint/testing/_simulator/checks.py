"""The user's checks: what counts as failing one, and how that is told."""

import inspect
from collections.abc import Callable
from typing import Any

from setpoint._model.errors import UsageError
from setpoint.testing._verdicts import Style, code_of, style_of


class Finding(Exception):
    """What ends a run as a failure. Two runs have failed alike if `check` is the same."""

    def __init__(self, check: str, message: str) -> None:
        super().__init__(message)
        self.check = check


def breach_of(invariant: Callable[[Any], object], world: object, when: str) -> Exception | None:
    try:
        result = invariant(world)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # `pytest.fail` raises no Exception
        return finding_from(error, _name_of(invariant), f" {when}")
    if inspect.iscoroutine(result):
        result.close()
        return UsageError("an invariant cannot be async; read with world.get and world.list")
    if result or (result is None and style_of(code_of(invariant)) is not Style.ANSWERS):
        return None
    name = _name_of(invariant)
    return Finding(name, f"{name} gave {result!r} {when}")


def finding_from(error: BaseException, who: str, when: str = "") -> Finding:
    trace = error.__traceback__
    line = trace.tb_next.tb_lineno if trace and trace.tb_next else 0
    text = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
    finding = Finding(f"{who} {line} {type(error)}", f"{who} failed{when}: {text or f'see line {line}'}")
    finding.__cause__ = error
    return finding


def _name_of(function: Any) -> str:
    code = code_of(function)
    if code is not None and code.co_name == "<lambda>":
        return f"the invariant on line {code.co_firstlineno}"
    return f"the invariant {code.co_name if code else type(function).__name__}"
