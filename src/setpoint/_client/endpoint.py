"""Where a kind lives on the server, and the checks on how one of its objects is named."""

import re
from functools import lru_cache
from urllib.parse import quote

from msgspec import Struct

from setpoint._client.entry import Key
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource

_is_plain = re.compile(r"[a-z0-9][-a-z0-9.]*").fullmatch


@lru_cache(maxsize=256)  # a pass writes to few names, and mostly more than once
def _segment(text: str) -> str:
    if _is_plain(text):
        return text
    if text in (".", "..") or "/" in text or "%" in text:
        raise UsageError(
            f"{text!r} cannot name an object or namespace: leave out / and %, and use namespace="
        )
    return quote(text, safe=":")


class Endpoint(Struct, frozen=True):
    root: str
    plural: str
    namespaced: bool
    has_status: bool
    is_stored: bool = True  # a review is not: it is a question, and the answer to its create is all there is
    short_names: tuple[str, ...] = ()

    def collection(self, namespace: str | None) -> str:
        if namespace:
            return f"{self.root}/namespaces/{_segment(namespace)}/{self.plural}"
        return f"{self.root}/{self.plural}"

    def item(self, key: Key) -> str:
        return f"{self.collection(key[0])}/{_segment(key[1])}"


def check_namespace(kind: type[Resource], namespace: str | None) -> None:
    if namespace and not kind.namespaced:
        raise UsageError(
            f"{kind.kind} is cluster-scoped, but was given namespace {namespace!r}; leave it out"
        )


def checked_key(kind: type[Resource], name: str, namespace: str | None) -> Key:
    if not name or not isinstance(name, str):
        raise UsageError(f"a {kind.kind} needs a name, but got {name!r}; pass one")
    if not kind.namespaced:
        check_namespace(kind, namespace)
        return "", name
    if not namespace:
        raise UsageError(f"{kind.kind} is namespaced, but {name!r} was given no namespace; pass namespace=")
    return namespace, name
