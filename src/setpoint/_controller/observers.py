"""Observers: plain functions that are told of every change of a cached kind, in order.

A pass sees only the latest state, and an object that is gone gets none. What must be counted or remembered
change by change needs this instead.
"""

from collections.abc import Sequence
from contextlib import suppress

from setpoint._cache.store import Store
from setpoint._client.entry import Entry
from setpoint._controller.controller import Controller
from setpoint._model.errors import DecodeError, DefinitionError, UsageError
from setpoint._model.printable import logger_named
from setpoint._spec.operator import ObserverSpec

log = logger_named("setpoint")


class Observer:
    """It has no cache or rights of its own: it listens to those of the first controller that has the kind."""

    def __init__(self, spec: ObserverSpec, controllers: Sequence[Controller]) -> None:
        self._kind, self._function = spec
        self._name = getattr(spec.function, "__name__", "an observer")
        self._stores = self._stores_among(controllers)

    def start(self) -> None:
        for store in self._stores:
            for entry in store.entries.values():
                self._tell(None, entry)
            store.listeners.append(lambda change: self._tell(change.old, change.new))

    def _stores_among(self, controllers: Sequence[Controller]) -> list[Store]:
        for controller in controllers:
            with suppress(UsageError):
                if not (grant := controller.access.grant(self._kind, False)).is_unlisted:
                    return grant.stores_in(None)
        raise DefinitionError(
            f"{self._name} observes {self._kind.kind}, which no controller caches; list it in reads=[...]"
        )

    def _tell(self, old: Entry | None, new: Entry | None) -> None:
        before = after = None
        with suppress(DecodeError):
            before = old and old.model(self._kind)
        try:
            after = new and new.model(self._kind)
        except DecodeError:
            return  # it is not absent, and its readers report it (G9)
        try:
            if before is not None or after is not None:
                self._function(before, after)
        except Exception:
            log.exception("%s failed on a change of a %s", self._name, self._kind.kind)
