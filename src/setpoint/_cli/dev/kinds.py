"""Installs the CRDs that an operator needs before it can start."""

import asyncio
from typing import Any

from setpoint._client.client import Client
from setpoint._client.errors import Invalid, NoSuchKind
from setpoint._codegen.crds import crds_for
from setpoint._manager.operator import Operator
from setpoint._model.errors import UsageError
from setpoint._model.resource import AnyKind, Resource, group_of
from setpoint._model.schema import crd_for
from setpoint._webhooks.configurations import Definition
from setpoint.testing._crds import UNSERVED, install_definition

Json = dict[str, Any]

_STAND_IN = "setpoint.internal/stand-in"


async def install_kinds(client: Client, operator: Operator, given: list[Json], *, stand_ins: bool) -> bool:
    """The operator's own and the `given` ones, which win. Returns whether any was new.

    With `stand_ins`, any other kind that it waits for and the cluster lacks gets a CRD from its model.
    """
    own = crds_for(operator)
    for crd in own:
        if "conversion" in crd["spec"]:  # it names an installation's Service, which no process would replace
            crd["spec"]["conversion"] = UNSERVED
    wanted = {each["metadata"]["name"]: each for each in (*own, *given)}
    for scope in operator._spec.scopes() if stand_ins else ():
        kind = scope._kind
        if (
            kind is not AnyKind
            and not (scope._optional or scope._remote)
            and await _needs_stand_in(client, kind)
        ):
            crd = crd_for(kind)
            crd["metadata"]["labels"] = {_STAND_IN: "true"}
            wanted.setdefault(crd["metadata"]["name"], crd)
    return any(await asyncio.gather(*(_install(client, name, each) for name, each in wanted.items())))


async def _needs_stand_in(client: Client, kind: type[Resource]) -> bool:
    """One that is there already is renewed, since its model may have been edited."""
    if "." not in (group := group_of(kind.api_version)) or kind.__module__.startswith("setpoint.kinds."):
        return False
    if (stored := await client._api.fetch(Definition, ("", f"{kind.plural}.{group}"))) is not None:
        return _STAND_IN in stored.labels()
    try:
        await client._api.endpoint(kind)
    except NoSuchKind:
        return True
    return False


async def _install(client: Client, name: str, definition: Json) -> bool:
    is_new = await client._api.fetch(Definition, ("", name)) is None
    try:
        await install_definition(client, definition)
    except Invalid as error:
        cure = "" if is_new else f"; to start afresh, run `kubectl delete crd {name}` and save again"
        raise UsageError(f"{error}{cure}") from None
    return is_new
