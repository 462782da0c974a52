"""Decodes only the part of a built-in object that a view or index function looks at.

A function that does nothing with its argument but read fields of it by name cannot tell the object from a
smaller one with just those fields, and the same goes for the models inside it. Any other function gets the
whole model, as does one on an author's own model, whose checks may concern every field.
"""

import types
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import msgspec

from setpoint._cache.attributes import TESTED, Chain, chains_read
from setpoint._cache.functions import Function
from setpoint._client import sections
from setpoint._client.entry import Entry
from setpoint._model.annotations import shape_of
from setpoint._model.base import Model, ModelMeta
from setpoint._model.errors import DecodeError
from setpoint._model.resource import Resource
from setpoint._model.wire import decoder_for

Projection = Callable[[Entry], Any]

_HOOKS = ("__own_post_init__", "__bool__", "__len__")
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
    chains = chains_read(code, code.co_varnames[0]) if code.co_argcount else None
    if not chains or not _can_be_narrowed(kind, chains):
        return _whole(kind)
    return _of_chains(kind, chains)


@cache
def _of_chains(kind: type[Resource], chains: frozenset[Chain]) -> Projection:
    decode: Callable[[bytes], Any] | None = None
    cut = _CUTS.get(frozenset(chain[0] for chain in chains), sections.without_managed_fields)

    def project(entry: Entry) -> Any:
        nonlocal decode
        if entry.decoded is None and entry.size > _SMALL_BYTES and entry.has_leading_metadata:
            decode = decode or decoder_for(_narrowed(kind, chains))
            try:
                return decode(cut(entry.raw))
            except DecodeError:
                pass
        return entry.model(kind)

    return project


def _can_be_narrowed(model: Any, chains: frozenset[Chain]) -> bool:
    """Whether it is a plain model, of which the chains read nothing but fields."""
    if not isinstance(model, ModelMeta) or any(getattr(model, hook, None) for hook in _HOOKS):
        return False
    return all(chain and chain[0] in (*model.__struct_fields__, TESTED) for chain in chains)


def _narrowed(model: type[Model], chains: frozenset[Chain]) -> type[Model]:
    namespace: dict[str, Any] = {"__module__": __name__, "__annotations__": {}}
    for each in msgspec.structs.fields(model):
        if rests := frozenset(chain[1:] for chain in chains if chain[0] == each.name):
            shape, annotation = shape_of(each.type), each.type
            if _can_be_narrowed(shape.type, rests):
                inner = _narrowed(shape.type, rests)
                annotation = inner | None if shape.optional else inner
            namespace["__annotations__"][each.name] = annotation
            defaults: dict[str, Any] = {"default": each.default, "default_factory": each.default_factory}
            namespace[each.name] = msgspec.field(name=each.encode_name, **defaults)
    made: Any = ModelMeta(model.__name__, (Model,), namespace)
    return made  # type: ignore[no-any-return]
