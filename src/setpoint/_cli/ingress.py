"""`setpoint ingress render`. To start quickly, it imports no client and no runtime."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from setpoint._model.errors import DecodeError, UsageError
from setpoint._model.replace import replace
from setpoint._model.resource import Resource
from setpoint._model.wire import from_dict, to_dict
from setpoint._yaml.documents import Document, read_documents
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import names, render
from setpoint.operators.ingress.api import IngressController, Misconfigured
from setpoint.operators.ingress.config_api import (
    DNS,
    APIServer,
    Infrastructure,
    IngressConfig,
    Network,
    Proxy,
)
from setpoint.operators.ingress.ignored import ignored_fields
from setpoint.operators.ingress.platform import Platform, platform_of
from setpoint.operators.ingress.router import router_of
from setpoint.operators.ingress.settings import settings_from

R = TypeVar("R", bound=Resource)

_NO_IMAGE = "ROUTER_IMAGE"


def _parsers() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    parser = argparse.ArgumentParser(
        prog="setpoint ingress", description="The ingress operator, with no cluster."
    )
    about = "print the objects that an IngressController would get"
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    command = commands.add_parser(
        "render",
        help=about,
        description=about[0].upper() + about[1:] + ".",
        argument_default=argparse.SUPPRESS,
    )
    add = command.add_argument
    add(
        "files",
        metavar="FILE",
        nargs="+",
        help="the IngressController, the cluster's config objects, and perhaps the Service router-NAME, "
        "as YAML or JSON; - is standard input",
    )
    add("-o", "--output", choices=("yaml", "json"), default="yaml")
    add("--image", default=_NO_IMAGE, help="the router's image")
    add("--haproxy-image", metavar="VERSION=IMAGE", action="append", help="repeats")
    add("--default-haproxy-version", metavar="VERSION", help="required with --haproxy-image")
    add("--deprecated-haproxy-version", metavar="VERSION", action="append", help="repeats; default: 2.8")
    add("--canary-image", metavar="IMAGE", help="as for `run`; the canary's objects are not printed")
    return parser, command


def main(arguments: Sequence[str]) -> int:
    parser, command = _parsers()
    # Only a parser without subcommands takes files on both sides of a flag.
    is_render = list(arguments[:1]) == ["render"]
    options = vars(
        command.parse_intermixed_args(arguments[1:]) if is_render else parser.parse_args(arguments)
    )
    files, output = options.pop("files"), options.pop("output")
    flags: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
    try:
        settings = settings_from(**flags)
    except ValueError as error:
        raise UsageError(str(error)) from None

    given = _Input(files)
    ic, document = given.controller()
    platform = given.platform()
    existing = given.one(Service, names.router(ic.metadata.name))
    for skipped in given.unused:
        _warn(f"{skipped.where}: skipped, since no router depends on it")
    now = datetime.now(UTC)
    try:
        objects = render.settled(ic, platform, settings, existing, now)
    except Misconfigured as error:
        raise UsageError(f"{document.where}: {error}") from None
    ic = render.admitted(ic, platform, settings, now)
    if ic.status and ic.status.domain:
        for sentence in ignored_fields(router_of(ic, platform, settings), document.data.get("spec")):
            _warn(f"{document.where}: {sentence}")

    plain = [to_dict(each) for each in objects]
    if output == "json":
        print(json.dumps(plain, indent=2))
    else:
        from setpoint._yaml.writing import to_yaml

        sys.stdout.write(to_yaml(plain))
    return 0


def _warn(text: str) -> None:
    print(f"setpoint: warning: {text}", file=sys.stderr)


class _Input:
    """The user's documents. Each is taken out of `unused` as it is asked for."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.unused = list(read_documents(paths))
        self._files = ", ".join("standard input" if path == "-" else path for path in paths)

    def controller(self) -> tuple[IngressController, Document]:
        document = self._take(IngressController, None)
        if document is None:
            raise self._missing(
                IngressController, "kubectl -n openshift-ingress-operator get ingresscontroller default"
            )
        ic = _decode(IngressController, document)
        if not ic.metadata.name:
            raise UsageError(f"{document.where}: metadata.name: is missing")
        meta = replace(ic.metadata, namespace=ic.metadata.namespace or names.OPERATOR_NAMESPACE)
        return replace(ic, metadata=meta), document

    def platform(self) -> Platform:
        config, infrastructure = self.one(IngressConfig), self.one(Infrastructure)
        if config is None or infrastructure is None:
            kind = Infrastructure if config else IngressConfig
            raise self._missing(kind, f"kubectl get {kind.plural}.config.openshift.io {names.CONFIG}")
        return platform_of(
            config, infrastructure, self.one(APIServer), self.one(DNS), self.one(Network), self.one(Proxy)
        )

    def one(self, kind: type[R], name: str = names.CONFIG) -> R | None:
        document = self._take(kind, name)
        return document and _decode(kind, document)

    def _take(self, kind: type[Resource], name: str | None) -> Document | None:
        found = [each for each in self.unused if _is(each.data, kind, name)]
        self.unused = [each for each in self.unused if not _is(each.data, kind, name)]
        for other in found[1:]:
            if other.data != found[0].data:
                raise UsageError(f"{other.where}: is a second {kind.kind}, after {found[0].where}; keep one")
        return found[0] if found else None

    def _missing(self, kind: type[Resource], command: str) -> UsageError:
        return UsageError(
            f"found no {kind.kind} of {kind.api_version} in {self._files}; "
            f"add the output of `{command} -o yaml`"
        )


def _is(data: Mapping[str, Any], kind: type[Resource], name: str | None) -> bool:
    meta = data.get("metadata")
    is_named = name is None or (isinstance(meta, Mapping) and meta.get("name") == name)
    return is_named and (data.get("kind"), data.get("apiVersion", kind.api_version)) == (
        kind.kind,
        kind.api_version,
    )


def _decode(kind: type[R], document: Document) -> R:
    try:
        return from_dict(kind, document.data)
    except DecodeError as error:
        raise UsageError(f"{document.where}: {error}") from None
