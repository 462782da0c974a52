"""From a request's method, path and body to its answer. Whatever is not known here raises."""

from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from setpoint._client.api import APPLY, JSON_PATCH, MERGE
from setpoint._client.connection import Response
from setpoint._model.diff import patched
from setpoint._model.resource import path_of
from setpoint._model.wire import parse
from setpoint.testing._simulator.server import subresources
from setpoint.testing._simulator.server.admission import Admission
from setpoint.testing._simulator.server.errors import Refusal, Unsupported
from setpoint.testing._simulator.server.json_patch import json_patched
from setpoint.testing._simulator.server.kinds import Kind
from setpoint.testing._simulator.server.selection import Selection, selection_of
from setpoint.testing._simulator.server.storage import Stored, encode
from setpoint.testing._simulator.server.verbs import Server

# A server may ignore `limit`, and answer with one page.
_LISTING = {"labelSelector", "fieldSelector", "limit"}
_WATCHING = _LISTING | {"watch", "resourceVersion", "allowWatchBookmarks", "timeoutSeconds"}
_SUCCESS = b'{"kind":"Status","metadata":{},"status":"Success"}'
NO_SUCH_PATH = Response(404, b"404 page not found")


class Route(NamedTuple):
    api_version: str
    kind: Kind | None  # None for discovery
    namespace: str
    name: str
    subresource: str
    query: dict[str, str]

    def __str__(self) -> str:
        if self.kind is None:
            return f"the kinds of {self.api_version}"
        return f"{self.kind.name} {path_of(self.namespace, self.name)}" if self.name else self.kind.plural

    def only(self, parameters: set[str]) -> None:
        if unknown := self.query.keys() - parameters:
            raise Unsupported(f"the parameter {min(unknown)}")


@lru_cache(maxsize=4096)
def _split(url: str) -> tuple[str, list[str], dict[str, str]]:
    path, _, query = url.partition("?")
    return path, [unquote(part) for part in path.strip("/").split("/")], dict(parse_qsl(query))


def route_of(server: Server, url: str) -> Route:
    path, (root, *parts), query = _split(url)
    size = {"api": 1, "apis": 2}.get(root, 0)
    if not size or len(parts) < size:
        raise Unsupported(f"the path {path}")
    api_version, parts, namespace = "/".join(parts[:size]), parts[size:], ""
    if not parts:
        return Route(api_version, None, "", "", "", query)
    if parts[0] == "namespaces" and len(parts) > 2 and parts[2] != "status":
        namespace, parts = parts[1], parts[2:]
    kind, name, subresource = server.kinds.at(api_version, parts[0]), "".join(parts[1:2]), "/".join(parts[2:])
    if kind is None or (subresource and subresource not in subresources.subresources_of(kind)):
        raise Unsupported(f"the path {path}")
    return Route(api_version, kind, namespace, name, subresource, query)


def watch_of(route: Route) -> tuple[Selection, int]:
    """What a watch is about, and the version after which it starts."""
    route.only(_WATCHING)
    if route.kind is None or route.name or route.query.get("resourceVersion", "0") == "0":
        raise Unsupported("a watch that does not start from a list")
    return selection_of(route.kind, route.namespace, route.query), int(route.query["resourceVersion"])


def serve(
    server: Server,
    method: str,
    route: Route,
    body: bytes,
    content_type: str,
    admission: Admission | None = None,
) -> Response:
    """Raises `Unreviewed` if a webhook must be called first."""
    if route.kind is not None and not server.kinds.is_served(route.kind):
        return NO_SUCH_PATH
    try:
        if method == "GET":
            return Response(200, _read(server, route))
        server.admission, server.dry_run = admission, "dryRun" in route.query
        response = _write(server, method, route, parse(body) if body else {}, content_type)
    except Refusal as refusal:
        response = Response(refusal.code, encode(refusal.status))
    finally:
        server.admission, server.dry_run = None, False
    response.warnings = tuple(admission.warnings) if admission else ()
    return response


def _read(server: Server, route: Route) -> bytes:
    route.only({"container", "tailLines", "previous"} if route.subresource == "log" else _LISTING)
    if route.kind is None:
        served = [
            {"name": kind.plural + suffix, "kind": kind.name, "namespaced": kind.namespaced}
            for kind in server.kinds.served_in(route.api_version)
            for suffix in (("", "/status") if kind.has_status else ("",))
        ]
        return encode({"resources": served})
    if route.name:
        stored = server.get(route.kind, (route.namespace, route.name))
        if route.subresource == "log":
            return subresources.log_of(server, stored, route.query)
        return encode(subresources.scale_of(stored)) if route.subresource == "scale" else stored.raw
    selection = selection_of(route.kind, route.namespace, route.query)
    items = b",".join(each.raw for each in server.storage.all(route.kind) if selection.holds(each))
    return b'{"metadata":{"resourceVersion":"%d"},"items":[%b]}' % (server.storage.version, items)


def _write(server: Server, method: str, route: Route, body: Any, content_type: str) -> Response:
    is_moot = content_type == APPLY and route.query.get("fieldValidation") == "Ignore"
    route.only({"fieldManager", "force", "dryRun", *(["fieldValidation"] if is_moot else [])})
    kind, key, manager = (
        route.kind,
        (route.namespace, route.name),
        route.query.get("fieldManager", "setpoint"),
    )
    if (kind and kind.is_a("APIService")) or route.subresource == "log":
        raise Unsupported(f"writes of {route}")
    if kind and route.subresource == "eviction":
        subresources.evict(server, server.get(kind, key), body)
        return Response(201, _SUCCESS)
    if kind and route.subresource == "scale" and (method == "PUT" or content_type == MERGE):
        old = server.get(kind, key)
        scale = body if method == "PUT" else patched(subresources.scale_of(old), body)
        return Response(200, encode(subresources.write_scale(server, old, scale, manager)))
    if kind and method == "POST" and not route.name:
        return Response(201, server.create(kind, route.namespace, body, manager).raw)
    if kind and route.name and method == "DELETE" and not route.subresource:
        return _delete(server, server.get(kind, key), body)
    if kind and route.name and method == "PUT":
        return Response(200, server.patch(server.get(kind, key), body, manager, route.subresource).raw)
    if kind and route.name and method == "PATCH":
        if content_type == APPLY and not route.subresource:
            code = 200 if server.storage.get(kind, key) else 201
            return Response(
                code, server.apply(kind, key, body, manager, route.query.get("force") == "true").raw
            )
        if content_type in (MERGE, JSON_PATCH) and route.subresource != "scale":
            old = server.get(kind, key)
            data = patched(old.data, body) if content_type == MERGE else json_patched(old.data, body)
            return Response(200, server.patch(old, data, manager, route.subresource).raw)
    raise Unsupported(f"{method} with {content_type} on {route}")


def _delete(server: Server, old: Stored, options: dict[str, Any]) -> Response:
    if options.keys() - {"preconditions", "propagationPolicy"}:
        raise Unsupported(f"the delete options {', '.join(options)}")
    policy = options.get("propagationPolicy")
    left = server.delete(old, options.get("preconditions") or {}, policy=policy)
    return Response(200, left.raw if left else _SUCCESS)
