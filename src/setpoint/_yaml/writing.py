"""YAML that every reader takes for the same values."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from setpoint._yaml.scalars import WORDS

# PyYAML quotes only what PyYAML would retype, and Go also retypes `y`, `1e3` and `0o10`.
_PLAIN = re.compile(r"(--)?[A-Za-z][ -~]*")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    plain = _PLAIN.fullmatch(text) and text.lower() not in WORDS
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain else '"')


def _row(dumper: _Dumper, items: Iterable[Any]) -> yaml.SequenceNode:
    items = list(items)
    short = all(isinstance(each, str) and re.fullmatch(r"[-\w./]*", each) for each in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, short and len(str(items)) < 80)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _row)
_Dumper.add_representer(tuple, _row)


def to_yaml(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=1 << 30)
