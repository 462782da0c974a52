"""A request to the API server, taken apart so that a plan can tell which object it is about."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode

from setpoint._client.api import APPLY

Json = dict[str, Any]

_PATH = re.compile(
    r"(?P<root>/api/[^/]+|/apis/[^/]+/[^/]+)(?:/namespaces/(?P<namespace>[^/]+)(?=/(?!status$|finalize$)))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>.+))?)?"
)


class Place(NamedTuple):
    """One object in one API version or, with no name, a collection."""

    root: str
    plural: str
    namespace: str = ""
    name: str = ""

    @property
    def path(self) -> str:
        steps = (*(("namespaces", self.namespace) if self.namespace else ()), self.plural, self.name)
        return "/".join([self.root, *(quote(step, safe=":") for step in steps if step)])

    @property
    def api_version(self) -> str:
        return self.root.split("/", 2)[2]

    @property
    def collection(self) -> "Place":
        return self._replace(name="")


class Request(NamedTuple):
    method: str
    place: Place
    subresource: str = ""
    query: Mapping[str, str] = {}
    body: bytes = b""
    content_type: str = ""

    @property
    def path(self) -> str:
        suffix = f"/{self.subresource}" if self.subresource else ""
        return self.place.path + suffix + (f"?{urlencode(self.query)}" if self.query else "")

    @property
    def is_apply(self) -> bool:
        return self.content_type == APPLY

    @property
    def manager_only(self) -> dict[str, str]:
        """The query for another verb that stands in for this one."""
        return {name: value for name, value in self.query.items() if name == "fieldManager"}


def request_from(method: str, target: str, body: bytes, content_type: str) -> Request | None:
    """None if it is about no kind, as discovery is."""
    path, _, query = target.partition("?")
    if (found := _PATH.fullmatch(path)) is None:
        return None
    namespace, name = (unquote(found[part] or "") for part in ("namespace", "name"))
    place = Place(found["root"], found["plural"], namespace, name)
    return Request(method, place, found["subresource"] or "", dict(parse_qsl(query)), body, content_type)
