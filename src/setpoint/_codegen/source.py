"""A module of models, and its Python source. All text from a schema enters the source through here."""

import re
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from setpoint._model.base import camel_case

HOMES = {
    "Mapping": "collections.abc",
    "datetime": "datetime",
    "Annotated": "typing",
    "MicroTime": "setpoint._model.annotations",
    **dict.fromkeys(("Condition", "Json", "LabelSelector", "LabelSelectorRequirement", "Model"), "setpoint"),
    **dict.fromkeys(("ObjectMeta", "OwnerReference", "Quantity", "Resource", "field"), "setpoint"),
}
"""Where the names that generated code uses are imported from."""

_PROSE_WIDTH = 74
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212", "''\"\"-----")


class Attribute(NamedTuple):
    name: str
    wire_name: str
    annotation: str
    default: str | None  # as source; None if the field is required
    doc: str = ""


class Class(NamedTuple):
    name: str
    base: str
    attributes: tuple[Attribute, ...]
    keywords: tuple[tuple[str, str | bool], ...] = ()
    doc: str = ""


def render(doc: str, classes: Iterable[Class], homes: Mapping[str, str] = HOMES) -> str:
    """The source of a module. A class may use those before it, and itself."""
    classes = list(classes)
    head = f"{_docstring(doc, '')}\n\n{_imports(classes, homes)}"
    return "\n\n\n".join([head, *map(_class, classes)]) + "\n"


def _names_in(annotation: str) -> list[str]:
    return re.findall(r"\w+", annotation)


def _is_renamed(attribute: Attribute) -> bool:
    return camel_case(attribute.name) != attribute.wire_name


def _imports(classes: list[Class], homes: Mapping[str, str]) -> str:
    attributes = [attribute for each in classes for attribute in each.attributes]
    used = {each.base for each in classes} | {n for each in attributes for n in _names_in(each.annotation)}
    if any(map(_is_renamed, attributes)):
        used.add("field")
    wanted = defaultdict(list)
    for name in sorted(used & homes.keys(), key=lambda name: (name.islower(), name.lower())):
        wanted[homes[name]].append(name)
    standard: list[str] = []
    ours: list[str] = []
    for home, names in sorted(wanted.items()):
        line = f"from {home} import {names[0] if len(names) == 1 else _bracketed(names)}"
        (ours if home.startswith("setpoint") else standard).append(line)
    return "\n\n".join("\n".join(section) for section in (standard, ours) if section)


def _class(model: Class) -> str:
    arguments = [model.base, *(f"{key}={_literal(value)}" for key, value in model.keywords)]
    blocks = [_docstring(model.doc, "    ")] if model.doc else []
    fields = "\n".join(_attribute(each, model.name) for each in model.attributes).rstrip()
    if fields or not blocks:
        blocks.append(fields or "    pass")
    bases = _bracketed(arguments) if model.keywords else f"({model.base})"
    return f"class {model.name}{bases}:\n" + "\n\n".join(blocks)


def _attribute(attribute: Attribute, owner: str) -> str:
    annotation, default = attribute.annotation, attribute.default
    line = f"    {attribute.name}: {_literal(annotation) if owner in _names_in(annotation) else annotation}"
    if _is_renamed(attribute):
        # msgspec takes `{}` as a plain default only.
        given = {None: [], "{}": ["default_factory=dict"]}.get(default, [f"default={default}"])
        line += " = field" + _bracketed([*given, f"name={_literal(attribute.wire_name)}"], "    ")
    elif default is not None:
        line += f" = {default}"
    return line + (f"\n{_docstring(attribute.doc, '    ')}\n" if attribute.doc else "")


def _bracketed(items: list[str], indent: str = "") -> str:
    """One item a line with a last comma, which formatters leave alone at any line length."""
    return "(\n" + "".join(f"{indent}    {each},\n" for each in items) + f"{indent})"


def _literal(value: str | bool) -> str:
    if isinstance(value, bool):
        return str(value)
    return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def _docstring(text: str, indent: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)  # linters distrust look-alikes
    text = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    text = text.replace("\\", "\\\\").replace('"""', '""\\"') or "No description."
    lines = textwrap.wrap(text, _PROSE_WIDTH, break_on_hyphens=False, break_long_words=False)
    if len(lines) == 1 and text == text.strip('"'):
        return f'{indent}"""{text}"""'
    return "\n".join(indent + line for line in ('"""', *lines, '"""'))
