"""`setpoint manifests`."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from setpoint._cli import address, target
from setpoint._codegen.crds import crds_for, home_of, own_models
from setpoint._codegen.deployment import Installation, manifests_for
from setpoint._codegen.rbac import is_ours
from setpoint._manager.operator import Operator
from setpoint._model.errors import UsageError
from setpoint._model.names import DNS_SUBDOMAIN
from setpoint._model.resource import AnyKind
from setpoint._spec.options import options_from
from setpoint._yaml.writing import to_yaml


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint manifests",
        description="Print an operator's CRDs, RBAC and Deployment, for `kubectl apply --server-side -f -`.",
    )
    parser.add_argument("--deploy-image", metavar="IMAGE", type=_image, help="holds setpoint and TARGET")
    parser.add_argument(
        "--deploy-namespace",
        metavar="NS",
        type=address.namespace,
        help="default: the operator's name, and -system",
    )
    parser.add_argument(
        "--skip-namespaces", action="store_true", help="print no Namespace: something else manages them"
    )
    address.add_watch_namespace(parser)
    address.add_scaling_flags(parser)
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument(
        "--env", metavar="K=V", type=_variable, **repeated, help="a variable of the Deployment"
    )
    parser.add_argument(
        "--env-from-secret",
        metavar="NAME",
        type=_secret,
        **repeated,
        help="a Secret whose keys are variables",
    )
    parser.add_argument("--crds-only", action="store_true", help="print just the CRDs; needs no image")
    operator, options, flags = target.parse(parser, arguments)
    if not (operator._spec.controllers or operator._spec.webhook_titles):
        raise UsageError(f"{options.target} has no controller; import the module that defines them")
    # An operator's own flag may have taken the place of any of these.
    watched = (
        getattr(options, "watch_namespaces", None) or operator._spec.defaults.get("watch_namespaces") or ()
    )
    env, secrets = getattr(options, "env", ()), getattr(options, "env_from_secret", ())
    if getattr(options, "crds_only", False):
        if env or secrets:
            parser.error("--crds-only prints no Deployment, so --env and --env-from-secret have no effect")
        if not (crds := crds_for(operator, options.deploy_namespace)):
            raise UsageError(
                f"{options.target} has no CRD: none of its controllers runs on a kind of its own"
            )
        sys.stdout.write(to_yaml(crds))
        return 0
    if options.deploy_image is None:
        parser.error("the following arguments are required: --deploy-image")
    namespace = options.deploy_namespace or home_of(operator)
    inside = _in_image(options.target)
    given = {name: getattr(options, name, None) for name in ("watch_label_selector", "shards", "lease_name")}
    flags += [f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value is not None]
    run = options_from(operator._spec.defaults, {**given, "leader_elect": True}, as_flags=True)
    objects = manifests_for(
        operator,
        Installation(
            options.deploy_image, namespace, [inside, *flags], list(dict.fromkeys(watched)), env, secrets, run
        ),
    )
    notes = list(_notes(operator))
    if inside != options.target:
        notes.append(f"The image must hold {inside.partition(':')[0]} in its working folder.")
    sys.stdout.write("".join(map(_comment, notes)))
    sys.stdout.write(to_yaml(o for o in objects if o["kind"] != "Namespace" or not options.skip_namespaces))
    return 0


def _comment(text: str) -> str:
    return f"# {text.encode('unicode_escape').decode()}\n"


def _image(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an image; write one like example.com/pages:1.0")
    return text


def _variable(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not (sign and re.fullmatch(r"[-._A-Za-z][-.\w]*", name, re.ASCII)):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, as in LOG_LEVEL=debug")
    return name, value


def _secret(text: str) -> str:
    if not re.fullmatch(DNS_SUBDOMAIN, text):
        raise argparse.ArgumentTypeError(
            f"{text!r} cannot name a Secret; use lower-case letters, digits, - and ."
        )
    return text


def _in_image(name: str) -> str:
    """TARGET as the container will find it: a path that leaves the project means nothing there."""
    source, colon, attribute = name.partition(":")
    path = Path(source)
    if not source.endswith(".py") or not (path.is_absolute() or ".." in path.parts):
        return name
    path, here = path.resolve(), Path.cwd().resolve()
    return (path.relative_to(here).as_posix() if path.is_relative_to(here) else path.name) + colon + attribute


def _notes(operator: Operator) -> Iterator[str]:
    """What is left out on purpose, and how to have it."""
    declarations = operator._spec.controllers
    own = {each.own._kind for each in declarations if each.own}
    written = {scope._kind for each in declarations for scope in each.writes if not scope._remote}
    read = {scope._kind for each in declarations for scope in each.reads if not scope._remote}
    if operator._spec.webhook_titles:
        yield "The image must hold setpoint's `webhooks` extra."
    if AnyKind in read | written and not operator._spec.rules:
        yield "AnyKind gets no rights by itself. Give them as Operator(name, rules=[...])."
    read, written = read - {AnyKind}, written - {AnyKind}
    for name in sorted({kind.kind for kind in own if not is_ours(kind)} - {kind.kind for kind in written}):
        yield f"{name} objects may be changed. To create or delete them, list the kind in writes=."
    defined = {models[0].kind for models in own_models(operator).values()} | {kind.kind for kind in own}
    for name in sorted({kind.kind for kind in read | written if is_ours(kind)} - defined):
        yield f"{name} gets no CRD, since no controller runs on it. If it is not yours, say external=True."
