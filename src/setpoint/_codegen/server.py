"""Asks an API server what its stable built-in kinds look like."""

import json
import re
from typing import Any, NamedTuple

from setpoint._client.client import Client
from setpoint._model.resource import group_of


class Served(NamedTuple):
    """One group and version, such as `apps/v1`."""

    api_version: str
    schemas: dict[str, Any]
    resources: list[dict[str, Any]]


async def stable_groups(client: Client) -> list[Served]:
    async def get(path: str) -> Any:
        return json.loads(await client._api.send("GET", path))

    definitions = (await get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions"))["items"]
    custom = {each["spec"]["group"] for each in definitions}
    found = []
    for path in sorted((await get("/openapi/v3"))["paths"]):
        # Built-in groups have no dot, or end in k8s.io, as that of a CRD may too.
        match = re.fullmatch(r"apis?/((?:[a-z]+/|[a-z.]+\.k8s\.io/)?v[0-9]+)", path)
        if match and group_of(match[1]) not in custom:
            schemas = (await get(f"/openapi/v3/{path}"))["components"]["schemas"]
            found.append(Served(match[1], schemas, (await get(f"/{path}"))["resources"]))
    return found
