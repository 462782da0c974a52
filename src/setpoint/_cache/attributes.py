"""Tells from a function's bytecode which attributes it reads of a variable, where that is certain."""

import dis
import re
from types import CodeType

Chain = tuple[str, ...]
"""Attributes that are read one of the other, as in `pod.status.conditions`. Its end may be put to any use."""

TESTED = "<tested>"
"""Ends a chain whose value is only tested for truth or for None."""

_FRAME_READERS = frozenset({"locals", "vars", "eval", "exec", "f_locals"})
_is_test = re.compile(r"TO_BOOL|POP_JUMP_\w*IF_\w+").fullmatch


def chains_read(code: CodeType, variable: str) -> frozenset[Chain] | None:
    """None if the code does anything with the variable's value but read its attributes."""
    if not _FRAME_READERS.isdisjoint(code.co_names):
        return None
    chains: set[Chain] = set()
    steps = [each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "NOP")]
    for at, step in enumerate(steps):
        loaded = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if not ("LOAD_FAST" in step.opname or "DEREF" in step.opname) or variable not in loaded:
            continue
        chain: Chain = ()
        while (use := steps[at + 1 + len(chain)]).opname == "LOAD_ATTR":
            chain += (use.argval,)
        if variable in loaded[:-1] or not chain:
            return None
        chains.add((*chain, TESTED) if _is_test(use.opname) else chain)
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and variable in inner.co_freevars:
            if (read_inside := chains_read(inner, variable)) is None:
                return None
            chains |= read_inside
    return frozenset(chains)
