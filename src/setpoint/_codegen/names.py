"""Python names for the names in a schema."""

import keyword
import re
import unicodedata
from collections.abc import Container, Iterable

from setpoint._model.base import camel_case

_WORD = re.compile(r"IPv[46]|API(?=V[0-9])|[A-Z]{2,}s(?![a-z])|[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z0-9]+")

# A field with one of these names would hide, inside its class, something that later fields need.
_NEEDED = {"bool", "bytes", "datetime", "field", "float", "int", "str", "tuple", "mro", "self"}
_LOOKS_LIKE_A_DIGIT = "l"


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode())


def snake_case(wire_name: str) -> str:
    name = "_".join(_words(wire_name)).lower() or "unnamed"
    if name[0].isdigit():
        return f"n_{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in _NEEDED or name == _LOOKS_LIKE_A_DIGIT else name


def pascal_case(text: str) -> str:
    name = "".join(word[0].upper() + word[1:] for word in _words(text)) or "Unnamed"
    return f"N{name}" if name[0].isdigit() else name


def singular(name: str) -> str:
    """What to call one item of the collection `name`."""
    for ending, replacement in (("ies", "y"), ("sses", "ss"), ("tuses", "tus"), ("ches", "ch"), ("xes", "x")):
        if name.endswith(ending):
            return name.removesuffix(ending) + replacement
    return name[:-1] if re.search(r"..(?<![sui])s$", name) else name


def field_names(wire_names: Iterable[str], reserved: Container[str] = ()) -> dict[str, str]:
    """A distinct name for each field. Of two that collide, the one in plain camelCase keeps the name."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for wire_name in sorted(wire_names, key=lambda each: (camel_case(snake_case(each)) != each, each)):
        name = snake_case(wire_name)
        names[wire_name] = first_free([f"{name}_" if name in reserved else name], taken, "_")
        taken.add(names[wire_name])
    return names


def first_free(candidates: list[str], taken: Container[str], joint: str = "") -> str:
    """The first candidate that is not taken, or else the last with a number."""
    for name in candidates:
        if name not in taken:
            return name
    number = 2
    while (name := f"{candidates[-1].rstrip('_')}{joint}{number}") in taken:
        number += 1
    return name
