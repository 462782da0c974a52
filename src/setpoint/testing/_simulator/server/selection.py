"""Which objects a list or watch is about, and what a change looks like through it."""

import re
from typing import NamedTuple

from setpoint._model.field_selectors import Fields, has_fields
from setpoint._model.selectors import Term, satisfies
from setpoint.testing._simulator.server.errors import Unsupported, bad_request
from setpoint.testing._simulator.server.kinds import Kind
from setpoint.testing._simulator.server.storage import Change, Stored

_TERM = re.compile(r"(!?)([-\w./]+)(?:(==?|!=)([-\w.]*)| (in|notin) \(([-\w.,]*)\))?(?:,|$)")
_FIELD = re.compile(r"([\w.]+)==?((?:[^\\,=]|\\.)*)(?:,|$)")

_ABOUT = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
SELECTABLE = {
    "CertificateSigningRequest": ("spec.signerName",),
    "Event": (*(f"involvedObject.{key}" for key in _ABOUT), "reason", "reportingComponent", "source", "type"),
    "Job": ("status.successful",),
    "Namespace": ("status.phase",),
    "Node": ("spec.unschedulable",),
    "Pod": (
        *(f"spec.{key}" for key in ("nodeName", "restartPolicy", "schedulerName", "serviceAccountName")),
        *("spec.hostNetwork", "status.phase", "status.podIP", "status.nominatedNodeName"),
    ),
    "ReplicationController": ("status.replicas",),
    "ResourceSlice": ("spec.nodeName", "spec.driver"),
    "Secret": ("type",),
    "Service": ("spec.clusterIP", "spec.type"),
}
"""Besides the name and namespace. Discovery does not list them."""


class Selection(NamedTuple):
    kind: Kind
    namespace: str
    name: str | None
    terms: tuple[Term, ...]
    fields: Fields = ()

    def holds(self, stored: Stored | None) -> bool:
        return (
            stored is not None
            and stored.kind is self.kind
            and self.namespace in ("", stored.key[0])
            and self.name in (None, stored.key[1])
            and satisfies(stored.meta.get("labels", {}), self.terms)
            and has_fields(self.kind.name, stored.data, self.fields)
        )

    def event(self, change: Change) -> bytes | None:
        """The line that a watch gets, if any."""
        if self.kind.stored_as is not None:
            change = Change(change.version, *(each and each.seen_as(self.kind) for each in change[1:]))
        if change.new is not None and self.holds(change.new):
            what, stored = b"MODIFIED" if self.holds(change.old) else b"ADDED", change.new
        elif change.old is not None and self.holds(change.old):
            what, stored = b"DELETED", change.old.with_meta(resourceVersion=str(change.version))
        else:
            return None
        return b'{"type":"%b","object":%b}' % (what, stored.raw)


def selection_of(kind: Kind, namespace: str, query: dict[str, str]) -> Selection:
    matches = list(_FIELD.finditer(text := query.get("fieldSelector", "")))
    if "".join(each[0] for each in matches) != text:
        raise Unsupported(f"the field selector {text}")
    fields = {each[1]: re.sub(r"\\(.)", r"\1", each[2]) for each in matches}
    name = fields.pop("metadata.name", None)
    selectable = SELECTABLE.get(kind.name, ()) if kind.builtin else kind.selectable
    for path in fields:
        if selectable is not None and path not in (*selectable, *["metadata.namespace"] * kind.namespaced):
            raise bad_request(f"field label not supported: {path}")
    return Selection(kind, namespace, name, _terms(query.get("labelSelector", "")), tuple(fields.items()))


def _terms(text: str) -> tuple[Term, ...]:
    terms: list[Term] = []
    at = 0
    while at < len(text):
        if not (match := _TERM.match(text, at)):
            raise Unsupported(f"the label selector {text}")
        negated, key, sign, value, word, values = match.groups()
        if sign or word:
            operator = "NotIn" if sign == "!=" or word == "notin" else "In"
            terms.append((key, operator, frozenset([value] if sign else values.split(","))))
        else:
            terms.append((key, "DoesNotExist" if negated else "Exists", frozenset()))
        at = match.end()
    return tuple(terms)
