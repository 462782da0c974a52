"""Model: a frozen, keyword-only msgspec Struct that follows the wire conventions of Kubernetes."""

import builtins
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, dataclass_transform

import msgspec
from msgspec import NODEFAULT, field

from setpoint._model.annotations import Shape, shape_of
from setpoint._model.freezing import Freezer, freezer_for, post_init_for
from setpoint._model.frozen import EMPTY

Json: TypeAlias = Any
"""Free-form JSON. Its objects are read-only dicts and its arrays are tuples."""

_FieldSpecifier = type(field())
_EMPTIES: dict[str, object] = {"tuple": (), "map": EMPTY}


@cache  # the same few names come up in model after model
def camel_case(name: str) -> str:
    first, *rest = name.rstrip("_").split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


class _Names(dict[str, Any]):
    """The names that a string annotation can see. One defined later stands in as a plain class."""

    complete = True

    def __missing__(self, name: str) -> Any:
        if hasattr(builtins, name):
            return getattr(builtins, name)
        self.complete = False
        return type(name, (), {})


def _annotations(namespace: dict[str, Any]) -> dict[str, Any]:
    if sys.version_info >= (3, 14) and "__annotations__" not in namespace:
        import annotationlib

        annotate = annotationlib.get_annotate_from_class_namespace(namespace)
        return (
            annotationlib.call_annotate_function(annotate, annotationlib.Format.FORWARDREF)
            if annotate
            else {}
        )
    return dict(namespace.get("__annotations__", {}))


def _resolve(text: str, class_name: str) -> tuple[Any, bool]:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name in ("__new__", "new_class"):
        frame = frame.f_back
    names = _Names({**frame.f_globals, **frame.f_locals})
    names.pop(class_name, None)
    return eval(text, {}, names), names.complete


def _analysed(annotation: Any, where: str) -> tuple[object, Freezer | None]:
    """The value that a field of that type holds when it is left out, and its freezer."""
    try:
        return _COMMON[annotation]
    except (KeyError, TypeError):  # an `Annotated` may hold what cannot be hashed
        shape = shape_of(annotation, where)
    usual = None if shape.optional else _EMPTIES.get(shape.form, NODEFAULT)
    return usual, freezer_for(shape._replace(optional=False) if shape.optional else shape)


_COMMON: dict[Any, tuple[object, Freezer | None]] = {}
_COMMON |= {
    each: _analysed(each, "")
    for kind in (str, int, bool, datetime, tuple[str, ...], Mapping[str, str])
    for each in (kind, kind | None)
}


def _constant(value: object) -> Callable[[], object]:
    return lambda: value


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class ModelMeta(msgspec.StructMeta):
    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **options: Any) -> Any:
        annotations = _annotations(namespace)
        freezers: dict[str, tuple[object, Freezer]] = {}
        own_hook = None
        required: set[str] = set()
        for base in reversed(bases):
            required.update(getattr(base, "__required__", ()))
            freezers.update(getattr(base, "__freezers__", {}))
            own_hook = getattr(base, "__own_post_init__", None) or own_hook
        for attribute, annotation in annotations.items():
            if isinstance(annotation, str):
                annotation, complete = _resolve(annotation, name)
                if complete:  # msgspec could not see a function's local names later
                    annotations[attribute] = annotation
            if annotation is ClassVar or getattr(annotation, "__origin__", None) is ClassVar:
                continue
            usual, freezer = _analysed(annotation, f"{name}.{attribute}")
            given = namespace.get(attribute, NODEFAULT)
            required.discard(attribute)
            if given is not usual or usual is NODEFAULT:
                if _is_required(given):
                    required.add(attribute)
                if attribute not in namespace.get("__omit_default__", ()):
                    namespace[attribute] = _specifier(given, usual, freezer)
            freezers.pop(attribute, None)
            if freezer is not None:
                freezers[attribute] = (usual, freezer)
        own_hook = namespace.get("__post_init__", own_hook)
        namespace.update(__annotations__=annotations, __freezers__=freezers, __own_post_init__=own_hook)
        namespace["__required__"] = frozenset(required)
        if freezers or own_hook:
            namespace["__post_init__"] = post_init_for(freezers, own_hook)
        options = {"rename": camel_case, "gc": False, "repr_omit_defaults": True, **options}
        options.update(frozen=True, kw_only=True, omit_defaults=True)
        return super().__new__(mcs, name, bases, namespace, **options)


def _is_required(given: Any) -> bool:
    if isinstance(given, _FieldSpecifier):
        return given.default is NODEFAULT and given.default_factory is NODEFAULT
    return given is NODEFAULT


def _specifier(given: Any, usual: object, freezer: Freezer | None) -> Any:
    """The field as msgspec should see it.

    msgspec leaves a plain default off the wire, but sends one that comes from a factory. So only
    None and the empty collections stay plain. A required field that can be None or empty reads as that
    if it is absent, since Go leaves such fields out, and is always sent.
    """
    if not isinstance(given, _FieldSpecifier):
        given = field(default=given)
    if _is_required(given) and usual is not NODEFAULT:
        return field(default_factory=_constant(usual), name=given.name)
    default = given.default
    if given.default_factory is not NODEFAULT:
        if given.default_factory not in (dict, list, tuple):
            return given
        default = given.default_factory()
    if default is not NODEFAULT and default is not usual and freezer is not None:
        default = freezer(default)
    if default is NODEFAULT or default is usual:
        return field(default=usual, name=given.name)
    return field(default_factory=_constant(default), name=given.name)


# Again, because mypy would otherwise take msgspec.Struct's, which is not keyword-only.
@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Model(msgspec.Struct, metaclass=ModelMeta):
    """An immutable part of an object. `snake_case` fields are `camelCase` on the wire.

    Annotate sequences `tuple[X, ...]`, maps `Mapping[str, X]` and free-form data `Json`. Declare only
    the fields that you need: writes keep the others.
    """

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Field(NamedTuple):
    name: str
    wire_name: str
    shape: Shape
    default: Any  # NODEFAULT if an object cannot be read without the field
    required: bool  # declared with no default, and so sent even when it is None or empty


@cache
def fields_of(model: type[msgspec.Struct]) -> tuple[Field, ...]:
    """A model's fields, with forward references resolved."""
    return tuple(
        Field(
            info.name,
            info.encode_name,
            shape_of(info.type, f"{model.__name__}.{info.name}"),
            info.default if info.default_factory is NODEFAULT else info.default_factory(),
            info.name in getattr(model, "__required__", ()),
        )
        for info in msgspec.structs.fields(model)
    )
