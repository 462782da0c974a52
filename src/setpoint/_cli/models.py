"""`setpoint models`."""

import argparse
import sys
from collections.abc import Sequence

from setpoint._codegen.custom import module_for
from setpoint._codegen.definitions import definitions_in
from setpoint._model.errors import UsageError
from setpoint._model.resource import untyped
from setpoint._model.wire import to_dict
from setpoint._yaml.documents import Document, read_documents


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint models",
        usage="setpoint models FILE... | --from-cluster [NAME...]",
        description="Write typed models for CustomResourceDefinitions, on standard output.",
    )
    parser.add_argument("files", metavar="FILE", nargs="*", help="YAML or JSON; - is standard input")
    parser.add_argument(
        "--from-cluster",
        metavar="NAME",
        nargs="*",
        help="the cluster's CRDs: all, or those of a name or group",
    )
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: as kubectl finds it")
    parser.add_argument("--context", metavar="NAME", help="the kubeconfig's context")
    options = parser.parse_intermixed_args(arguments)
    if bool(options.files) == (options.from_cluster is not None):
        parser.error("give either files or --from-cluster")
    if options.files:
        documents = list(read_documents(options.files))
    else:
        import asyncio

        documents = asyncio.run(_from_cluster(options))
    definitions = [each for each in definitions_in(documents) if each.versions]
    if not definitions:
        where = (
            ", ".join("standard input" if each == "-" else each for each in options.files) or "the cluster"
        )
        raise UsageError(f"found no CustomResourceDefinition with a served version in {where}")
    sys.stdout.flush()
    sys.stdout.buffer.write(module_for(definitions).encode())  # Python source is UTF-8, whatever the locale
    return 0


async def _from_cluster(options: argparse.Namespace) -> list[Document]:
    from setpoint._client.client import Client

    async with Client(kubeconfig=options.kubeconfig, context=options.context) as client:
        found = await client.list(
            untyped("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)
        )
    chosen = set() if options.from_cluster else {each.metadata.name for each in found}
    for name in options.from_cluster:
        matching = {
            each.metadata.name for each in found if name in (each.metadata.name, each.body["spec"]["group"])
        }
        if not matching:
            raise UsageError(f"the cluster has no CRD or group named {name}; `kubectl get crds` lists them")
        chosen |= matching
    return [
        Document(to_dict(each), f"the CRD {each.metadata.name}")
        for each in found
        if each.metadata.name in chosen
    ]
