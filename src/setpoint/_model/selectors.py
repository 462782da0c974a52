"""Label selectors."""

import re
from collections.abc import Mapping
from functools import lru_cache

from setpoint._model.base import Model
from setpoint._model.errors import UsageError
from setpoint._model.names import DNS_SUBDOMAIN, QUALIFIED_NAME

_KEY = re.compile(rf"((?=[^/]{{1,253}}/){DNS_SUBDOMAIN}/)?{QUALIFIED_NAME}")
_TERM = (
    r"\s*(?:!\s*(?P<absent>[-\w./]+)|(?P<key>[-\w./]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[-\w.]*)|\s+(?P<word>in|notin)\s*\((?P<values>[-\w.,\s]*)\))?)"
    r"\s*(?:,(?!\s*$)|$)"
)
_VALUE = re.compile(rf"({QUALIFIED_NAME})?")


class LabelSelectorRequirement(Model):
    """One term of a selector. `operator` is In, NotIn, Exists or DoesNotExist."""

    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Model):
    """Selects objects whose labels meet every term. An empty selector selects all.

    `str(selector)` is the form that kubectl takes. A selector that Kubernetes would refuse raises
    `ValueError` when it is used.
    """

    match_labels: Mapping[str, str] = {}
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return satisfies(labels, terms_of(self))

    def __str__(self) -> str:
        return ",".join(_text(*term) for term in terms_of(self))


Labels = Mapping[str, str] | LabelSelector | str
Term = tuple[str, str, frozenset[str]]
"""Key, operator and values."""


def as_selector(labels: Labels | None) -> LabelSelector | None:
    """One form for a `labels=` argument. None stands for "everything"."""
    if labels is None:
        return None
    if isinstance(labels, str):
        labels = _parsed(labels)
    elif isinstance(labels, Mapping):
        labels = LabelSelector(match_labels=labels)
    if not isinstance(labels, LabelSelector):
        raise UsageError(
            f'labels= takes a mapping such as {{"app": "web"}}, a string or a LabelSelector, not {labels!r}'
        )
    return labels if terms_of(labels) else None


@lru_cache(maxsize=1024)
def _parsed(text: str) -> LabelSelector:
    """A selector in the form that kubectl takes."""
    terms, at = [], 0
    while text[at:].strip():
        if not (match := re.compile(_TERM).match(text, at)):
            raise UsageError(f"{text!r} is not a label selector; write one like 'app=web,tier in (a,b),!old'")
        if match["sign"] or match["word"]:
            operator = "NotIn" if match["sign"] == "!=" or match["word"] == "notin" else "In"
            values = tuple(each.strip() for each in (match["value"] or match["values"] or "").split(","))
        else:
            operator, values = "DoesNotExist" if match["absent"] else "Exists", ()
        key = match["absent"] or match["key"]
        terms.append(LabelSelectorRequirement(key=key, operator=operator, values=values))
        at = match.end()
    return LabelSelector(match_expressions=tuple(terms))


@lru_cache(maxsize=1024)
def terms_of(selector: LabelSelector) -> tuple[Term, ...]:
    terms = [(key, "In", frozenset([value])) for key, value in selector.match_labels.items()]
    terms += [(term.key, term.operator, frozenset(term.values)) for term in selector.match_expressions]
    for key, operator, values in terms:
        if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise UsageError(f"{operator!r} is no selector operator; use In, NotIn, Exists or DoesNotExist")
        if bool(values) != (operator in ("In", "NotIn")):
            raise UsageError(f"selector term {key} {operator} {'takes no' if values else 'needs'} values")
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            raise UsageError(f"{key!r} is not a label key; write one like app or example.com/tier")
        for value in values:
            if not (isinstance(value, str) and _VALUE.fullmatch(value)):
                raise UsageError(f"{value!r} is not a label value: use up to 63 letters, digits and -_.")
    return tuple(sorted(terms, key=lambda term: (term[0], term[1], sorted(term[2]))))


def are_valid(labels: Mapping[str, str], annotations: Mapping[str, str]) -> bool:
    """Whether Kubernetes allows these keys, and these labels' values."""
    keys = (*labels, *map(str.lower, annotations))
    is_text = all(isinstance(each, str) for each in annotations.values())
    return is_text and all(map(_KEY.fullmatch, keys)) and all(map(_VALUE.fullmatch, labels.values()))


def satisfies(labels: Mapping[str, str], terms: tuple[Term, ...]) -> bool:
    for key, operator, values in terms:
        held = labels.get(key) in values if values else key in labels
        if held != (operator in ("In", "Exists")):
            return False
    return True


def _text(key: str, operator: str, values: frozenset[str]) -> str:
    if not values:
        return key if operator == "Exists" else f"!{key}"
    if len(values) == 1:
        return f"{key}{'=' if operator == 'In' else '!='}{min(values)}"
    return f"{key} {operator.lower()} ({','.join(sorted(values))})"
