"""Tells the stand-in for an object that could not be converted from a real one (G9, G10)."""

from collections.abc import Callable
from typing import Any

from setpoint._model.base import Model, fields_of
from setpoint._model.errors import DecodeError
from setpoint._model.resource import Resource, Untyped, describe

ANNOTATION = "setpoint.internal/conversion"
UNFIT, INCOMPLETE = "unfit", "incomplete"  # the annotation's first key, if it marks a stand-in
_MARKS = (f'{{"{UNFIT}"', f'{{"{INCOMPLETE}"')


def refusing_stand_ins(kind: type[Model], decode: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    """A stand-in has only metadata, which a model with defaults would take for an object with those."""
    is_typed = issubclass(kind, Resource) and not issubclass(kind, Untyped)
    if not (is_typed and "." in getattr(kind, "api_version", "")):  # the group of every CRD has a dot
        return decode

    def checked(raw: bytes) -> Any:
        obj = decode(raw)
        note = obj.metadata.annotations.get(ANNOTATION)
        if note and note.startswith(_MARKS) and (note.startswith(_MARKS[1]) or _is_blank(obj)):
            raise DecodeError(
                f"{describe(obj)} could not be converted to {obj.api_version}; mend it in the version that "
                f"its annotation {ANNOTATION} names, or write it anew without that annotation"
            )
        return obj

    return checked


def _is_blank(obj: Resource) -> bool:
    fields = [each for each in fields_of(type(obj)) if each.name not in ("metadata", "status")]
    return all(getattr(obj, each.name) == each.default for each in fields)
