"""Reads and writes the part of a CRD that says where its objects are converted."""

from contextlib import suppress
from typing import Any

from setpoint._client.api import MERGE, Api
from setpoint._client.bodies import with_version
from setpoint._client.entry import Entry, entry_from
from setpoint._client.errors import Conflict
from setpoint._model.wire import encode
from setpoint._webhooks.configurations import Definition, Object
from setpoint._webhooks.conversion.converter import Converter

MANAGER = "setpoint-webhooks"


async def fetch_definition(api: Api, converter: Converter) -> Entry | None:
    """Also tells the converter which fields the server has room for."""
    if stored := await api.fetch(Definition, ("", converter.conversions.crd_name)):
        converter.learn(stored.parsed()["spec"])
    return stored


def client_config_of(definition: Object) -> Object:
    """Empty unless a webhook converts."""
    conversion = definition["spec"].get("conversion") or {}
    found: Object = (conversion.get("webhook") or {}).get("clientConfig") or {}
    return found


async def patch_conversion(api: Api, stored: Entry, conversion: Object) -> None:
    await disown(api, await _patch(api, stored, {"spec": {"conversion": conversion}}))


async def disown(api: Api, stored: Entry) -> None:
    """Leaves what we wrote with no field manager, so that an apply which drops the conversion takes it too.

    Otherwise our part would stay, and the server would refuse that apply.
    """
    records = stored.parsed()["metadata"].get("managedFields") or []
    if (others := [each for each in records if each.get("manager") != MANAGER]) and others != records:
        with suppress(Conflict):  # the change that came between leads to another round
            await _patch(api, stored, {"metadata": {"managedFields": others}})


async def _patch(api: Api, stored: Entry, changes: dict[str, Any]) -> Entry:
    path = f"{(await api.endpoint(Definition)).item(stored.key)}?fieldManager={MANAGER}"
    return entry_from(await api.send("PATCH", path, encode(with_version(changes, stored.version)), MERGE))
