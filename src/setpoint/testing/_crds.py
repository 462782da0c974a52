"""Installs CRDs from models or files."""

import asyncio
import os
from pathlib import Path
from typing import Any

from setpoint._client.client import Client
from setpoint._client.errors import ApiError
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, require_kind, untyped
from setpoint._model.schema import crd_for

Definition = untyped("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)
_SECONDS = 60.0


async def install_crds(client: Client, *sources: type[Resource] | str | os.PathLike[str]) -> None:
    """Installs the CRD of each model, and those in each file or folder, and waits until they are served."""
    definitions = [each for source in sources for each in _definitions(source)]
    await asyncio.gather(*(install_definition(client, definition) for definition in definitions))


def _definitions(source: type[Resource] | str | os.PathLike[str]) -> list[dict[str, Any]]:
    if not isinstance(source, (str, os.PathLike)):
        require_kind(source, "install_crds")
        return [crd_for(source)]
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
    spec = (await client.apply(Definition(body=definition))).body["spec"]
    version = next(each["name"] for each in spec["versions"] if each["served"])
    kind = untyped(
        f"{spec['group']}/{version}", spec["names"]["kind"], namespaced=spec["scope"] == "Namespaced"
    )
    deadline = asyncio.get_running_loop().time() + _SECONDS
    while True:
        try:
            await client.list(kind)
            return
        except ApiError:
            if asyncio.get_running_loop().time() > deadline:
                raise
        await asyncio.sleep(0.02)
