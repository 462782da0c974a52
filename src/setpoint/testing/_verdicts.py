"""The one rule for what a user's check has said, shared by `eventually` and the simulator's invariants.

A true result is success and any other value is not. `None` is ambiguous: it ends a function of asserts,
and it is also a look-up that found nothing. The check's compiled code tells which, so comments and strings
have no say.
"""

import dis
import enum
import functools
import inspect
import re
from itertools import pairwise
from types import CodeType
from typing import Any

# pytest compiles an `assert` to a use of AssertionError. The rest is for mock, unittest and own helpers.
_ASSERTING_NAME = re.compile(r"AssertionError|_?assert([_A-Z]\w*)?")
_COMPARISONS = ("COMPARE_OP", "IS_OP", "CONTAINS_OP", "UNARY_NOT")


class Style(enum.Enum):
    """How a check gives its verdict."""

    ANSWERS = enum.auto()
    """By its result, so None means "no"."""
    ASSERTS = enum.auto()
    """By raising. It can return nothing true, so None means "yes"."""
    OBSERVES = enum.auto()
    """It can return nothing true and shows no assert, though what it calls may raise."""


def code_of(check: Any) -> CodeType | None:
    """The code that runs when `check` is called, under any `partial` and decorators."""
    while isinstance(check := inspect.unwrap(check), functools.partial):
        check = check.func
    code = getattr(check, "__code__", None) or getattr(type(check).__call__, "__code__", None)
    return code if isinstance(code, CodeType) else None


@functools.lru_cache(maxsize=256)
def style_of(code: CodeType | None) -> Style:
    if code is None or code.co_name == "<lambda>":
        return Style.ANSWERS
    steps = list(pairwise(step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"))
    if any(_may_return_true(before, step) for before, step in steps):
        return Style.ANSWERS
    if _asserts(code):
        return Style.ASSERTS
    forgot_return = any(before.opname in _COMPARISONS and step.opname == "POP_TOP" for before, step in steps)
    return Style.ANSWERS if forgot_return else Style.OBSERVES


def _may_return_true(before: dis.Instruction, step: dis.Instruction) -> bool:
    if step.opname == "RETURN_CONST":
        return bool(step.argval)
    if step.opname != "RETURN_VALUE":
        return False
    return step.is_jump_target or before.opname != "LOAD_CONST" or bool(before.argval)


def _asserts(code: CodeType) -> bool:
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_ASSERTION_ERROR":
            return True
        is_name = step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST"
        name = step.argrepr if step.opname == "LOAD_COMMON_CONSTANT" else step.argval
        if is_name and isinstance(name, str) and _ASSERTING_NAME.fullmatch(name):
            return True
    return False
