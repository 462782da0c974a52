"""Decodes only the part of a built-in object that a view or index function looks at.

A function that does nothing with its argument but read fields of it by name cannot tell the object from a
smaller one with just those fields. Its bytecode shows that. Any other function gets the whole model, as does
one on an author's own model, whose checks may concern every field.
"""

import dis
import types
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import msgspec

from setpoint._cache.functions import Function
from setpoint._client import sections
from setpoint._client.entry import Entry
from setpoint._model.base import Model, ModelMeta
from setpoint._model.errors import DecodeError
from setpoint._model.resource import Resource
from setpoint._model.wire import decoder_for

Projection = Callable[[Entry], Any]

_FRAME_READERS = frozenset({"locals", "vars", "eval", "exec", "f_locals"})
_SMALL_BYTES = 2048
_CUTS = {frozenset({"metadata"}): sections.leading_metadata, frozenset({"status"}): sections.trailing_status}


def projection_for(kind: type[Resource], function: Function | None) -> Projection:
    """Gives what to pass to `function` for an entry. It raises `DecodeError` as `Entry.model` does."""
    if type(function) is types.FunctionType and kind.__module__.startswith("setpoint.kinds."):
        return _for_code(kind, function.__code__)
    return _whole(kind)


@cache
def _whole(kind: type[Resource]) -> Projection:
    return lambda entry: entry.model(kind)


@lru_cache(maxsize=1024)
def _for_code(kind: type[Resource], code: types.CodeType) -> Projection:
    names = fields_read(code, code.co_varnames[0]) if code.co_argcount else None
    if not names or not names < frozenset(kind.__struct_fields__):
        return _whole(kind)
    return _of_fields(kind, names)


def fields_read(code: types.CodeType, variable: str) -> frozenset[str] | None:
    """The attributes that the code reads of a variable's value; None if it does anything else with it."""
    if not _FRAME_READERS.isdisjoint(code.co_names):
        return None
    names: set[str] = set()
    steps = (each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "NOP"))
    for step, following in pairwise(steps):
        loaded = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if not ("LOAD_FAST" in step.opname or "DEREF" in step.opname) or variable not in loaded:
            continue
        if variable in loaded[:-1] or following.opname != "LOAD_ATTR":
            return None
        names.add(following.argval)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType) and variable in inner.co_freevars:
            if (read_inside := fields_read(inner, variable)) is None:
                return None
            names |= read_inside
    return frozenset(names)


@cache
def _of_fields(kind: type[Resource], names: frozenset[str]) -> Projection:
    decode: Callable[[bytes], Any] | None = None
    cut = _CUTS.get(names, sections.without_managed_fields)

    def project(entry: Entry) -> Any:
        nonlocal decode
        if entry.decoded is None and entry.size > _SMALL_BYTES and entry.has_leading_metadata:
            decode = decode or decoder_for(_model_of(kind, names))
            try:
                return decode(cut(entry.raw))
            except DecodeError:
                pass
        return entry.model(kind)

    return project


def _model_of(kind: type[Resource], names: frozenset[str]) -> type[Model]:
    fields = [each for each in msgspec.structs.fields(kind) if each.name in names]
    namespace: dict[str, Any] = {"__annotations__": {each.name: each.type for each in fields}}
    for each in fields:
        defaults: dict[str, Any] = {"default": each.default, "default_factory": each.default_factory}
        namespace[each.name] = msgspec.field(name=each.encode_name, **defaults)
    made: Any = ModelMeta(kind.__name__, (Model,), {"__module__": __name__, **namespace})
    return made  # type: ignore[no-any-return]
