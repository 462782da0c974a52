"""Installs CRDs from models or files."""

import asyncio
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from setpoint._client.client import Client
from setpoint._client.errors import ApiError
from setpoint._model.errors import UsageError
from setpoint._model.joining import joined_crd, needs_converting
from setpoint._model.resource import Resource, require_kind, untyped
from setpoint._model.versions import crd_name
from setpoint._webhooks.configurations import Definition, Service, conversion
from setpoint._webhooks.definitions import client_config_of

Source = type[Resource] | str | os.PathLike[str]

_SECONDS = 60.0
# Until an operator takes its place, a conversion fails. With no webhook it would drop fields in silence.
UNSERVED = conversion(Service("default", "no-operator-is-running").client_config)


async def install_crds(client: Client, *sources: type[Resource] | str | os.PathLike[str]) -> None:
    """Installs the CRD of each model, and those in each file or folder, and waits until they are served.

    The models of one kind become the versions of one CRD.
    """
    await asyncio.gather(*(install_definition(client, definition) for definition in definitions_of(sources)))


def definitions_of(sources: Iterable[Source]) -> list[dict[str, Any]]:
    definitions, models = [], dict[str, list[type[Resource]]]()
    for source in sources:
        if isinstance(source, (str, os.PathLike)):
            definitions += _definitions_in(source)
        else:
            require_kind(source, "install_crds")
            models.setdefault(crd_name(source), []).append(source)
    for crd in map(joined_crd, models.values()):
        if needs_converting(crd):
            crd["spec"]["conversion"] = UNSERVED
        definitions.append(crd)
    return definitions


def _definitions_in(source: str | os.PathLike[str]) -> list[dict[str, Any]]:
    from setpoint._yaml.documents import read_documents

    path = Path(source)
    files = (
        sorted(f for f in path.rglob("*") if f.suffix in (".yaml", ".yml", ".json"))
        if path.is_dir()
        else [path]
    )
    found = [
        each.data for each in read_documents(map(str, files)) if each.data.get("kind") == Definition.kind
    ]
    if not found:
        raise UsageError(f"{source} holds no CustomResourceDefinition; name a file or folder that does")
    return found


async def install_definition(client: Client, definition: dict[str, Any]) -> None:
    if definition.get("spec", {}).get("conversion") is UNSERVED:
        stored = await client._api.fetch(Definition, ("", definition["metadata"]["name"]))
        if stored is not None and client_config_of(stored.parsed()):
            definition["spec"]["conversion"] = stored.parsed()["spec"]["conversion"]
    crd = (await client.apply(Definition(body=definition))).body
    spec, deadline = crd["spec"], asyncio.get_running_loop().time() + _SECONDS
    for version in (each["name"] for each in spec["versions"] if each["served"]):
        is_namespaced = spec["scope"] == "Namespaced"
        kind = untyped(f"{spec['group']}/{version}", spec["names"]["kind"], namespaced=is_namespaced)
        while True:
            try:
                # A list may need a conversion that nothing serves yet.
                await (client._api.endpoint(kind) if client_config_of(crd) else client.list(kind))
                break
            except ApiError:
                if asyncio.get_running_loop().time() > deadline:
                    raise
            await asyncio.sleep(0.02)
