"""`recreate=True`: deletes an object whose immutable field must change, for the apply to make it anew."""

import re
from typing import Any

from setpoint._client import bodies
from setpoint._client.api import JSON
from setpoint._client.errors import AlreadyExists, Invalid
from setpoint._model.wire import encode
from setpoint._reconcile.writes.managed_fields import Tree
from setpoint._reconcile.writes.target import Target
from setpoint._spec.outcomes import Pending

# The server has no reason code for this, so it goes by the words of each built-in kind, and of a CRD's rule.
_IMMUTABLE = (
    r"(?is)immutable|(cannot|can not|may not|must not) (be )?(change|update|modif)|updates? to .* forbidden"
    r"|self == oldSelf|oldSelf == self"
)


async def needs_recreating(target: Target[Any], body: Tree, refusal: Invalid) -> bool:
    """Whether an immutable field is what is wrong, and the server would take `body` as a new object."""
    if not any(re.search(_IMMUTABLE, problem) for _, problem in refusal._fields or [("", refusal.message)]):
        return False
    path = f"{target.endpoint.collection(target.key[0])}?dryRun=All"
    try:
        await target.cluster.api.send("POST", path, encode(body), JSON, fence=target.pass_.fence)
    except AlreadyExists:  # the server validates an object before it looks for the name
        pass
    except Invalid as other:  # a Service's own node ports count as taken until it has gone
        if not other._fields or any("already allocated" not in problem for _, problem in other._fields):
            raise other from None
    return True


async def delete_for_recreation(target: Target[Any]) -> None:
    """Raises `Pending` if the object does not go at once. Its deletion then wakes the key."""
    if (base := target.base) is not None and not base.deleting:
        body = bodies.Patch(bodies.delete_body(base.uid, base.version), JSON)
        await target.write("DELETE", target.endpoint.item(target.key), body)
    if target.base is not None:
        raise Pending(f"{target} is being deleted, and will be made anew", reason="Recreating")
