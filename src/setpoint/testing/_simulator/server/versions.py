"""An object's JSON in another version of its kind."""

from typing import Any

from setpoint._model.wire import encode, parse
from setpoint._webhooks.conversion.converter import Unconvertible
from setpoint._webhooks.conversion.schemas import declared
from setpoint.testing._simulator.server.errors import Refusal
from setpoint.testing._simulator.server.kinds import Kind

Data = dict[str, Any]


def converted(data: Data, kind: Kind, records: list[Data]) -> Data:
    """`records` are the object's `managedFields`, which a converter sees and the result does not have."""
    if data["apiVersion"] == kind.api_version:
        return data
    if (converter := kind.storage.converter) is None:
        return dict(declared({**data, "apiVersion": kind.api_version}, kind.schema or {}))
    metadata = data.get("metadata") or {}
    if "name" in metadata:
        data = {**data, "metadata": {**metadata, "managedFields": records}}
    try:
        result = parse(
            converter.convert(encode({**data, "metadata": data.get("metadata") or {}}), kind.api_version)
        )
    except Unconvertible as error:
        why = f"conversion webhook for {data['apiVersion']}, Kind={kind.name} failed: {error}"
        raise Refusal(500, "InternalError", why) from None
    result["metadata"].pop("managedFields", None)
    return dict(result)
