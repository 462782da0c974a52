"""What an author declares with `@operator.validate` and `@operator.mutate`, and how either says no."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Literal

from setpoint._model.base import Model
from setpoint._model.errors import DefinitionError, UsageError
from setpoint._model.names import DNS_SUBDOMAIN
from setpoint._model.resource import AnyKind, Resource
from setpoint._spec.scope import Scope
from setpoint._spec.signatures import name_of, require_async

Operation = Literal["CREATE", "UPDATE", "DELETE"]
FailurePolicy = Literal["Fail", "Ignore"]

DOMAIN = "setpoint.internal"
CONVERT_PATH, PROBE_PATH = "/convert", "/probe"
_OPERATIONS = ("CREATE", "UPDATE", "DELETE")


class Denied(Exception):
    """Raise this in a validator or mutator to refuse the write. Whoever wrote gets the message.

    `field` is the path of the field at fault, in wire names. The refusal is `Invalid`, or with `code=403`,
    `Forbidden`.
    """

    def __init__(self, message: str, *, field: str | None = None, code: Literal[403, 422] = 422) -> None:
        if code not in (403, 422):
            raise UsageError(f"Denied(code=) takes 422 or 403, not {code!r}")
        super().__init__(message)
        self.message, self.field, self.code = str(message), str(field) if field else None, code


class UserInfo(Model):
    """Who asked for a write, as the API server authenticated them."""

    username: str = ""
    uid: str | None = None
    groups: tuple[str, ...] = ()
    extra: Mapping[str, tuple[str, ...]] = {}


class WebhookSpec:
    """One validator or mutator, checked. `name` is its name in a configuration, `short_name` that in logs."""

    def __init__(
        self,
        operator: str,
        function: Callable[..., Awaitable[Any]],
        scope: Scope[Resource],
        *,
        mutating: bool,
        reads: tuple[Scope[Resource], ...],
        operations: Iterable[Operation],
        failure_policy: FailurePolicy,
        timeout: int,
        name: str | None,
        path: str | None,
    ) -> None:
        require_async(function, ("ctx", "new", "old"))
        self.function, self.scope, self.kind, self.mutating = function, scope, scope._kind, mutating
        self.reads, self.failure_policy = reads, failure_policy
        self.short_name = name_of(function) if name is None else str(name)
        word = re.sub(r"[^a-z0-9.]+", "-", self.short_name.lower()).strip("-")
        self.name = self.short_name if word.count(".") >= 2 else f"{word}.{operator}.{DOMAIN}"
        self.path = f"/{'mutate' if mutating else 'validate'}/{word}" if path is None else path
        is_list = isinstance(operations, Iterable) and not isinstance(operations, str)
        self.operations = tuple(dict.fromkeys(operations)) if is_list else ()
        if not self.operations or not set(self.operations) <= set(_OPERATIONS):
            self._refuse(f"has operations={operations!r}; give a tuple of {', '.join(_OPERATIONS)}")
        if failure_policy not in ("Fail", "Ignore"):
            self._refuse(f'has failure_policy={failure_policy!r}; give "Fail" or "Ignore"')
        if isinstance(timeout, bool) or timeout not in range(1, 31):
            self._refuse(f"has timeout={timeout!r}; give whole seconds from 1 to 30")
        self.timeout = int(timeout)
        if len(self.name) > 230 or not re.fullmatch(DNS_SUBDOMAIN, self.name):
            self._refuse("needs a name= of lower-case letters, digits, dashes and dots")
        if not (isinstance(self.path, str) and re.fullmatch(rf"(/{DNS_SUBDOMAIN})+/?", self.path)):
            self._refuse(f"has path={path!r}; give one such as /validate-pages, in lower case")
        if self.path in (CONVERT_PATH, PROBE_PATH):
            self._refuse(f"has path={path!r}, which the runtime uses; give another")
        if self.kind is AnyKind:
            self._refuse("needs one kind, not AnyKind; for a kind with no model, use untyped(...)")
        if scope._remote or scope._subresources or scope._verbs is not None:
            self._refuse("can be narrowed by namespace, name, labels and fields only; leave the rest out")
        if any(each._remote for each in reads):
            self._refuse("lists a remote kind; only a pass can read another cluster")

    def __str__(self) -> str:
        return f"the {'mutator' if self.mutating else 'validator'} {self.short_name}"

    def _refuse(self, problem: str) -> None:
        raise DefinitionError(f"{self} {problem}")
