"""Kubernetes controllers in which a read is a subscription.

The names in `__all__`, `setpoint.kinds`, `setpoint.testing` and `setpoint.operators.ocm.addon` are public.
All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AlreadyExists",
    "AnyKind",
    "ApiError",
    "Client",
    "Condition",
    "Conflict",
    "Context",
    "DecodeError",
    "Denied",
    "Forbidden",
    "Invalid",
    "Json",
    "LabelSelector",
    "LabelSelectorRequirement",
    "Model",
    "NoSuchKind",
    "NotFound",
    "NotOurs",
    "ObjectMeta",
    "Operator",
    "OwnerReference",
    "Pending",
    "Quantity",
    "ReadContext",
    "Requeue",
    "Resource",
    "Review",
    "Scope",
    "Source",
    "UserInfo",
    "field",
    "find_condition",
    "from_dict",
    "replace",
    "to_dict",
    "untyped",
    "with_condition",
    "yaml_documents",
]

if TYPE_CHECKING:
    from msgspec import field

    from setpoint._client.client import Client
    from setpoint._client.errors import (
        AlreadyExists,
        ApiError,
        Conflict,
        Forbidden,
        Invalid,
        NoSuchKind,
        NotFound,
    )
    from setpoint._manager.operator import Operator
    from setpoint._model.base import Json, Model
    from setpoint._model.conditions import Condition, find_condition, with_condition
    from setpoint._model.errors import DecodeError
    from setpoint._model.meta import ObjectMeta, OwnerReference
    from setpoint._model.quantity import Quantity
    from setpoint._model.replace import replace
    from setpoint._model.resource import AnyKind, Resource, untyped
    from setpoint._model.selectors import LabelSelector, LabelSelectorRequirement
    from setpoint._model.wire import from_dict, to_dict
    from setpoint._reconcile.context import Context
    from setpoint._reconcile.read_context import ReadContext
    from setpoint._reconcile.writes.owners import NotOurs
    from setpoint._spec.outcomes import Pending, Requeue
    from setpoint._spec.scope import Scope
    from setpoint._spec.source import Source
    from setpoint._spec.webhook import Denied, UserInfo
    from setpoint._webhooks.review import Review
    from setpoint._yaml.documents import yaml_documents
else:
    # Loaded on first use, so that a command which needs only models does not pay for asyncio and TLS.
    _HOMES = {
        "_client.client": "Client",
        "_client.errors": "AlreadyExists ApiError Conflict Forbidden Invalid NoSuchKind NotFound",
        "_model.base": "Json Model field",
        "_model.conditions": "Condition find_condition with_condition",
        "_model.errors": "DecodeError",
        "_model.meta": "ObjectMeta OwnerReference",
        "_model.quantity": "Quantity",
        "_model.replace": "replace",
        "_model.resource": "AnyKind Resource untyped",
        "_model.selectors": "LabelSelector LabelSelectorRequirement",
        "_model.wire": "from_dict to_dict",
        "_reconcile.context": "Context",
        "_manager.operator": "Operator",
        "_spec.outcomes": "Pending Requeue",
        "_spec.scope": "Scope",
        "_yaml.documents": "yaml_documents",
        "_spec.source": "Source",
        "_spec.webhook": "Denied UserInfo",
        "_webhooks.review": "Review",
        "_reconcile.read_context": "ReadContext",
        "_reconcile.writes.owners": "NotOurs",
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(f"setpoint.{home}"), name)
                return value
        raise AttributeError(f"module 'setpoint' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
