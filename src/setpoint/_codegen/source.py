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
    "MicroTime": "setpoint._model.annotations",
    **dict.fromkeys(("Condition", "Json", "LabelSelector", "LabelSelectorRequirement", "Model"), "setpoint"),
    **dict.fromkeys(("ObjectMeta", "OwnerReference", "Quantity", "Resource", "field"), "setpoint"),
}
"""Where the names that generated code uses are imported from."""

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


def render(doc: str, classes: Iterable[Class], width: int, homes: Mapping[str, str] = HOMES) -> str:
    """Source that ruff's formatter leaves as it is. A class may use those before it, and itself."""
    classes = list(classes)
    parts = [_docstring(doc, "", width) + "\n\n" + _imports(classes, homes, width)]
    return "\n\n\n".join(parts + [_class(each, width) for each in classes]) + "\n"


def _names_in(annotation: str) -> list[str]:
    return re.findall(r"\w+", annotation)


def _is_renamed(attribute: Attribute) -> bool:
    return camel_case(attribute.name) != attribute.wire_name


def _imports(classes: list[Class], homes: Mapping[str, str], width: int) -> str:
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
        line = f"from {home} import {', '.join(names)}"
        if len(line) > width:
            line = _exploded(f"from {home} import ", names, "", "")
        (ours if home.startswith("setpoint") else standard).append(line)
    return "\n\n".join("\n".join(section) for section in (standard, ours) if section)


def _class(model: Class, width: int) -> str:
    arguments = [model.base, *(f"{key}={_literal(value)}" for key, value in model.keywords)]
    blocks = [_docstring(model.doc, "    ", width)] if model.doc else []
    fields = "\n".join(_attribute(each, model.name, width) for each in model.attributes).rstrip()
    if fields or not blocks:
        blocks.append(fields or "    pass")
    return _call(f"class {model.name}", arguments, ":", "", width) + "\n" + "\n\n".join(blocks)


def _attribute(attribute: Attribute, owner: str, width: int) -> str:
    annotation = attribute.annotation
    head = f"{attribute.name}: {_literal(annotation) if owner in _names_in(annotation) else annotation}"
    if _is_renamed(attribute):
        # msgspec takes `{}` as a plain default only.
        default = {None: [], "{}": ["default_factory=dict"]}.get(
            attribute.default, [f"default={attribute.default}"]
        )
        line = _call(
            f"{head} = field", [*default, f"name={_literal(attribute.wire_name)}"], "", "    ", width
        )
    else:
        line = f"    {head}" + ("" if attribute.default is None else f" = {attribute.default}")
    return line + ("\n" + _docstring(attribute.doc, "    ", width) + "\n" if attribute.doc else "")


def _call(head: str, arguments: list[str], tail: str, indent: str, width: int) -> str:
    line = f"{indent}{head}({', '.join(arguments)}){tail}"
    return line if len(line) <= width else _exploded(head, arguments, tail, indent)


def _exploded(head: str, arguments: list[str], tail: str, indent: str) -> str:
    """One argument a line. The last comma keeps it so, whatever line length the formatter is given."""
    return f"{indent}{head}(\n" + "".join(f"{indent}    {each},\n" for each in arguments) + f"{indent}){tail}"


def _literal(value: str | bool) -> str:
    if isinstance(value, bool):
        return str(value)
    return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def _docstring(text: str, indent: str, width: int) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)  # linters distrust look-alikes
    text = "".join(each if each.isprintable() else " " for each in text)
    text = " ".join(text.split())
    # A character outside ASCII may take two columns, and an escape takes two.
    room = width - len(indent) - 7
    narrow = not text.isascii() or "\\" in text or '"""' in text
    lines = textwrap.wrap(text, room // 2 if narrow else room, break_on_hyphens=False, break_long_words=False)
    lines = lines or ["No description."]
    lines = [line.replace("\\", "\\\\").replace('"""', '""\\"') for line in lines]
    body = " " * lines[0].startswith('"') + f"\n{indent}".join(lines)
    if len(lines) > 1:
        return f'{indent}"""{body}\n{indent}"""'
    return f'{indent}"""{body}{" " * body.endswith(chr(34))}"""'
